"""The three programs that read a cfg, and what each knows. Nothing here imports NumPy."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from dragon_onnx.core.errors import UsageError


@dataclass(frozen=True, eq=False)
class Fork:
    name: str
    about: str
    sections: Mapping[str, str]  # with the keys that it reads, of those that change a result
    activations: str
    threshold: float = 0.25  # that a detection's score must be above
    defaults: Mapping[tuple[str, str], str] = field(default_factory=dict)  # where not Darknet's

    def reads(self, section: str, key: str) -> bool:
        return key in self.sections.get(section, "").split()


_CONVOLUTION = "filters size stride pad padding groups batch_normalize flipped"
_LOADING = "dontload dontloadscales"
_FIRST_ACTIVATIONS = (
    "linear relu leaky relie ramp elu selu logistic loggy tanh hardtan lhtan plse stair"
)
_IN_BOTH_DARKNETS = {
    "net": "width height channels inputs",
    "connected": f"output activation batch_normalize {_LOADING}",
    "local": "filters size stride pad activation dontload",
    "avgpool": "",
    "upsample": "stride scale",
    "crop": "crop_height crop_width noadjust",
    "normalization": "size alpha beta kappa",
    "softmax": "groups temperature tree spatial",
    "activation": "activation",
    "dropout": "",
    "cost": "",
    "detection": "classes coords num side softmax sqrt",
}

ALEXEYAB = Fork(
    "AlexeyAB/darknet",
    "Darknet, as for YOLOv4; the default",
    _IN_BOTH_DARKNETS
    | {
        "net": "width height channels inputs letter_box",
        "convolutional": f"{_CONVOLUTION} {_LOADING} activation xnor binary stride_x stride_y "
        "dilation antialiasing share_index cbn coordconv",
        "batchnorm": "dontload",
        "maxpool": "size stride padding stride_x stride_y maxpool_depth out_channels antialiasing "
        "maxpool_zero_nonmax",
        "local_avgpool": "size stride padding stride_x stride_y",
        "route": "layers groups group_id",
        "shortcut": "from activation weights_type weights_normalization dontload",
        "scale_channels": "from scale_wh activation",
        "sam": "from activation",
        "reorg": "stride reverse",
        "reorg3d": "stride reverse",
        "empty": "",
        "yolo": "classes num mask anchors scale_x_y new_coords nms_kind",
        "Gaussian_yolo": "classes num mask anchors scale_x_y yolo_point nms_kind",
        "region": "classes num coords anchors softmax tree classfix",
    },
    f"{_FIRST_ACTIVATIONS} revleaky relu6 swish mish hard_mish gelu normalize_channels "
    "normalize_channels_softmax normalize_channels_softmax_maxval",
)
PJREDDIE = Fork(
    "pjreddie/darknet",
    "The original Darknet, up to YOLOv3",
    _IN_BOTH_DARKNETS
    | {
        "convolutional": f"{_CONVOLUTION} {_LOADING} activation xnor binary numload",
        "maxpool": "size stride padding",
        "route": "layers",
        "shortcut": "from activation alpha beta",
        "reorg": "stride reverse flatten extra",
        "l2norm": "",
        "logistic": "",
        "yolo": "classes num mask anchors",
        "region": "classes num coords anchors softmax tree background",
    },
    _FIRST_ACTIVATIONS,
    threshold=0.5,
)
_IN_OPENCV = {
    "net": "width height channels",
    "convolutional": _CONVOLUTION,
    "connected": "output batch_normalize",
    "maxpool": "size stride padding",
    "avgpool": "",
    "softmax": "groups",
    "route": "layers groups group_id",
    "shortcut": "from alpha beta",
    "scale_channels": "from",
    "sam": "from",
    "reorg": "stride",
    "upsample": "stride",
    "dropout": "",
    "cost": "",
    "yolo": "classes num mask anchors scale_x_y new_coords thresh nms_threshold",
    "region": "classes num coords anchors softmax tree classfix thresh",
}
OPENCV = Fork(
    "opencv/opencv",
    "Darknet models as OpenCV 4 ran them",
    {section: f"{keys} activation" for section, keys in _IN_OPENCV.items()},
    "linear relu leaky logistic tanh swish silu mish",
    defaults={
        ("net", "width"): "416",
        ("net", "height"): "416",
        ("net", "channels"): "3",
        ("convolutional", "activation"): "linear",
        ("connected", "activation"): "linear",
        ("maxpool", "size"): "2",
        ("maxpool", "stride"): "2",
        ("reorg", "stride"): "2",
        ("upsample", "stride"): "1",
    },
)
FORKS = (ALEXEYAB, PJREDDIE, OPENCV)


def fork_named(name: str) -> Fork:
    wanted = name.lower().rpartition("github.com/")[2].strip("/ ").removesuffix(".git")
    for fork in FORKS:
        if fork.name.lower() == wanted:
            return fork
    raise UsageError(
        f"the fork {name!r} is not known for Darknet",
        f"Name one of {', '.join(fork.name for fork in FORKS)}.",
    )
