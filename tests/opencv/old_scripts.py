"""Scripts written for OpenCV 4. `dnn` is its `cv2.dnn`, or the drop-in.

They run in a folder that `nets.write_all` filled. As a program, this prints what each returns.
"""

import json
from pathlib import Path

import cv2
import numpy as np

SCRIPTS = {}


def script(function):
    SCRIPTS[function.__name__] = function
    return function


def plain(value):
    """Return what JSON can hold. It keeps the shapes, and the types of arrays and sequences."""
    if isinstance(value, np.ndarray):
        values = [float(f"{x:.7g}") for x in value.ravel()]
        return {"dtype": value.dtype.name, "shape": list(value.shape), "values": values}
    if isinstance(value, tuple | list):
        return [type(value).__name__, *map(plain, value)]
    return value


def noise(*shape):
    return np.random.RandomState(sum(shape)).uniform(0, 1, shape).astype(np.float32)


def run(net, blob, *names):
    net.setInput(blob)
    return net.forward(*names)


def caffe(dnn, name):
    return dnn.readNetFromCaffe(f"{name}.prototxt", f"{name}.caffemodel")


def buffer(name):
    return np.fromfile(name, np.uint8)


def fails(call):
    try:
        call()
    except cv2.error:
        return True
    return False


def squares(count):
    """A dark picture in which the detector finds that many bright squares."""
    picture = np.full((240, 320, 3), 30, np.uint8)
    for i in range(count):
        picture[40 * i : 40 * i + 40, 80 * i : 80 * i + 40] = 180 + 20 * i
    return picture


@script
def caffe_arguments(dnn):
    text, weights = "classifier.prototxt", "classifier.caffemodel"
    nets = [
        dnn.readNetFromCaffe(prototxt=text, caffeModel=weights),
        dnn.readNetFromCaffe(Path(text), Path(weights)),
        dnn.readNetFromCaffe(buffer(text), buffer(weights)),
        dnn.readNetFromCaffe(bufferProto=buffer(text), bufferModel=buffer(weights)),
        dnn.readNetFromCaffe(bytearray(buffer(text)), bytearray(buffer(weights))),
        dnn.readNet(text, weights),
        dnn.readNet(weights, text),
        dnn.readNet(config=text, model=weights, framework="Caffe"),
        dnn.readNet("caffe", buffer(weights), buffer(text)),
        dnn.readNet(framework="caffe", bufferConfig=buffer(text), bufferModel=buffer(weights)),
    ]
    return [(isinstance(x, cv2.dnn.Net), x.empty(), run(x, noise(1, 3, 12, 12))) for x in nets]


@script
def sizes_and_batches_of_a_classifier(dnn):
    net = caffe(dnn, "classifier")
    shapes = [(1, 3, 12, 12), (3, 3, 12, 12), (1, 3, 11, 10), (2, 3, 11, 10), (1, 3, 12, 12)]
    too_large = fails(lambda: run(net, noise(1, 3, 30, 30)))
    return too_large, [run(net, noise(*shape)) for shape in shapes]


@script
def inner_layers(dnn):
    net = caffe(dnn, "classifier")
    net.setInput(noise(1, 3, 12, 12), "data")
    return net.forward(["fc", "pool"]), net.forward(outputName="norm"), net.forward("prob")


@script
def layer_before_it_is_overwritten(dnn):
    return run(caffe(dnn, "classifier"), noise(1, 3, 4, 4), "conv")


@script
def inputs_are_prepared_and_copied(dnn):
    net, blob = caffe(dnn, "classifier"), noise(1, 3, 12, 12)
    net.setInput((blob * 255).astype(np.uint8), scalefactor=0.01, mean=(100, 110, 120))
    results = [net.forward()]
    net.setInput(blob.astype(np.float64), "", 2.0, 0.5)
    results.append(net.forward())
    net.setPreferableBackend(cv2.dnn.DNN_BACKEND_OPENCV)
    net.setPreferableTarget(cv2.dnn.DNN_TARGET_CPU)
    net.setInput(blob)
    blob[...] = 0
    return results, net.forward(), net.getPerfProfile()[0] >= 0


@script
def several_outputs(dnn):
    net = caffe(dnn, "branches")
    names, numbers = net.getLayerNames(), net.getUnconnectedOutLayers()
    outputs = [names[i - 1] for i in numbers]
    facts = net.getUnconnectedOutLayersNames(), net.getLayerTypes(), net.getLayerId("top_1")
    last = net.getLayer(net.getLayerId(names[-1])).type, net.getLayer(0).outputNameToIndex("info")
    results = [run(net, noise(*x), outputs) for x in [(1, 3, 4, 4), (2, 3, 5, 3)]]
    return names, numbers, facts, last, results, net.forward(), net.forward(["first"])


@script
def input_without_a_shape(dnn):
    net = dnn.readNet("shapeless.prototxt")
    return run(net, noise(2, 3)), run(net, noise(1, 2, 2, 3))


@script
def two_inputs(dnn):
    net = dnn.readNetFromCaffe("pair.prototxt")
    net.setInput(noise(2, 2, 3, 1) * 3, "b")
    return run(net, noise(2, 2, 3, 1))


@script
def mistakes(dnn):
    net = caffe(dnn, "classifier")
    return [
        fails(lambda: caffe(dnn, "absent")),
        fails(lambda: dnn.readNetFromCaffe(buffer("classifier.caffemodel")[:20])),
        fails(lambda: net.setInput(noise(1, 3, 12, 12), "absent")),
        fails(lambda: run(net, noise(1, 3, 12, 12), "absent")),
        fails(lambda: run(net, noise(1, 2, 12, 12))),
        fails(lambda: run(dnn.readNetFromCaffe("classifier.prototxt"), noise(1, 3, 12, 12))),
    ]


@script
def blobs_set_as_for_colorization(dnn):
    net = caffe(dnn, "colors")
    net.getLayer(net.getLayerId("rebalance")).blobs = [np.full([1, 3], 2.606, "float32")]
    net.getLayer(net.getLayerId("ab")).blobs = [noise(2, 3, 1, 1)]
    return run(net, noise(1, 1, 3, 2)), net.getLayer("conv").blobs[0]


@script
def crop_registered_as_for_hed(dnn):
    class Middle:
        def __init__(self, params, blobs):
            pass

        def getMemoryShapes(self, inputs):
            self.sizes = [((a - b) // 2, b) for a, b in zip(inputs[0][2:], inputs[1][2:])]
            return [[*inputs[0][:2], *inputs[1][2:]]]

        def forward(self, inputs):
            return [inputs[0][(..., *(slice(start, start + n) for start, n in self.sizes))]]

    built_in = run(caffe(dnn, "edges"), noise(1, 1, 3, 4))
    cv2.dnn_registerLayer("Crop", Middle)
    try:
        return built_in, run(caffe(dnn, "edges"), noise(1, 1, 3, 4))
    finally:
        cv2.dnn_unregisterLayer("Crop")


@script
def ssd_scores(dnn):
    net = caffe(dnn, "face")
    blobs = [cv2.dnn.blobFromImage(squares(n), mean=(115,) * 3) for n in (0, 1, 3)]
    return [run(net, blob).squeeze()[:, 2] for blob in blobs]


@script
def ssd_rows(dnn):
    net, pictures = caffe(dnn, "face"), [squares(2)[:120, :200], squares(1)[:120, :200]]
    return [run(net, cv2.dnn.blobFromImages(pictures[:n], mean=(115,) * 3)) for n in (2, 1)]


@script
def ssd_detect(dnn):
    model = dnn.DetectionModel("face.caffemodel", "face.prototxt")
    model.setInputParams(size=(320, 240), mean=(115,) * 3)
    found = [model.detect(cv2.resize(squares(n), (500, 301))) for n in (0, 1, 3)]
    model.setInputSize(240, 240)
    model.setInputCrop(True)
    model.setInputScale(1.1)
    return found, model.detect(squares(3), confThreshold=0)


@script
def opencvs_own_classes(dnn):
    model = cv2.dnn.ClassificationModel(caffe(dnn, "classifier"))
    model.setInputParams(scale=1 / 255, size=(12, 12))
    label, score = model.classify(squares(3))
    return label, np.array([score])


@script
def darknet_arguments(dnn):
    cfg, weights = "darknet.cfg", "darknet.weights"
    nets = [
        dnn.readNetFromDarknet(cfgFile=cfg, darknetModel=weights),
        dnn.readNetFromDarknet(buffer(cfg), buffer(weights)),
        dnn.readNetFromDarknet(bufferCfg=buffer(cfg), bufferModel=buffer(weights)),
        dnn.readNet(cfg, weights),
        dnn.readNet(weights, cfg),
        dnn.readNet("Darknet", buffer(weights), buffer(cfg)),
    ]
    return nets[0].getLayerNames(), [run(x, noise(1, 3, 16, 8)) for x in nets]


@script
def yolo_rows(dnn):
    net = dnn.readNetFromDarknet("yolo.cfg", "yolo.weights")
    names = net.getLayerNames()
    outputs = [names[i - 1] for i in net.getUnconnectedOutLayers()]
    facts = names, net.getUnconnectedOutLayersNames(), net.getLayerTypes()
    results = [run(net, noise(*x), outputs) for x in [(1, 3, 16, 16), (2, 3, 8, 16), (1, 3, 8, 8)]]
    return facts, results, net.forward(), net.forward("yolo_6"), net.forward(["conv_5", "mish_3"])


@script
def region_rows(dnn):
    net = dnn.readNet("region.weights", "region.cfg")
    return net.getLayerNames(), [run(net, noise(*x)) for x in [(1, 3, 16, 24), (2, 3, 8, 16)]]


@script
def yolo_detect(dnn):
    frame, found = (noise(45, 70, 3) * 255).astype(np.uint8), []
    for name in "yolo", "region":
        model = dnn.DetectionModel(dnn.readNet(f"{name}.weights", f"{name}.cfg"))
        model.setInputParams(size=(24, 16), scale=1 / 255, swapRB=True)
        found += [model.detect(frame, *x) for x in [(0.15,), (0.15, 0.2), (1.0, 0.2)]]
        model.setNmsAcrossClasses(True)
        found.append(model.detect(frame, confThreshold=0.15, nmsThreshold=0.2))
    return found


if __name__ == "__main__":
    print(json.dumps({name: plain(function(cv2.dnn)) for name, function in SCRIPTS.items()}))
