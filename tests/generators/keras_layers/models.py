"""Draw a model as a few chains of layers, write its plan, and shrink it."""

import contextlib
import re
from math import prod

from tests.generators.keras_containers import container_for
from tests.generators.keras_layers import basic, sequences, spatial, wrappers
from tests.generators.keras_layers.draft import VARIABLE, Draft, Open, UnfitError, is_fixed, need
from tests.generators.keras_layers.entries import KERAS3, KERAS22, POLICIES, TYPES

_MOST_VALUES, _MOST_VALUES_IF_LARGE = 5_000, 1_200_000  # in one sample of a tensor
# Above the sizes at which kernels, optimiser passes and verification change their way.
_LARGE_SHAPES = ((1000,), (130, 24), (40, 48, 12), (260, 256, 3), (3, 24, 24, 2))
_HEED_MASKS = [
    *(sequences.recurrent, sequences.stacked_cells, sequences.conv_lstm, sequences.attention),
    *(sequences.multi_head_attention, spatial.global_pooling, basic.merge, basic.concatenate),
    *(wrappers.nested, wrappers.time_distributed),
]


def _shape(d, rank):
    if d.is_large:
        return d.choice(_LARGE_SHAPES)
    most = 7 if rank < 4 else 4
    shape = [d.randint(1 if d.chance(0.15) else 3, most) for _ in range(rank - 1)]
    if d.chance(0.2):
        shape = [Open(size) if d.chance(0.7) else size for size in shape]
    return (*shape, d.one(1, 2, 3, 3, 3, 4, 6))


def _start(d):
    choice, shape = d.random(), _shape(d, d.one(1, 2, 2, 2, 3, 3, 3, 3, 4, 4, 5))
    if choice < 0.22:
        steps = d.randint(4, 6)
        steps = Open(steps) if d.chance(0.2) else steps
        if d.flip():
            return basic.embedding(d, (steps,), d.chance(0.85))
        x = d.input((steps, *_shape(d, d.one(1, 1, 1, 2, 3))[-3:]), padded=True)
        return d.call(d.layer("Masking", mask_value=0.0), x, has_mask=True)
    if choice < 0.23:  # one value for each sample
        return basic.embedding(d, (), False) if d.flip() else d.apply("Flatten", d.input(()), [1])
    if choice < 0.3:
        return basic.encoding(d)
    dtype = d.choice(list(TYPES)) if d.chance(0.3) else "float32"
    if choice < 0.35:  # there are many of these layers, and few tensors suit them
        return spatial.augmentation(d, d.input((d.randint(3, 6), d.randint(3, 6), 3), dtype))
    return d.input(shape, dtype)


def _chain(d, is_plain):
    while True:
        outputs = list(d.outputs)
        with contextlib.suppress(UnfitError):
            x = _start(d)
            was_masked = x.has_mask  # a layer that should drop a mask may yet pass it on
            for _ in range(d.one(1, 2) if d.policy or d.is_large else d.one(1, 2, 2, 3, 4)):
                x = d.step(x, _HEED_MASKS if was_masked and d.chance(0.55) else None)
                need(prod(x.shape) < (_MOST_VALUES_IF_LARGE if d.is_large else _MOST_VALUES))
            need(not is_plain or (x.path and d.outputs == outputs))
            if is_plain and d.is_standalone:  # the first layer declares an input of floats
                inputs = [
                    line["run"] for line in _used(d.lines, [x.name]).values() if "run" in line
                ]
                need(x.path[0].kind != "Model" and inputs[0]["dtype"] == "float32")
            need(not d.is_large or is_fixed(*x.shape))
            return x
        d.outputs = outputs


def draw(release, seed):
    d = Draft(f"{release} {seed}").begin(release)
    if d.has("policy=float16") and d.chance(0.1):
        d.policy = d.choice(POLICIES)
    d.is_large = not d.policy and d.chance(0.03)
    formats = ["h5"] * 4 + ["keras"] * 5 + ["json+h5"] * 2 + ["savedmodel"]
    model = {"format": d.choice([name for name in formats if d.has(f"format={name}")])}
    d.format, model["format"] = model["format"], container_for(release, model["format"], seed)
    if d.chance(0.15):
        y = _chain(d, is_plain=True)
        model["sequential"], d.outputs = [layer.name for layer in y.path], [y.name]
    else:
        for _ in range(1 if d.is_large else d.randint(2, 3)):
            y = _chain(d, is_plain=False)
            d.outputs.append(y.name)
    model |= {"lines": d.lines, "results": d.outputs, "batch": d.batch}
    model |= {"policy": d.policy, "dicts": not d.is_standalone and d.chance(0.1)}
    return _plan(release, model)


def _used(lines, names):
    """Return the lines that these variables depend on, in their order."""
    found, pending = set(), list(names)
    while pending:
        if (name := pending.pop()) not in found:
            found.add(name)
            pending += VARIABLE.findall(lines[name]["source"])
    return {name: line for name, line in lines.items() if name in found}


def _named_outputs(lines, results):
    """Return the lines, with layers called y0, y1 and so on, and the variables of their results."""
    lines, outputs = dict(lines), []
    for index, result in enumerate(results):
        maker = VARIABLE.findall(lines[result]["source"])[0]
        uses = sum(maker in VARIABLE.findall(line["source"]) for line in lines.values())
        if not lines[maker]["source"].startswith("layers.") or uses > 1:
            # A nested model, a shared layer, or one of several results: each has a longer name.
            maker, source = f"end{index}", f"end{index}({result})"
            lines[maker] = {"source": "layers.Activation(None)"}
            lines[result := f"y{index}"] = {"source": source}
        source = f"{lines[maker]['source'][:-1]}, name='y{index}')".replace("(, ", "(")
        lines[maker] = lines[maker] | {"source": source}
        outputs.append(result)
    return lines, outputs


def _script(release, model, lines, inputs):
    lines, outputs = _named_outputs(lines, model["results"])
    script, chain = [], model.get("sequential")
    if chain and release == KERAS22:  # it would leave an input layer out of the file
        shape = re.search(r"shape=\(.*?\)", lines[inputs[0]]["source"])[0]
        source = lines[chain[0]]["source"].replace("(", f"(batch_input_{shape}, ", 1)
        name = "" if "name=" in source else "name='first', "
        lines[chain[0]] = {"source": source.replace("(", f"({name}", 1)}
    for name, line in lines.items():
        if not (chain and name[0] in "ty" and ("y" in name or inputs[0] in _used(lines, [name]))):
            script.append(f"{name} = {line['source']}")
        if "then" in line:
            script.append(f"{name}.{line['then']}")
    if chain:
        start = inputs[: release != KERAS22]
        ends = ["end0"] if "end0" in lines else []
        return [*script, f"model = keras.Sequential([{', '.join([*start, *chain, *ends])}])"]
    ins, outs = (f"[{', '.join(side)}]" for side in (inputs, outputs))
    if model["dicts"]:
        names = [f"y{i:02}" for i in range(len(outputs))]
        ins, outs = f"dict(zip({inputs}, {ins}))", f"dict(zip({names}, {outs}))"
    return [*script, f"model = keras.Model({ins}, {outs})"]


def _plan(release, model):
    lines = _used(model["lines"], model["results"])
    inner = {line.get("inner") for line in lines.values()}
    inputs = [name for name in lines if name.startswith("x") and name not in inner]
    compares = {entry for line in lines.values() for entry in line["compares"]}
    plan = {
        "python": release,
        "recorder": "tests.generators.keras_recorder",
        "compares": sorted({*compares, f"format={model['format']}"}),
        "script": "\n".join(_script(release, model, lines, inputs)),
        "format": model["format"],
        "outputs": [f"y{i}" for i in range(len(model["results"]))],
        "runs": _runs({name: lines[name] for name in inputs}, model["batch"]),
        "args": ["--stateless"] * any(line.get("stateful") for line in lines.values()),
        "policy": model["policy"],
        "quick": True,
        "model": model | {"lines": lines},
    }
    if model.get("sequential") and release == KERAS22:
        name = "first_input" if "name='first'" in plan["script"] else "y0_input"
        plan["runs"] = [{name: run[inputs[0]]} for run in plan["runs"]]
    if release == KERAS3:
        types = zip(plan["outputs"], (lines[name].get("dtype") for name in model["results"]))
        plan["int64"] = [name for name, dtype in types if dtype == "int64"]
        if model["format"].startswith("json+"):  # it records no release
            plan["args"] += ["--keras-version", "3.16"]
    return plan


def _runs(inputs, batch):
    """A model with dynamic sizes runs a second time, at larger ones."""
    runs = []
    for extra in (0, 3)[: 1 + any(line["open"] for line in inputs.values())]:
        runs.append({})
        for name, line in inputs.items():
            sizes = [n + extra * (i in line["open"]) for i, n in enumerate(line["run"]["shape"])]
            runs[-1][name] = line["run"] | {"shape": [batch or 2 + extra // 3, *sizes]}
    return runs


def smaller(plan):
    """Keep one output, end earlier, or leave a layer out."""
    release, model = plan["python"], plan["model"] | {"sequential": None, "dicts": False}
    lines, results = model["lines"], model["results"]
    if plan["model"].get("sequential"):
        yield _plan(release, model)
        return
    if len(results) > 1:
        yield from (_plan(release, model | {"results": [one]}) for one in results)
        return
    inner = {line.get("inner") for line in lines.values()}
    tensors = [name for name in lines if name[0] == "t" and not _used(lines, [name]).keys() & inner]
    yield from (_plan(release, model | {"results": [one]}) for one in tensors if one not in results)
    for name in tensors:
        read = VARIABLE.findall(lines[name]["source"])
        if len(read) > 1 and name not in results:
            skipped = lines | {name: {"source": read[1], "compares": []}}
            yield _plan(release, model | {"lines": skipped})
