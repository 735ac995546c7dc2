"""Run a Caffe net in pycaffe or in OpenCV. This is a part of the script for Python 2.7 and 3."""

import os
import re
import shutil
import tempfile

import numpy as np

from dragon_onnx.recorder.script import OpenCVRunner, Runner, layer_key, native, needed, start_of

CAFFE_FORMATS = ("caffe", "dragon-caffe")


def is_caffe_net(path):
    return path.endswith(".caffemodel") or bool(re.search(b"layers?\\s*:?\\s*[{<]", start_of(path)))


class PycaffeRunner(Runner):
    title = "Caffe"
    formats = CAFFE_FORMATS

    @staticmethod
    def add_arguments(parser):
        parser.add_argument("--net", metavar="FILE", help="Caffe: the net, if MODEL is a solver")
        parser.add_argument("--stage", metavar="NAME", action="append", help="Caffe: a stage")
        parser.add_argument("--level", metavar="N", type=int, help="Caffe: the level")
        parser.add_argument("--gpu", action="store_true", help="Caffe: run on the GPU")

    def recognises(self):
        return is_caffe_net(self.options.net or self.options.model)

    def start(self):
        import caffe
        from caffe.proto import caffe_pb2

        self.caffe, self.schema = caffe, caffe_pb2
        if self.options.gpu:
            caffe.set_mode_gpu()
        return getattr(caffe, "__version__", "")

    def definition(self):
        """Return the net's message, and the file of its weights."""
        from google.protobuf import text_format

        path, net = self.options.net or self.options.model, self.schema.NetParameter()
        with open(path, "rb") as file:
            data = file.read()
        if re.search(b"[\\x00-\\x08]", re.sub(b"#[^\\n]*", b"", data[:4096])):
            net.ParseFromString(data)
            for layer in self.layers_of(net):
                layer.ClearField("blobs")
            return net, self.options.weights or path
        text_format.Merge(native(data.decode("utf-8-sig", "replace")), net)
        return net, self.options.weights

    def layers_of(self, net):
        return net.layer if len(getattr(net, "layer", ())) else net.layers

    def inputs(self):
        net = self.definition()[0]
        shapes = [list(x.dim) for x in getattr(net, "input_shape", ())]
        shapes = shapes or [net.input_dim[i : i + 4] for i in range(0, len(net.input_dim), 4)]
        found = list(zip(net.input, shapes))
        for layer in self.layers_of(net):
            if layer.type == "Input":
                shapes = [list(x.dim) for x in layer.input_param.shape]
                found += zip(layer.top, shapes * len(layer.top))
        return [(native(name), shape, "float32") for name, shape in found]

    def deployed(self, net, feeds):
        """Make inputs of the feeds, and drop the layers that read data or only serve training."""
        layers = self.layers_of(net)
        tops = {top for layer in layers for top in layer.top}
        for layer in layers:
            field = layer.DESCRIPTOR.fields_by_name["type"]
            kind = field.enum_type.values_by_number[layer.type].name if field.enum_type else None
            if (kind or layer.type) in ("SoftmaxWithLoss", "SOFTMAX_LOSS") and layer.bottom:
                top = layer.bottom[0] + "_prob"
                if top not in tops and not set(layer.top) & set(self.options.output):
                    layer.type = layer.SOFTMAX if kind else "Softmax"
                    del layer.bottom[1:], layer.top[:], layer.loss_weight[:]
                    layer.top.append(top)
            elif not layer.bottom and re.search(
                "(?i)(?<!dummy)(?<!dummy_)data", kind or layer.type
            ):
                layer.bottom.append("")  # which nothing makes, so that its files are not needed
        steps = [(list(map(native, x.bottom)), list(map(native, x.top))) for x in layers]
        kept = needed(steps, feeds, (), self.options.output)
        for position in sorted(set(range(len(layers))) - set(kept), reverse=True):
            del layers[position]
        has_shapes = hasattr(net, "input_shape")
        for field in ["input", "input_dim"] + ["input_shape"] * has_shapes:
            net.ClearField(field)
        made = {
            top for position in kept for top in set(steps[position][1]) - set(steps[position][0])
        }
        for name in sorted(set(feeds) - made):
            net.input.append(name)
            if has_shapes and any(x.ndim != 4 for x in feeds.values()):  # V0 has only input_dim
                net.input_shape.add().dim.extend(feeds[name].shape)
            else:
                net.input_dim.extend((feeds[name].shape + (1, 1, 1, 1))[:4])
        return net

    def load(self, definition, weights):
        from google.protobuf import text_format

        definition.state.stage.extend(self.options.stage or ())
        level = {"level": self.options.level} if self.options.level else {}
        folder = tempfile.mkdtemp()
        try:
            path = os.path.join(folder, "net.prototxt")
            with open(path, "w") as file:
                file.write(text_format.MessageToString(definition))
            if hasattr(self.caffe, "TEST"):
                net = self.caffe.Net(path, self.caffe.TEST, **level)
            else:  # before 2015
                net = self.caffe.Net(path)
                getattr(net, "set_phase_test", getattr(self.caffe, "set_phase_test", None))()
        finally:
            shutil.rmtree(folder)
        if weights:
            is_hdf5 = start_of(weights).startswith(b"\x89HDF") and hasattr(net, "load_hdf5")
            (net.load_hdf5 if is_hdf5 else net.copy_from)(weights)
        return net

    def run(self, feeds):
        definition, weights = self.definition()
        definition = self.deployed(definition, feeds)
        net = self.load(definition, weights)
        fed = list(map(native, definition.input))
        for name in fed:
            net.blobs[name].data[...] = feeds[name].reshape(net.blobs[name].data.shape)

        def value_of(name):
            blob = net.blobs[name]
            return np.array(blob.data) if blob.count else np.zeros(tuple(blob.shape), "f")

        declared = {}
        for layer in self.layers_of(definition):
            name = layer.name or getattr(layer, "layer", layer).name  # V0 has it one level down
            declared[native(name)] = list(map(native, layer.top))
        names, results, writers = list(net._layer_names), {}, {}
        for position, name in enumerate(names):
            net._forward(position, position)
            if hasattr(net, "_top_ids"):
                tops = [net._blob_names[i] for i in net._top_ids(position)]
            else:
                tops = declared.get(name, ())
            for i, top in enumerate(tops if name in declared else ()):
                if top in writers:  # it was overwritten in place
                    results[writers[top]] = results[top]
                if top in fed:
                    results[layer_key(name, i)] = value_of(top)
                else:
                    results[top], writers[top] = value_of(top), layer_key(name, i)
        # A later layer may have written to a blob that shares an output's memory.
        for name in set(self.options.output or net.outputs).intersection(writers):
            results[name] = value_of(name)
        return results


class CaffeInOpenCV(OpenCVRunner):
    formats = CAFFE_FORMATS
    reader = "readNetFromCaffe"

    def recognises(self):
        return is_caffe_net(self.options.net or self.options.model)

    def files(self):
        return [x for x in (self.options.net or self.options.model, self.options.weights) if x]

    def feed(self, net, feeds):
        """By name, so that values for an inner tensor are refused."""
        for name, values in feeds.items():
            net.setInput(np.ascontiguousarray(values, "f"), name)
        self.batch = max(len(x) for x in feeds.values() if x.ndim)

    def results_of(self, layer, values):
        if layer.type == "DetectionOutput":  # OpenCV pads with zeros, where Caffe has fewer rows
            rows = values[0].reshape(-1, 7)
            rows = rows[rows[:, 2:].any(1)]
            rows = rows[np.lexsort((-rows[:, 2], rows[:, 1], rows[:, 0]))]  # Caffe's order
            if not len(rows):
                rows = np.array([[image] + [-1] * 6 for image in range(self.batch)], "f")
            values = [rows[None, None]]
        return OpenCVRunner.results_of(self, layer, values)
