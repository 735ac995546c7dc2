"""Run a model in its real framework, and record the numbers for `dragon-onnx convert --expect`.

    python record.py MODEL [WEIGHTS] -o expected.npz

It needs NumPy and the framework, on Python 2.7, or 3.5 or later. It runs the model's own code.
"""

from __future__ import print_function

import argparse
import io
import json
import os
import sys
import traceback
import zipfile

import numpy as np

ABOUT = "dragon_onnx.recording"  # the key of a JSON text, stored as bytes
OPEN_BATCH, OPEN_SIZE = 2, 96  # for an axis whose size the model leaves open


class Refusal(Exception):
    """An error that needs no traceback."""


class Runner(object):
    """One framework's way to run a model. Among those that suit it, the first defined is first."""

    title = ""  # the framework's name
    formats = ()  # of dragon-onnx, whose models it runs
    is_ordered = False  # its inputs and `outputs` are matched by position, and not by name
    outputs = ()

    def __init__(self, options):
        self.options = options

    @staticmethod
    def add_arguments(parser):
        """Add flags of its own. A frontend gives their values in `Source.runner_arguments`."""

    def recognises(self):
        """Whether `options.model` looks like a model of its formats."""
        raise NotImplementedError

    def start(self):
        """Import the framework, and return its version."""
        raise NotImplementedError

    def inputs(self):
        """Return the name, shape and type of each input that the model is known to declare."""
        return []

    def draw(self, name, shape, dtype, random):
        if np.dtype(dtype).kind == "f":
            return np.asarray(random.uniform(-1, 1, shape), dtype)
        return np.asarray(random.randint(0, 2, shape), dtype)

    def run(self, feeds):
        """Return tensors by name, from a fresh state. `@LAYER` and `@LAYER:1` are its results.

        A feed for an inner tensor cuts the model there. If that cannot be done, fail, or return
        the tensor's real value.
        """
        raise NotImplementedError

    def save(self, stem):
        """Save a model that code has built, as `stem` with a suffix."""
        raise Refusal("%s cannot build a model from code" % self.title)


class OpenCVRunner(Runner):
    """A subclass names the function of `cv2.dnn` that reads its files."""

    title = "OpenCV"
    reader = ""

    def start(self):
        import cv2

        if not hasattr(cv2.dnn, self.reader):
            raise ImportError("OpenCV %s has no %s; version 4 has" % (cv2.__version__, self.reader))
        self.cv2 = cv2
        return cv2.__version__

    def files(self):
        return [path for path in (self.options.model, self.options.weights) if path]

    def feed(self, net, feeds):
        for name, values in feeds.items():
            net.setInput(np.ascontiguousarray(values, "f"), name if len(feeds) > 1 else "")

    def results_of(self, layer, values):
        """Return a layer's results by their keys. Override it where OpenCV has its own form."""
        return {layer_key(layer.name, i): y for i, y in enumerate(values)}

    def run(self, feeds):
        net = getattr(self.cv2.dnn, self.reader)(*self.files())
        net.enableFusion(False)  # a fused layer has no result of its own
        self.feed(net, feeds)
        names, results = list(net.getLayerNames()), {}
        for name, values in zip(names, net.forwardAndRetrieve(names)):
            results.update(self.results_of(net.getLayer(net.getLayerId(name)), values))
        return results


def layer_key(layer, position):
    return "@%s:%d" % (layer, position) if position else "@" + layer


def start_of(path, size=1 << 16):
    if not os.path.isfile(path):
        return b""
    with open(path, "rb") as file:
        return file.read(size)


def needed(steps, fed, stored, wanted):
    """Return the positions of the steps that lead from the fed tensors to the wanted ones.

    A step is what it reads and what it writes. If nothing is wanted, all that can run is kept.
    """
    cut = {x for reads, writes in steps for x in writes if reads and x in fed and x not in reads}
    known, possible = set(fed) | set(stored), []
    for position, (reads, writes) in enumerate(steps):
        is_replaced = set(writes) <= cut if reads else not set(writes).isdisjoint(fed)
        if known.issuperset(reads) and not is_replaced:
            known.update(writes)
            possible.append(position)
    if not wanted or not known.issuperset(wanted):
        return possible
    wanted, kept = set(wanted), []
    for position in reversed(possible):
        if not wanted.isdisjoint(steps[position][1]):
            wanted.update(steps[position][0])
            kept.insert(0, position)
    return kept


def flattened(value):
    if isinstance(value, dict):
        value = [value[key] for key in sorted(value)]
    if isinstance(value, (list, tuple)):
        return [x for item in value for x in flattened(item)]
    return [value]


def native(text):
    """Python 2's frameworks take no `unicode`."""
    return text if isinstance(text, str) else text.encode("utf-8")


def read_arrays(path):
    with np.load(path) as stored:
        return {native(name): stored[name] for name in stored.files}


def write_arrays(path, arrays):
    """`numpy.savez` takes names as keywords, so it cannot store one called "file"."""
    with zipfile.ZipFile(path + ".part", "w", allowZip64=True) as archive:
        for name, values in arrays.items():
            if np.asarray(values).dtype.kind in "biuf":
                data = io.BytesIO()
                np.save(data, np.asarray(values))
                archive.writestr(name + ".npy", data.getvalue())
    if os.path.exists(path):
        os.remove(path)
    os.rename(path + ".part", path)


def all_runners(base=Runner):
    return [x for own in base.__subclasses__() for x in [own] + all_runners(own)]


def started(options):
    """Return the first runner that suits the model, and whose framework is there."""
    order = [own.__name__ for own in all_runners() if own.formats]
    runners = [globals()[name](options) for name in sorted(order, key=line_of)]
    if options.format:
        runners = [x for x in runners if options.format in x.formats]
    else:
        formats = next((x.formats for x in runners if x.recognises()), None)
        runners = [x for x in runners if x.formats == formats]
    if not runners:
        raise Refusal("no framework is known to run %s" % options.model)
    reasons = []
    for runner in runners:
        try:
            return runner, "%s %s" % (runner.title, runner.start())
        except Exception as error:  # a broken installation raises anything
            reasons.append("%s (%s)" % (runner.title, str(error) or type(error).__name__))
    raise Refusal("no framework for this model can be imported: " + ", ".join(reasons))


def line_of(name):
    """Old Pythons do not list subclasses in the order of their definition."""
    return start_of(__file__, 1 << 24).find(("class %s(" % name).encode())


def completed(runner, given, shapes):
    """Add seeded values for the inputs that have none."""
    random, feeds, declared = np.random.RandomState(0), dict(given), runner.inputs()
    batch = next((len(x) for x in given.values() if x.ndim), OPEN_BATCH)
    types = {name: dtype for name, _, dtype in declared}
    for name, shape in list(shapes.items()) + [(name, shape) for name, shape, _ in declared]:
        if name not in feeds:
            sizes = [n or (OPEN_SIZE if axis else batch) for axis, n in enumerate(shape)]
            feeds[name] = runner.draw(name, sizes, types.get(name, "float32"), random)
    return feeds


def record(runner, title, feeds, path):
    results = runner.run(feeds)
    about = {"framework": title.strip()}
    if runner.is_ordered:
        about.update(inputs=[x[0] for x in runner.inputs()], outputs=list(runner.outputs))
    # It has passed over any feed that is none of its own inputs.
    arrays = {name: feeds[name] for name in about.get("inputs", feeds)}
    arrays.update(results)
    arrays[ABOUT] = np.frombuffer(json.dumps(about).encode("ascii"), "uint8")
    write_arrays(path, arrays)
    print("wrote %s: %d tensors, from %s" % (path, len(arrays) - 1, title))


def serve(job):
    """Do what `--against` asks for."""
    runner, title = started(parse([native(word) for word in job["arguments"]]))
    if job.get("save"):
        runner.save(native(job["save"]))
        open(job["save"] + "-done", "w").close()
    for source, target in job.get("runs", ()):
        feeds = read_arrays(source)
        if runner.is_ordered:
            own = dict(zip(map(native, job["inputs"]), [x[0] for x in runner.inputs()]))
            feeds = {own.get(name, name): x for name, x in feeds.items()}
        record(runner, title, completed(runner, feeds, {}), native(target))


def named(parse_value):
    def pair(text):
        name, value = text.split("=", 1)
        return name, parse_value(value)

    return pair


def parse(words):
    parser = argparse.ArgumentParser(description=__doc__.split("\n")[0])
    parser.add_argument("model", metavar="MODEL", help="a model's file, or FILE.py:FUNCTION")
    parser.add_argument("weights", metavar="WEIGHTS", nargs="?")
    parser.add_argument("-o", dest="target", metavar="FILE.npz", default="expected.npz")

    def listed(flag, form, about, kind=str):
        parser.add_argument(flag, metavar=form, help=about, type=kind, action="append", default=[])

    shape = named(lambda text: [int(n) for n in text.split(",") if n])
    listed("--input", "NAME=1,3,224,224", "the shape of an input's random values", shape)
    listed("--sample", "NAME=FILE.npy", "an input's values, as the model takes them", named(str))
    listed("--output", "NAME", "stop at this tensor, where the framework can")
    listed("--python-path", "DIR", "a folder with the model's own code")
    parser.add_argument("--format", metavar="NAME", help="where the content cannot tell")
    for runner in all_runners():
        if "add_arguments" in vars(runner):
            runner.add_arguments(parser)
    options = parser.parse_args(words)
    sys.path[:0] = [os.path.abspath(folder) for folder in options.python_path]
    return options


def record_by_hand(options):
    for path in filter(None, [options.model, options.weights]):
        if not (os.path.exists(path) or os.path.exists(path.rpartition(":")[0])):
            raise Refusal("%s does not exist" % path)
    if not options.target.endswith(".npz") or options.target == options.weights:
        raise Refusal("-o must name an .npz file, and not the weights")
    runner, title = started(options)
    samples = {name: np.load(path) for name, path in options.sample}
    feeds = completed(runner, samples, dict(options.input))
    if not feeds:
        raise Refusal("%s does not tell the inputs: give --input NAME=1,3,224,224" % title)
    record(runner, title, feeds, options.target)


def main(words):
    os.environ.setdefault("NVIDIA_TF32_OVERRIDE", "0")  # TF32 keeps only 10 bits of a float
    if os.name == "posix":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a framework's failed check aborts
    try:
        if words[:1] == ["--job"]:
            with open(os.path.join(os.path.dirname(__file__), words[1])) as file:
                serve(json.load(file))
        else:
            record_by_hand(parse(words))
    except Refusal as error:
        sys.exit("error: %s" % error)
    except Exception:
        sys.stdout.flush()
        traceback.print_exc()
        sys.exit(1)
