"""Run a GraphDef in Dragon 0.3. This is a part of the script for Python 2.7 and 3."""

import pickle
import re
import sys

import numpy as np

from dragon_onnx.recorder.script import Runner, layer_key, native, needed, read_arrays, start_of


def dragon_reads(op, made):
    """An argument such as `sizes_desc` names a tensor too."""
    descs = [x for x in op.arg if "_desc" in x.name]
    texts = [text.decode("utf-8") for x in descs for text in [x.s] + list(x.strings)]
    named = [re.sub(r"\$(HANDLE|NAME)", lambda _: op.name, text) for text in texts]
    return [x for x in op.input if x] + [x for x in named if x in made]


class SnapshotReader(pickle.Unpickler):
    def find_class(self, module, name):
        """NumPy 1 lacks the module that NumPy 2's pickles name."""
        if np.__version__.startswith("1."):
            module = module.replace("numpy._core", "numpy.core")
        return pickle.Unpickler.find_class(self, module, name)


class DragonRunner(Runner):
    title = "Dragon"
    formats = ("dragon", "dragon2019")

    def recognises(self):
        start = start_of(self.options.model)
        return bool(re.search(b"\\bop\\s*:?\\s*[{<]", start)) or self.options.model.endswith(".pb")

    def start(self):
        import dragon
        from dragon.core.proto import dragon_pb2

        self.dragon, self.schema = dragon, dragon_pb2
        return dragon.__version__

    def graph(self):
        from google.protobuf import text_format

        with open(self.options.model, "rb") as file:
            data = file.read()
        if re.search(b"[\\x00-\\x08]", data):
            return self.schema.GraphDef.FromString(data)
        return text_format.Merge(data.decode("utf-8-sig"), self.schema.GraphDef())

    def weights(self):
        path = self.options.weights
        if not path or start_of(path).startswith(b"PK"):
            return read_arrays(path) if path else {}
        with open(path, "rb") as file:
            encoding = {"encoding": "latin1"} if sys.version_info[0] > 2 else {}
            return SnapshotReader(file, **encoding).load()

    def inputs(self):
        stored, names = self.weights(), map(native, self.graph().input)
        return [(x, stored[x].shape, stored[x].dtype) for x in names if x in stored]

    def run(self, feeds):
        graph, arrays = self.graph(), self.weights()
        made = {name for op in graph.op for name in op.output if name}
        steps = [(dragon_reads(op, made), [y for y in op.output if y]) for op in graph.op]
        keys = {}
        for position, op in enumerate(graph.op):
            for i, name in enumerate(op.output):
                layer = op.name or "%s_%d" % (op.type, position + 1)
                keys[name] = layer_key(layer, i) if name in feeds else name
        kept = needed(steps, feeds, arrays, self.options.output or graph.output)
        for position in sorted(set(range(len(steps))) - set(kept), reverse=True):
            del graph.op[position]
        written = {name for position in kept for name in steps[position][1]}
        graph.name = graph.name or "recorded"
        arrays.update(feeds)
        # Above level 1, inner tensors share memory. The outputs come from the graph's own level.
        levels = [x.i for x in graph.arg if x.name == "optimization"]
        results = self.results(graph, arrays, written, 1)
        ends = written.intersection(self.options.output or graph.output)
        if ends and levels and levels[-1] > 1:
            results.update(self.results(graph, arrays, ends, levels[-1]))
        return {keys[name]: values for name, values in results.items()}

    def results(self, whole, arrays, names, level):
        graph = self.schema.GraphDef()
        graph.CopyFrom(whole)
        del graph.output[:], graph.arg[:]
        graph.output.extend(sorted(names))
        graph.arg.extend(x for x in whole.arg if x.name != "optimization")
        graph.arg.add(name="optimization", i=level)
        workspace = self.dragon.Workspace()
        for name, values in arrays.items():
            workspace.create_tensor(name).FromNumpy(np.array(values, order="C"), True)
        with workspace.as_default():
            workspace.run_graph(workspace.create_graph(graph))
        results = {}
        for name in names:
            tensor = workspace.get_tensor(name)
            if tensor.size:  # ToNumpy aborts on an empty one
                results[name] = tensor.ToNumpy(True)
            elif tensor.dims:
                results[name] = np.zeros(tensor.dims, "f")
        return results
