"""Run a plan of `dragon_graphs` in real Dragon 0.3.0, and write it as a case."""

import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor

import dragon
import numpy as np
from dragon.core.framework import proto_util
from dragon.core.proto import dragon_pb2
from dragon.vm import torch

from scripts.record_dragon_case import run_graph
from tests.conformance import recorded
from tests.generators.conditioning import UnsteadyError, imprecise_outputs, unsteady_outputs

UNSTEADY = 9  # the exit status if rounding decides every output
_SUMS = ("Moments", "ReduceL1", "ReduceL2", "ReduceMean", "ReduceSum", "ReduceVar")
_GATED = ("LSTMCell", "Sigmoid", "Silu", "Swish")
PLUGIN = """import dragon


class Scale:
    def forward(self, inputs, outputs):
        workspace = dragon.get_workspace()
        x = workspace.get_tensor(inputs[0]).ToNumpy()
        workspace.create_tensor(outputs[0]).FromNumpy(x * int(self.kwargs_str or 2), True)
"""


def values_of(leaf, run, has_ties, random):
    dtype = np.dtype(leaf["dtype"])
    if "values" in leaf:
        return np.array(leaf["values"], dtype)
    shape, (low, high) = leaf["shapes"][run], leaf["bounds"]
    if dtype.kind == "b":
        return np.asarray(random.rand(*shape) < 0.5)
    if dtype.kind == "f":
        values = np.asarray(random.uniform(low, high, shape))
        values = np.round(values * 4) / 4 if has_ties else values
    else:
        info = np.iinfo(dtype)
        values = np.asarray(random.randint(max(low, info.min), min(high, info.max) + 1, shape))
    if leaf.get("nonzero"):
        values = np.where(np.abs(values) < 0.25, 2, values)
    if leaf.get("special"):
        values = np.choose(random.randint(0, 4, shape), [values, np.nan, np.inf, -np.inf])
    if leaf.get("regions"):
        values[:, 0] = np.round(values[:, 0])
    return np.array(values, dtype)


def graph_of(plan, inputs):
    graph = dragon_pb2.GraphDef(name="drawn", input=list(inputs))
    for op in plan["ops"]:
        arguments = [proto_util.make_argument(*item) for item in op["arguments"].items()]
        graph.op.add(
            type=op["type"],
            name=op["name"],
            input=op["inputs"],
            output=op["outputs"],
            arg=arguments,
        )
    for name in plan["outputs"]:
        # An input that was overwritten would be renamed as an output.
        if name in inputs:
            graph.op.add(type="Identity", input=[name], output=[f"last_{name}"])
        graph.output.append(f"last_{name}" if name in inputs else name)
    if plan["phase"]:
        graph.arg.add(name="phase", s=plan["phase"].encode())
    if plan["optimization"] is not None:
        graph.arg.add(name="optimization", i=plan["optimization"])
    return graph


def flags_of(plan, fed):
    flags = ["--format", "dragon"] + (["--opset", str(plan["opset"])] if plan["opset"] else [])
    for name, leaf in fed.items():
        first, second = leaf["shapes"]
        flags += ["--input", f"{name}={','.join(map(str, first))}"]
        flags += ["--dtype", f"{name}={leaf['dtype']}"]
        if free := [str(axis) for axis, n in enumerate(first) if n != second[axis]]:
            flags += ["--dynamic", f"{name}={','.join(free)}"]
    return flags


def in_float64(graph, arrays):
    """Return the outputs with float64 in place of float32, or None if Dragon cannot run that."""
    described = {x.s.decode().replace("$NAME", op.name) for op in graph.op for x in op.arg}
    wide = {
        name: x.astype("float64") if x.dtype == "float32" and name not in described else x
        for name, x in arrays.items()
    }
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as child:
        result = child.submit(run_graph, str(graph).replace('"float32"', '"float64"'), wide)
        return None if result.exception() else result.result()


def with_wide_sums(plan):
    """Return the plan with only its sums in float64, for operators that Dragon lacks in it."""
    ops = []
    for op in plan["ops"]:
        if op["type"] not in _SUMS or op["types"] != ["float32"]:
            ops.append(op)
            continue
        x, *results = (f"{op['name']}/wide{i}" for i in range(1 + len(op["outputs"])))
        ops += [_cast(op["inputs"][0], x, "float64"), op | {"inputs": [x], "outputs": results}]
        ops += [_cast(wide, y, "float32") for wide, y in zip(results, op["outputs"])]
    return plan | {"ops": ops}


def _cast(x, y, dtype):
    return {"type": "Cast", "name": y, "inputs": [x], "outputs": [y], "arguments": {"dtype": dtype}}


def in_a_sigmoids_tail(plan, outputs):
    """Libraries round a sigmoid to a share of 1, so it may be 0 or not far out in its tail."""
    kinds = {name: op["type"] for op in plan["ops"] for name in op["outputs"]}
    gated = {name: y for name, y in outputs.items() if kinds.get(name) in _GATED}
    return imprecise_outputs(gated, {name: y + np.finfo("f").eps for name, y in gated.items()})


def record(plan, folder):
    """Work in a child process: some of Dragon's kernels damage the heap, and its checks abort."""
    child = multiprocessing.get_context("fork").Process(target=write_case, args=(plan, folder))
    child.start()
    child.join()
    if child.exitcode == UNSTEADY:
        raise UnsteadyError("rounding decides every output")
    if child.exitcode:
        raise RuntimeError(f"Dragon ended with status {child.exitcode}")


def write_case(plan, folder):
    random = np.random.RandomState(plan["seed"])
    fed = {name: leaf for name, leaf in plan["leaves"].items() if leaf["fed"]}
    weights, *feeds = (
        {name: values_of(leaf, run, plan["has_ties"], random) for name, leaf in leaves.items()}
        for run, leaves in [
            (0, {name: leaf for name, leaf in plan["leaves"].items() if name not in fed}),
            (0, fed),
            (1, fed),
        ]
    )
    graph, spec = graph_of(plan, fed), {"model": plan["model"], "args": flags_of(plan, fed)}
    if any(op["type"] == "PythonPlugin" for op in plan["ops"]):
        (folder / "scaling.py").write_text(PLUGIN)
        spec["args"] += ["--python-path", "{case}"]
        sys.path.append(str(folder))

    # Arguments and other chosen numbers stay as they are in the test for steadiness.
    chosen = {name: x for name, x in weights.items() if "values" in plan["leaves"][name]}

    def run(arrays):
        return run_graph(str(graph), arrays | chosen)

    inexact = {name for op in plan["ops"] for name in op["inexact"]}
    # These come first, since a fork hangs once a large product has started Dragon's threads.
    probed = feeds if inexact and not plan.get("quick") else []
    wide_runs = [in_float64(graph, weights | inputs) for inputs in probed]
    runs, unsteady = [(inputs, run(weights | inputs)) for inputs in feeds], set()
    for (inputs, outputs), in_all in zip(runs, wide_runs):
        unsteady.update(unsteady_outputs(run, weights | inputs, outputs))
        wide = in_all or run_graph(str(graph_of(with_wide_sums(plan), fed)), weights | inputs)
        unsteady.update(imprecise_outputs(outputs, wide), in_a_sigmoids_tail(plan, outputs))
    kept = [x for x in graph.output if x not in unsteady or x.removeprefix("last_") not in inexact]
    if not kept:
        sys.exit(UNSTEADY)
    spec["unsteady"] = [name for name in graph.output if name not in kept]
    graph.output[:] = kept
    is_text = plan["model"].endswith("txt")
    (folder / plan["model"]).write_bytes(
        str(graph).encode() if is_text else graph.SerializeToString()
    )
    if weights:
        spec["weights"] = plan["weights"]
        if plan["weights"].endswith(".npz"):
            np.savez(folder / plan["weights"], **weights)
        else:
            torch.save(weights, str(folder / plan["weights"]))
    if any(op["halves"] for op in plan["ops"]):  # float32 results may have passed through float16
        spec["tolerance"] = recorded.tolerance_for(np.float16)
    runs = [(inputs, {name: outputs[name] for name in kept}) for inputs, outputs in runs]
    about = f"generated: {', '.join(op['type'] for op in plan['ops'])}"
    recorded.write_case(
        folder, runs, oracle=f"Dragon {dragon.__version__}, CPU", about=about, **spec
    )
