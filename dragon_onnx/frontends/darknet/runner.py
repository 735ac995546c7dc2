"""Run a Darknet model in OpenCV 4. This is a part of the script for Python 2.7 and 3."""

import re

import numpy as np

from dragon_onnx.recorder.script import OpenCVRunner, Refusal, native, start_of

# For each Darknet, the variance with which OpenCV's sqrt(v + 1e-6) is that Darknet's divisor.
DARKNET_VARIANCES = {
    "AlexeyAB/darknet": lambda v: v + 9e-6,
    "pjreddie/darknet": lambda v: (np.sqrt(v) + 1e-6) ** 2 - 1e-6,
}
DARKNET_ACTIVATIONS = ("ReLU", "Sigmoid", "TanH", "Swish", "Mish")


class DarknetInOpenCV(OpenCVRunner):
    """Unless the fork is OpenCV itself, it is given Darknet's epsilon, and zeroes no score."""

    formats = ("darknet",)
    reader = "readNetFromDarknet"

    @staticmethod
    def add_arguments(parser):
        forks = sorted(DARKNET_VARIANCES) + ["opencv/opencv"]
        parser.add_argument("--fork", choices=forks, default=forks[0], help="Darknet: the reading")

    def text(self):
        text = start_of(self.options.model, 1 << 24).decode("utf-8-sig", "replace")
        return re.sub("[ \t]", "", text).replace("\r", "\n")

    def sections(self):
        return re.findall(r"(?m)^\[(\w+)\]", self.text())

    def recognises(self):
        return self.sections()[:1] == ["net"]

    def inputs(self):
        keys = ("channels", "height", "width")
        found = [re.search(r"(?m)^%s=(\d+)" % key, self.text()) for key in keys]
        return [("data", [1] + [int(x.group(1)) for x in found], "float32")] if all(found) else []

    def draw(self, name, shape, dtype, random):
        return np.asarray(random.uniform(0, 1, shape), dtype)

    def loaded(self):
        text, weights = self.text(), np.zeros(5, "<f4")
        if self.options.weights:
            weights = np.fromfile(self.options.weights, "<f4")

        def read():
            cfg = np.frombuffer(text.encode("utf-8"), "uint8")
            return self.cv2.dnn.readNetFromDarknet(cfg, weights.view("uint8"))

        if self.options.fork in DARKNET_VARIANCES:
            text = re.sub(r"(?m)^(nms_threshold|thresh)=.*", "", text)
            text = re.sub(r"(?m)^\[yolo\].*", "[yolo]\nthresh=0", text)
            self.change_variances(read(), weights)
        return read()

    def change_variances(self, net, weights):
        """A convolution stores its bias, scales, means and variances, and then its kernel."""
        major, minor = weights[:2].view("<i4").tolist()
        start = end = 5 if 10 * major + minor >= 2 else 4
        for name in net.getLayerNames():
            layer = net.getLayer(net.getLayerId(name))
            sizes = [] if layer.type == "Region" else [blob.size for blob in layer.blobs]
            if layer.type == "BatchNorm":
                own = weights[start + 3 * sizes[0] : start + 4 * sizes[0]]
                own[:] = DARKNET_VARIANCES[self.options.fork](own.astype(float))
            start, end = end, end + sum(sizes)

    def run(self, feeds):
        net, sections = self.loaded(), self.sections()[1:]
        net.enableFusion(False)  # a fused layer has no result of its own
        self.feed(net, feeds)
        last_layers, index = {}, 0
        for name in net.getLayerNames():  # an activation has the next section's number
            is_activation = net.getLayer(net.getLayerId(name)).type in DARKNET_ACTIVATIONS
            if name[-1].isdigit() and not is_activation:
                index = int(name.rpartition("_")[2])
            last_layers[index] = name
        indices = [n for n in sorted(last_layers) if n < len(sections)]
        found = net.forwardAndRetrieve([last_layers[n] for n in indices])
        results = {}
        for index, values in zip(indices, found):
            kind = sections[index].replace("convolutional", "conv")
            results[native("%s_%d" % (kind, index))] = results["output"] = values[0]
        if "region" in sections or "yolo" in sections:
            del results["output"]
        for name in [name for name in results if name.startswith("region")]:
            rows = results.pop(name)
            if self.options.fork not in DARKNET_VARIANCES:
                results[name] = results["detection_out"] = rows
            elif "detection_out" in (self.options.output or ["detection_out"]):
                raise Refusal(
                    "OpenCV always suppresses a region's scores: pass --fork opencv/opencv, or "
                    "name the section before the region with --output"
                )
        return results
