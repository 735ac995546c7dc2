"""Random cfgs for Debian's Darknet, which is pjreddie's, and for OpenCV 4.

No package has AlexeyAB's. If DRAGON_ONNX_ALEXEYAB names its libdarknet.so, it gets a generator too.
A net may hold keys that its fork does not read, which must then change nothing.
"""

import os
from functools import partial
from math import prod
from random import Random

from dragon_onnx.frontends.darknet.forks import ALEXEYAB, OPENCV, PJREDDIE
from tests.generators.generator import Generator

# The product refuses them, and tests/frontends/darknet holds it to that.
REFUSED_KEYS = [
    "xnor",
    "binary",
    "coordconv",
    "maxpool_zero_nonmax",
    "flatten",
    "extra",
    "spatial",
    "background",
    "dontload",
    "numload",
    "region.tree",
    "reorg3d.reverse",
]
ONLY_AFTER_CONVOLUTIONS = ("swish", "mish", "hard_mish", "normalize_")


def entries(fork):
    keys = {f"{kind}.{key}" for kind, listed in fork.sections.items() for key in listed.split()}
    keys = {x for x in keys if x not in REFUSED_KEYS and x.partition(".")[2] not in REFUSED_KEYS}
    if fork is OPENCV:  # it reads that key in any section, through the same code
        keys = {x for x in keys if not x.endswith(".activation")} - {"shortcut.beta"}
    return keys | set(fork.sections) | {f"activation={x}" for x in fork.activations.split()}


class Net:
    def __init__(self, fork, seed):
        self.fork, self.random = fork, Random(f"{fork.name}/{seed}")
        self.sections, self.shapes, self.blobs, self.heads, self.files = [], [], [], [], {}
        self.input = self.pick(1, 3, 3, 4), *(self.pick(6, 7, 8, 12, 13, 16) for _ in "hw")
        self.is_vector = self.is_sized = False  # the last result; whether one size only fits
        self.is_gaussian = fork is ALEXEYAB and self.chance(0.25)  # it crashes on mixed heads
        self.classes, self.selection = self.pick(1, 2, 3, 5), None

    def pick(self, *choices):
        return self.random.choice(choices)

    def chance(self, share):
        return self.random.random() < share

    def some(self, share, **choices):
        return {key: self.pick(*values) for key, values in choices.items() if self.chance(share)}

    @property
    def shape(self):
        return self.shapes[-1] if self.shapes else self.input

    def read(self, kind, keys):
        """Return the keys that count, with OpenCV's own defaults."""
        defaults = {key: x for (section, key), x in self.fork.defaults.items() if section == kind}
        numbers = {key: int(x) for key, x in defaults.items() if x.isdigit()}
        return numbers | {key: x for key, x in keys.items() if self.fork.reads(kind, key)}

    def add(self, kind, keys, shape=None):
        if self.fork is OPENCV and "activation" not in keys and kind in ("maxpool", "route", "sam"):
            keys |= self.activation(0.1)
        self.sections.append((kind, keys))
        self.shapes.append(tuple(shape or self.shape))

    def activation(self, share=0.9, anywhere=True):
        names = self.fork.activations.split()
        if self.fork is ALEXEYAB:  # its code for the CPU gives zeros for relu6
            names.remove("relu6")
            names = [x for x in names if not (anywhere and x.startswith(ONLY_AFTER_CONVOLUTIONS))]
        return self.some(share, activation=names)

    def store(self, count, low=-0.5, high=0.5):
        self.blobs.append([[count], low, high])

    def store_kernel(self, filters, inputs):
        self.store(filters * inputs, -2 / inputs**0.5, 2 / inputs**0.5)

    def store_statistics(self, count):
        self.store(count, 0.5, 1.5)
        self.store(count)
        if self.chance(0.2):  # small variances show where the epsilon is
            self.blobs[-2][1:] = 0.005, 0.01
            self.store(count, 1e-5, 1e-4)
        else:
            self.store(count, 0.3, 2)

    def index_of(self, position):
        return position if self.chance(0.4) else position - len(self.shapes)

    def earlier(self, test):
        kinds = [kind for kind, _ in self.sections]
        return [n for n, x in enumerate(self.shapes) if test(x) and "yolo" not in kinds[n]]

    def slid(self, keys, size, padding):
        stride, blur = keys.get("stride", 1), keys.get("antialiasing") == 2
        strides = keys.get("stride_y", stride), keys.get("stride_x", stride)
        return [(n + padding - size - blur) // s + 1 for n, s in zip(self.shape[1:], strides)]

    def strides(self):
        rare = self.some(0.1, stride_x=(1, 2), stride_y=(1, 3), antialiasing=(1, 2))
        return self.some(0.6, stride=(1, 1, 2, 3)) | rare

    def convolutional(self, filters=None, **fixed):
        groups = 1 if filters else self.pick(1, *(n for n in (1, 2, 3, 4) if not self.shape[0] % n))
        keys = {
            "filters": filters or groups * self.pick(1, 2, 3, 4),
            "size": self.pick(1, 2, 3, 3, 5),
        }
        keys |= self.some(0.7, pad=(0, 1, 1, 1), batch_normalize=(0, 1, 1))
        keys |= self.some(0.15, padding=(1, 2), stopbackward=(0,), cbn=(1,))
        keys |= self.activation(anywhere=False) | ({} if fixed else self.strides()) | fixed
        if groups > 1:
            keys["groups"] = groups
        if self.fork is not OPENCV:
            keys |= self.some(0.1, flipped=(1,))
        elif self.chance(0.1):
            keys["flipped"] = 0
        if keys.get("pad") and keys["size"] % 2:
            keys |= self.some(0.2, dilation=(2, 3))
        self.no_statistics(keys)
        read = self.read("convolutional", keys)
        size, filters = keys["size"], keys["filters"]
        cells = self.slid(
            read, size, 2 * (size // 2 if read.get("pad") else read.get("padding", 0))
        )
        if min(cells) < 1 or self.is_misread(read):
            return
        is_normed = read.get("batch_normalize") or read.get("cbn")
        self.store(filters)
        if is_normed and not read.get("dontloadscales"):
            self.store_statistics(filters)
        self.store_kernel(filters, self.shape[0] // groups * size**2)
        repeats = (filters, *cells) == self.shape and not fixed and not keys.keys() & {"flipped"}
        self.add("convolutional", keys, (filters, *cells))
        if repeats and self.fork is ALEXEYAB:
            self.add("convolutional", keys | {"share_index": self.index_of(len(self.shapes) - 1)})

    def is_misread(self, keys):
        """The Darknets read or write the wrong memory for these, and the product refuses them."""
        stride = keys.get("stride", 1)
        strides = (
            {1} if keys.get("antialiasing") else {keys.get(f"stride_{x}", stride) for x in "xy"}
        )
        is_padded = keys.get("padding") and not keys.get("pad")
        if self.fork is OPENCV:
            return False
        if self.fork is PJREDDIE and keys.get("flipped") and "groups" in keys:
            return True
        takes_input = self.fork is PJREDDIE or strides == {1} or keys.get("stride_x", stride) == 1
        return keys["size"] == 1 and takes_input and (is_padded or strides != {1})

    def no_statistics(self, keys):
        """Without them the results grow 300 times, so a bounded activation follows."""
        if self.chance(0.1) and self.fork is not OPENCV and keys.get("activation") != "linear":
            keys |= {"dontloadscales": 1, "activation": "loggy"}

    def same_shaped(self):
        self.convolutional(self.shape[0], size=self.pick(1, 3), pad=1)

    def shared(self):
        if self.fork is ALEXEYAB:
            self.convolutional(self.shape[0])

    def connected(self):
        keys = {"output": self.pick(2, 4, 6, 9)} | self.activation()
        self.dense(keys | self.some(0.6, batch_normalize=(1,)))

    def dense(self, keys):
        self.no_statistics(keys)
        self.store(keys["output"])
        is_normed = keys.get("batch_normalize") and not keys.get("dontloadscales")
        if is_normed and self.fork is OPENCV:
            self.store_statistics(keys["output"])
        self.store_kernel(keys["output"], prod(self.shape))
        if is_normed and self.fork is not OPENCV:
            self.store_statistics(keys["output"])
        self.add("connected", keys, (keys["output"], 1, 1))
        self.is_vector = self.is_sized = True

    def local(self):
        size, pad = self.pick((1, 0), (2, 0), (3, 0), (3, 1))
        keys = {"filters": self.pick(1, 3), "size": size, "pad": pad, "stride": self.pick(1, 2)}
        shape = keys["filters"], *self.slid(keys, size, 2 * pad)
        if min(shape) > 0:
            self.store(prod(shape))
            self.store_kernel(prod(shape), self.shape[0] * size**2)
            self.add("local", keys | self.activation(), shape)
            self.is_sized = True

    def batchnorm(self):
        self.store(self.shape[0])
        self.store_statistics(self.shape[0])
        self.add("batchnorm", {})

    def maxpool(self, kind="maxpool"):
        keys = self.strides() | self.some(0.8, size=(1, 2, 2, 3, 5))
        keys |= self.some(0.2, pad=(1,), antialiasing=(1, 2))
        read = self.read(kind, keys)
        size = read.get("size", read.get("stride", 1))
        keys |= self.some(0.3, padding=range(2 * size - 1))
        cells = self.slid(read, size, keys.get("padding", size - 1))
        if min(cells) > 0:
            self.add(kind, keys, (self.shape[0], *cells))

    def local_avgpool(self):
        self.maxpool("local_avgpool")

    def channel_pool(self):
        if self.fork is ALEXEYAB:
            kept = self.random.randint(1, self.shape[0])
            self.add("maxpool", {"maxpool_depth": 1, "out_channels": kept}, (kept, *self.shape[1:]))

    def avgpool(self):
        self.add("avgpool", {}, (self.shape[0], 1, 1))

    def route(self):
        cells = self.shapes[self.pick(*self.earlier(bool))][1:]
        chosen = self.random.choices(
            self.earlier(lambda x: x[1:] == cells), k=self.pick(1, 1, 2, 3)
        )
        keys = {"layers": self.pick(",", ", ").join(str(self.index_of(n)) for n in chosen)}
        channels = [self.shapes[n][0] for n in chosen]
        if not any(n % 2 for n in channels) and not (self.fork is OPENCV and chosen[1:]):
            keys |= {"groups": 2} | self.some(0.7, group_id=(0, 1))
        self.add(
            "route", keys, (sum(channels) // self.read("route", keys).get("groups", 1), *cells)
        )

    def shortcut(self):
        def fits(x):
            if self.fork is not PJREDDIE:
                return x[1:] == self.shape[1:]
            return len({(a // b, b // a) for a, b in zip(x[1:], self.shape[1:])}) == 1

        count = self.pick(1, 1, 2, 3) if self.fork is ALEXEYAB else 1
        chosen = self.random.choices(self.earlier(fits), k=count)
        keys = {"from": ",".join(str(self.index_of(n)) for n in chosen)} | self.activation(0.7)
        keys |= self.some(0.3, alpha=(0.5, -1.5), beta=(0,) if self.fork is OPENCV else (0.25, 2))
        if self.fork is ALEXEYAB:
            keys |= self.some(0.2, activation=("swish", "mish"))
            # With fewer channels and no weights, it can read past the source's buffer.
            if self.chance(0.4) or self.shapes[chosen[0]][0] < self.shape[0]:
                kind = keys["weights_type"] = self.pick("per_feature", "per_layer", "per_channel")
                keys["weights_normalization"] = self.pick("relu", "avg_relu", "softmax")
                self.store((count + 1) * (self.shape[0] if kind == "per_channel" else 1), -0.3, 2)
        self.is_sized |= self.shapes[chosen[0]][1:] != self.shape[1:]
        self.add("shortcut", keys)

    def scale_channels(self):
        source, shape, keys = len(self.shapes) - 1, self.shape, self.activation(0.3)
        if self.fork is ALEXEYAB and self.chance(0.4):
            self.convolutional(1, size=1, pad=1)
            keys["scale_wh"] = 1
        else:
            self.avgpool()
        self.add("scale_channels", {"from": self.index_of(source)} | keys, shape)

    def sam(self):
        source = len(self.shapes) - 1
        self.same_shaped()
        self.add("sam", {"from": self.index_of(source)} | self.activation(0.3))

    def upsample(self):
        channels, *cells = self.shape
        keys = self.some(0.7, stride=(1, 2, 3)) | self.some(0.3, scale=(0.5, -2))
        if self.fork is not OPENCV and not any(n % 2 for n in cells) and self.chance(0.4):
            self.add("upsample", keys | {"stride": -2}, (channels, *(n // 2 for n in cells)))
        elif max(cells) <= 16:
            stride = self.read("upsample", keys).get("stride", 2)
            self.add("upsample", keys, (channels, *(n * stride for n in cells)))

    def reorg(self, kind="reorg"):
        channels, *cells = self.shape
        if kind == "reorg" and self.fork is not OPENCV and not channels % 4 and self.chance(0.3):
            self.add(kind, {"stride": 2, "reverse": 1}, (channels // 4, *(2 * n for n in cells)))
        elif not any(n % 2 for n in cells) and (kind == "reorg3d" or not channels % 4):
            self.add(kind, {"stride": 2}, (channels * 4, *(n // 2 for n in cells)))

    def reorg3d(self):
        self.reorg("reorg3d")

    def crop(self):
        height, width = (self.random.randint(n // 2 + 1, n) for n in self.shape[1:])
        keys = {"crop_height": height, "crop_width": width} | self.some(
            0.5, noadjust=(1,), flip=(1,)
        )
        self.add("crop", keys, (self.shape[0], height, width))

    def normalization(self):
        keys = self.some(0.6, alpha=(1e-3, 0.01), beta=(0.5, 1), kappa=(2, 1.5))
        self.add("normalization", keys | {"size": self.random.randint(1, self.shape[0] + 1)})

    def plain(self, kind):
        self.add(kind, self.activation() if kind == "activation" else {})

    def softmax(self):
        length, keys = prod(self.shape), self.some(0.3, temperature=(0.5, 3))
        if self.fork is not OPENCV and self.chance(0.3) and length < 200:
            parents = [
                -1,
                *sorted(self.random.randrange(-1, 1 + n // 3) for n in range(length - 1)),
            ]
            self.files["model.tree"] = "".join(f"n{n} {x}\n" for n, x in enumerate(parents))
            keys["tree"], self.is_sized = "model.tree", True
        elif self.chance(0.5):
            keys["groups"] = 1 if self.fork is OPENCV or self.shape[0] % 2 else 2
        self.add("softmax", keys)

    def anchors(self, count, largest):
        sides = (round(self.random.uniform(0.1, 1) * largest, 2) for _ in range(2 * count))
        return {"classes": self.classes, "num": count, "anchors": ", ".join(map(str, sides))}

    def head(self, kind, keys, anchors, box=4, activation="linear"):
        self.convolutional(anchors * (box + 1 + self.classes), size=1, pad=1, activation=activation)
        name = "detection_out" if kind == "region" else f"yolo_{len(self.shapes)}"
        self.heads.append([name, prod(self.shape[1:]), anchors])
        self.add(kind, keys | self.some(0.4, jitter=(0.3,), thresh=(0, 0.1, 0.4)))

    def yolo(self):
        keys = self.anchors(count := self.pick(1, 3, 4), 8) | self.some(0.4, scale_x_y=(1.05, 2))
        mask = range(count)
        if self.fork is OPENCV or self.chance(0.7):
            mask = self.random.sample(mask, self.random.randint(1, count))
            keys["mask"] = ",".join(map(str, mask))
        keys |= self.some(0.25, nms_threshold=(0.3, 0.6), nms_kind=("default", "cornersnms"))
        if self.is_gaussian:
            keys |= self.some(0.6, yolo_point=("center", "left_top", "right_bottom"))
            self.head("Gaussian_yolo", keys, len(mask), box=8)
        elif self.chance(0.3):
            self.head("yolo", keys | {"new_coords": 1}, len(mask), activation="logistic")
        else:
            self.head("yolo", keys, len(mask))

    def region(self):
        keys = self.anchors(count := self.pick(1, 2, 3), 3) | {"coords": 4}
        keys["softmax"] = 1 if self.fork is OPENCV else self.pick(0, 1, 1)
        self.head("region", keys | self.some(0.3, classfix=(-1,)), count)

    def detection(self):
        side, count = self.pick(1, 2, 3), self.pick(1, 2)
        self.dense({"output": side**2 * (self.classes + 5 * count), "activation": "logistic"})
        keys = {"classes": self.classes, "coords": 4, "num": count, "side": side}
        self.add("detection", keys | self.some(0.5, softmax=(1,), sqrt=(1,)))

    def text(self, size):
        """Both Darknets take the first of two equal keys, and OpenCV the last."""
        lines = []
        for kind, keys in [("net", size), *self.sections]:
            lines += [f"[{kind}]", *(["# a comment, [net]"] if self.chance(0.1) else [])]
            for key, x in keys.items():
                twins = [f"{key}{self.pick('=', '=', ' = ')}{x}"]
                twins += [f"{key}=7"] if key != "layers" and self.chance(0.02) else []
                lines += twins[::-1] if self.fork is OPENCV else twins
        return "\n".join(lines) + "\n"


BODY = [
    "convolutional",
    "convolutional",
    "convolutional",
    "maxpool",
    "local_avgpool",
    "route",
    "route",
    "shortcut",
    "shortcut",
    "scale_channels",
    "sam",
    "upsample",
    "reorg",
    "reorg3d",
    "crop",
    "normalization",
    "local",
    "batchnorm",
]
PLAIN = ("activation", "dropout", "empty", "l2norm", "logistic")


def grow(net):
    known = net.fork.sections
    steps = [getattr(net, kind) for kind in BODY if kind in known]
    steps += [net.same_shaped, net.shared, net.channel_pool]
    steps += [partial(net.plain, kind) for kind in PLAIN if kind in known]
    net.convolutional(net.pick(3, 4, 8), size=3, pad=1)
    for _ in range(net.random.randint(0, 6)):
        net.pick(*steps)()
    ending = net.pick("map", "map", "classes", "yolo", "yolo", "region", "detection")
    if ending == "yolo":
        net.yolo()
        while net.chance(0.4):
            net.route()
            net.yolo()
    elif ending == "classes":
        net.pick(net.avgpool, net.connected, net.same_shaped)()
        if net.is_vector and net.chance(0.3):
            net.connected()
        net.softmax()
        if net.chance(0.3):
            net.plain("cost")
    elif ending in known:
        getattr(net, ending)()
    return ending


def draw(fork, seed):
    net = Net(fork, seed)
    size = dict(zip(("channels", "height", "width"), net.input)) | net.some(0.1, letter_box=(1,))
    if fork is PJREDDIE and net.chance(0.03):
        size, ending = {"inputs": 5}, "classes"
        net.input = (5,)
        net.connected()
    else:
        ending = grow(net)
    # OpenCV fails on a batch that meets scale_channels.
    has_batch = net.chance(0.4) and (
        fork is not OPENCV or "scale_channels" not in dict(net.sections)
    )
    shape = [2 if has_batch else 1, *net.input]
    args = ["--fork", fork.name, "--input", f"data={','.join(map(str, shape))}"]
    if axes := ["0"] * has_batch + ([] if net.is_sized else ["2", "3"]):
        args += net.pick([], ["--dynamic", f"data={','.join(axes)}"])
    # AlexeyAB's region gives its objectness only as a part of the scores.
    must_select = fork is ALEXEYAB and ending == "region"
    can_select = fork is not OPENCV and ending in ("yolo", "region", "detection")
    if can_select and (must_select or net.chance(0.4)):
        net.selection = net.pick(0.1, 0.3, fork.threshold), net.pick(0.2, 0.45, 0.7)
        args += ["--detections", net.pick("rows", "padded")]
        for flag, x, usual in zip(("score", "overlap"), net.selection, (fork.threshold, 0.45)):
            args += [] if x == usual else [f"--{flag}-threshold", str(x)]
    headers = [[0, 2, 0, 0, 0], [0, 2, 5, 6400, 0], [0, 1, 0, 9]]
    headers += {PJREDDIE: [[2000, 0, 0, 0]], ALEXEYAB: [[0, 2000, 0, 0, 0]], OPENCV: []}[fork]
    used = [("net", size), *net.sections]
    return {
        "python": "opencv4",
        "recorder": "tests.generators.darknet_recorder",
        "compares": [
            *(kind for kind, _ in used),
            *(f"{kind}.{key}" for kind, keys in used for key in keys),
            *(f"activation={keys['activation']}" for _, keys in used if "activation" in keys),
        ],
        "seed": seed,
        "fork": fork.name,
        "files": net.files | {"model.cfg": net.text({"batch": 1} | size)},
        "header": net.pick(*headers),
        "blobs": net.blobs,
        "input": shape,
        "shape": net.shape[:1] if net.is_vector else net.shape,
        "heads": net.heads,
        "classes": net.classes,
        "is_first_yolo": ending == "detection",
        "selection": net.selection,
        "args": args + net.pick([], [], [], ["--no-optimize"], ["--opset", "13"]),
    }


def generator(name, fork, unseen=frozenset()):
    return Generator(name, partial(draw, fork), lambda _: (), lambda: entries(fork) - unseen, 80)


FOR_ALEXEYAB = generator("darknet-alexeyab", ALEXEYAB, {"activation=relu6", "net.inputs"})
GENERATORS = [generator("darknet", PJREDDIE), generator("darknet-opencv", OPENCV)]
if "DRAGON_ONNX_ALEXEYAB" in os.environ:
    GENERATORS.append(FOR_ALEXEYAB)
