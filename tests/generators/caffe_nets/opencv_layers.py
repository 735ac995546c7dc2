"""Draw the layers of Caffe's forks that OpenCV 4 can run, for `--fork opencv/opencv`."""

from dragon_onnx.frontends.caffe.forks import known_forks
from tests.generators.caffe_nets.entries import fields_under, fork_entries_in
from tests.generators.caffe_nets.layers import weights
from tests.generators.caffe_nets.net import Net, UnfitError, need
from tests.generators.caffe_nets.prototxt import pruned, text_of

OPENCV, EDGE_SAMPLE = "opencv/opencv", "opencv/edge_detection"
# For each type: the fork whose handler reads it, and the message that it has.
LAYERS = {
    "Axpy": (OPENCV, None),
    "Crop": (EDGE_SAMPLE, None),
    "DetectionOutput": ("weiliu89/caffe", "detection_output_param"),
    "Interp": ("hszhao/PSPNet", "interp_param"),
    "MVN": (OPENCV, "mvn_param"),
    "Normalize": ("weiliu89/caffe", "norm_param"),
    "Permute": ("weiliu89/caffe", "permute_param"),
    "PriorBox": (OPENCV, "prior_box_param"),
    "PriorBoxClustered": (OPENCV, "prior_box_param"),
    "ROIPooling": ("rbgirshick/caffe-fast-rcnn", "roi_pooling_param"),
    "ShuffleChannel": ("farmingyard/ShuffleNet", "shuffle_channel_param"),
}
_NOT_DRAWN = ("save_output_param", "save_file", "scale_filler", "eta")  # OpenCV cannot parse them


def entries():
    forks, found = {fork.name: fork for fork in known_forks()}, set()
    for kind, (fork, message) in LAYERS.items():
        found.add(f"{fork}:{kind}")
        if message:
            field = forks[fork].layer_class.DESCRIPTOR.fields_by_name[message]
            found.update(fields_under(field.message_type, lambda name, _: name in _NOT_DRAWN))
    return found - {"DetectionOutputParameter.code_type=CORNER_SIZE"}


def sized_input(net, *shape, **values):
    return net.fixed_input([shape] * 3, **values)


def axpy(net, x):
    need(x.shapes[0][0] == 1 or x.shapes[0][1] > 1)  # else OpenCV stops, or mixes up the items
    a, y = sized_input(net, *x.shapes[0][:2], 1, 1), sized_input(net, *x.shapes[0])
    net.add("Axpy", [a, x, y], lambda _, shape, __: shape)


def centre_crop(net, x):
    like = sized_input(net, *x.shapes[0][:2], *(net.number(1, n) for n in x.shapes[0][2:]))
    net.add("Crop", [x, like], lambda _, shape: shape, crop_param={"offset": net.rarely(1)})


def interp(net, x):
    p = net.pick(
        {"zoom_factor": net.number(1, 4)}, {"height": net.number(1, 20), "width": net.number(1, 20)}
    )
    p |= {"pad_beg": net.rarely(0, -1), "pad_end": net.rarely(0, -1)}
    net.add("Interp", [x], interp_param=p | {"shrink_factor": net.rarely(1, 2)})


def mvn(net, x):
    p = {"across_channels": net.maybe(True, False), "normalize_variance": net.maybe(True, False)}
    net.add("MVN", [x], mvn_param=p | {"eps": net.maybe(0.1, 2)})


def normalize(net, x):
    shared = net.chance(0.5)
    p = {"across_spatial": net.maybe(True, False) if shared else False, "eps": net.maybe(0, 0.5)}
    p["channel_shared"] = net.spelt(shared, True)
    net.add("Normalize", [x], None, lambda s: [weights((1,) if shared else s[1:2])], norm_param=p)


def permute(net, x):
    net.add("Permute", [x], permute_param={"order": net.rng.sample(range(4), 4)})


def prior_box(net, x):
    kind, count = net.pick("PriorBox", "PriorBox", "PriorBoxClustered"), net.number(1, 3)
    sides = [net.pick(net.number(2, 20), net.real(2, 20)) for _ in range(count)]
    if kind == "PriorBoxClustered" or net.chance(0.2):
        p = {"width": sides, "height": [net.real(2, 20) for _ in sides]}
    else:
        p = {"min_size": sides, "max_size": net.maybe([side + 7.5 for side in sides])}
        p |= {"aspect_ratio": net.maybe([2], [1, 2, 3], [2, 0.5]), "flip": net.maybe(True, False)}
    p |= {"clip": net.maybe(True, False), "variance": net.pick([0.2], [0.1, 0.1, 0.2, 0.3])}
    p |= net.pick({}, {"step": net.real(1, 9)}, {"step_h": 3, "step_w": net.real(1, 9)})
    p |= net.pick({}, {}, {"img_size": 50}, {"img_h": 30, "img_w": 70})
    offset = net.pick(0, -0.5, net.real(0, 1))
    p |= net.pick({}, {"offset": offset}, {"offset_h": [0.2, 0.9], "offset_w": [offset, 0.6]})
    image = sized_input(net, 1, 1, net.number(20, 60), net.number(20, 60))
    net.add(kind, [x, image], prior_box_param=p)


def detection_output(net, x):
    need(x.shapes[0][0] == 1)  # OpenCV pads the rows of a batch in its own way
    image = sized_input(net, 1, 1, 40, 40)
    boxes = {"min_size": [net.number(8, 30)], "aspect_ratio": [2], "clip": False, "variance": 0.2}
    priors = net.add("PriorBox", [x, image], prior_box_param=boxes)
    count, classes, shared = 3 * x.shapes[0][2] * x.shapes[0][3], net.number(2, 4), net.chance(0.7)
    offsets = sized_input(net, 1, count * 4 * (1 if shared else classes), low=-0.3, high=0.3)
    scores = sized_input(net, 1, count * classes, low=0.01, high=1)
    p = {"num_classes": classes, "share_location": shared, "keep_top_k": net.pick(1, 10, 200)}
    p |= {"background_label_id": net.pick(0, 0, 1), "clip": net.maybe(True, False)}
    p["nms_param"] = {"nms_threshold": net.pick(0.1, 0.45, 1), "top_k": net.maybe(-1, 5, 400)}
    p |= {"code_type": net.pick("CORNER", "CENTER_SIZE", "CENTER_SIZE")}
    p |= {"variance_encoded_in_target": net.maybe(False)}
    p |= {"confidence_threshold": net.maybe(0, -1, 0.6), "visualize": net.rarely(False)}
    p |= {"visualize_threshold": net.rarely(0.5)}
    net.add("DetectionOutput", [offsets, scores, priors], detection_output_param=p)


def roi_pooling(net, x):
    need(x.shapes[0][0] == 1)
    rois = sized_input(net, net.number(1, 5), 5, low=0, high=[1, 12, 12, 24, 24], whole=True)
    p = {"pooled_h": net.number(1, 4), "pooled_w": net.number(1, 4)}
    p["spatial_scale"] = net.maybe(0.25, 0.5)
    net.add("ROIPooling", [x, rois], roi_pooling_param=p)


def shuffle_channel(net, x):
    groups = net.pick(*(n for n in range(1, 7) if x.shapes[0][1] % n == 0))
    net.add("ShuffleChannel", [x], shuffle_channel_param={"group": groups})


MAKERS = (
    *(axpy, centre_crop, interp, mvn, normalize, permute, roi_pooling, shuffle_channel),
    *(prior_box, detection_output) * 3,
)


def draw(seed):
    """Each net is one subject, with the layers that feed it. Only its top is compared."""
    net = Net(seed)
    net.version, make = "current", net.pick(*MAKERS)
    while not net.layers:
        net.inputs.clear()
        shape = (net.pick(1, 1, 2), net.pick(1, 2, 4, 6), net.number(2, 9), net.number(2, 9))
        try:
            make(net, sized_input(net, *shape))
        except UnfitError:
            continue
    layers, kind = pruned(net.layers), net.layers[-1]["type"]
    shapes = [{"dim": list(x.shapes[0])} for x, _ in net.inputs]
    header = {"input": [x.name for x, _ in net.inputs], "input_shape": shapes}
    return {
        "python": "opencv4",
        "recorder": "tests.generators.opencv_recorder",
        "prototxt": "".join(text_of(x) + "\n" for x in (header, *({"layer": x} for x in layers))),
        "inputs": {x.name: {"shapes": x.shapes, **values} for x, values in net.inputs},
        "recipe": net.recipe,
        "output": layers[-1]["name"],
        "detects": kind == "DetectionOutput",
        "args": [f"--fork={EDGE_SAMPLE if kind == 'Crop' else OPENCV}"],
        "compares": sorted(fork_entries_in(layers[-1], LAYERS[kind][0])),
    }
