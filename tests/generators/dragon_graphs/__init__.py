"""Random GraphDefs of Dragon 0.3.0, over every operator, argument and type that we accept."""

import copy

from dragon_onnx.frontends.dragon.float16 import IN_030
from dragon_onnx.frontends.dragon.steps import ALWAYS_INERT
from tests.generators.dragon_graphs import arithmetic, arrays, windows  # noqa: F401  (the recipes)
from tests.generators.dragon_graphs.draft import RECIPES, TABLE, TYPES, Draft, UnsuitableError
from tests.generators.generator import Generator

RANDOM = ("Random", "Truncated", "Glorot", "Multinomial")


def entries():
    found = {*ALWAYS_INERT, *TYPES, *(f"{op_type}:float16" for op_type in IN_030)}
    for op_type, handler in TABLE.items():
        if op_type == "LRN":  # it needs cuDNN, so the case dragon-ops/lrn has Caffe's numbers
            continue
        names = [*handler.arguments, *handler.inert, *(f"{x}_desc" for x in handler.described)]
        found.update([op_type, *(f"{op_type}.{name}" for name in names)])
    return found


def _input_for(g, recipe, newest):
    suitable = [
        x
        for x in g.live.values()
        if x.shape is not None and x.rank in recipe.ranks and x.dtype in recipe.types
        if x.exact or not (recipe.discrete and (g.has_ties or x.dtype == "float16"))
    ]
    if suitable and g.chance(0.85):
        return newest if newest in suitable and g.chance(0.8) else g.pick(*suitable)
    dtype = g.pick(*recipe.types, *["float32"] * ("float32" in recipe.types))
    return g.new_input(g.pick(*recipe.ranks, *[n for n in recipe.ranks if 1 < n < 5]), dtype)


def _add(g, op_type, newest):
    """Follow a recipe, and undo each try that does not fit."""
    for _ in range(20):
        before = list(g.ops), dict(g.leaves), dict(g.live)
        read = [x.name for op in g.ops for x in op[2] if x.name in g.live and x.name[0] == "t"]
        g.spare_names = []
        if read and g.chance(0.15) and (name := g.pick(*read)) != newest.name:
            g.spare_names = [g.live.pop(name).name]
        try:
            y = RECIPES[op_type].add(g, op_type, _input_for(g, RECIPES[op_type], newest))
        except UnsuitableError:
            g.ops, g.leaves, g.live = before
            continue
        if op_type.startswith((*RANDOM, "Permutation")) or op_type == "Pool":
            # Only the recipe's last result can be compared.
            g.live = {n: x for n, x in g.live.items() if x is y or x is before[2].get(n)}
        return y
    return newest


def draw(seed):
    g, newest = Draft(seed), None
    op_types = sorted(RECIPES)
    op_types += [
        x for x in op_types if len(TABLE[x].arguments) > 3 and not x.startswith(RANDOM)
    ] * 2
    # The seeds take the operators in turn, so that a short run has them all.
    for op_type in [op_types[seed % len(op_types)], *g.random.choices(op_types, k=g.between(2, 5))]:
        newest = _add(g, op_type, newest)
    ops = [
        {
            "type": op_type,
            "name": name,
            "inputs": [x.name for x in inputs],
            "outputs": [y.name for y in outputs],
            "arguments": arguments,
            "types": [x.dtype for x in inputs],
            "inexact": [y.name for y in outputs if not y.exact],
            "halves": any(y.dtype == "float16" and not y.exact for y in outputs),
        }
        for op_type, name, inputs, outputs, arguments in g.ops
    ]
    unread = {}
    for op in ops:
        unread = {name: None for name in unread if name not in op["inputs"]}
        unread |= dict.fromkeys(op["outputs"])
    outputs = [*unread, *(name for name in g.live if name not in unread and g.chance(0.5))]
    scatters = any(op["type"] == "ScatterAdd" for op in ops)  # which needs opset 16
    plan = {
        "python": "dragon",
        "recorder": "tests.generators.dragon_recorder",
        "seed": seed,
        "quick": True,
        "leaves": g.leaves,
        "has_ties": g.has_ties,
        "phase": "TRAIN" if g.is_training else g.maybe("TEST"),
        "model": g.pick("graph.pbtxt", "graph.pb"),
        "weights": g.pick("weights.npz", "weights.pkl"),
        "opset": g.maybe(None, None, 18, 21, *[] if scatters else [11, 13]),
        "optimization": g.pick(2, 2, 3, 3, 3) if g.chance(0.04) else g.maybe(0, 1),
    }
    return _with_ops(plan, ops, outputs)


def _with_ops(plan, ops, outputs):
    """Keep what the outputs need."""
    needed, kept = set(outputs), []
    for op in reversed(ops):
        if needed & set(op["outputs"]):
            kept.insert(0, op)
            named = [x for key, x in op["arguments"].items() if key.endswith("_desc")]
            needed -= set(op["outputs"])
            needed |= {*op["inputs"], *(name.replace("$NAME", op["name"]) for name in named)}
    compares = set()
    for op in kept:
        names = [x if x in ALWAYS_INERT else f"{op['type']}.{x}" for x in op["arguments"]]
        compares.update([op["type"], *op["types"], *names])
        if "float16" in (*op["types"], op["arguments"].get("dtype")):
            compares.add(f"{op['type']}:float16")
    leaves = {name: leaf for name, leaf in plan["leaves"].items() if name in needed}
    return plan | {"ops": kept, "outputs": outputs, "leaves": leaves, "compares": sorted(compares)}


def smaller(plan):
    ops = plan["ops"]
    for position, op in enumerate(ops):
        shorter = _with_ops(plan, ops[: position + 1], op["outputs"])
        if len(shorter["ops"]) < len(ops) and not shorter["ops"][0]["type"].startswith(RANDOM):
            yield shorter
    if any(
        leaf["fed"] and len(set(map(tuple, leaf["shapes"]))) > 1 for leaf in plan["leaves"].values()
    ):
        static = copy.deepcopy(plan)
        for leaf in static["leaves"].values():
            leaf["shapes"] = leaf.get("shapes", [])[:1] * 2
        yield static
    if plan["opset"]:
        yield plan | {"opset": None}


GENERATORS = [Generator("dragon", draw, smaller, entries, seeded_models=150)]
