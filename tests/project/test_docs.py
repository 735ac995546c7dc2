"""Run the `sh` and `python` blocks of every page, and follow its links."""

import re
import shlex
import shutil
import subprocess
import sys
from importlib.util import find_spec
from itertools import pairwise

import numpy as np
import pytest

import dragon_onnx
from dragon_onnx.pipeline.options import all_flags
from dragon_onnx.tracing import ufuncs
from dragon_onnx.tracing.functions import RULES
from tests.conformance import recorded
from tests.opencv.nets import write_darknets
from tests.support import detector
from tests.support.models import CASES, EXAMPLES, ROOT, WEIGHTS, conv, layer, uniform, write_net

pytestmark = pytest.mark.slow

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/**/*.md"))]
TUTORIAL = ROOT / "docs" / "start" / "tutorial.md"
# What a page's Python needs.
LIBRARIES = {"detectors.md": "cv2", "from-opencv.md": "cv2", "keras.md": "keras"}


def text_of(name):
    (page,) = ROOT.glob(f"docs/*/{name}")
    return page.read_text("utf-8")


def blocks_of(page, languages=("sh", "python")):
    found = re.findall(r"^```(\w+)\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)
    return [(language, code) for language, code in found if language in languages]


def published_models(folder):
    """Small nets of our own stand in for other people's, under those files' names."""
    layers = {
        "googlenet/bvlc_googlenet": [
            conv("c", "data", 4, 3, "stride: 8"),
            layer("p", "Pooling", "c", None, "pooling_param { pool: AVE global_pooling: true }"),
            layer("flat", "Flatten", "p"),
            layer("prob", "Softmax", "flat"),
        ],
        "fcn/fcn8s-heavy-pascal": [
            conv("c", "data", 4, 3, "pad: 5"),
            layer("score", "Crop", "c data", None, "crop_param { offset: 4 }"),
        ],
    }
    for name, net in layers.items():
        target = folder / f"{name}.caffemodel"
        target.parent.mkdir()
        weights = {"c": [uniform(4, 3, 3, 3) / 100, uniform(4)]}
        files = write_net(target.parent, (10, 3, 224, 224), *net, weights=weights)
        files[0].rename(target.with_name("deploy.prototxt"))
        files[1].rename(target)
    write_darknets(folder)
    (face := folder / "face").mkdir()
    model, weights = recorded.model_files(CASES / "caffe-forks" / "ssd-whole", face)
    weights.rename(face / "res10_300x300_ssd_iter_140000.caffemodel")
    shape = "dim: 2 dim: 3 dim: 19 dim: 27", "dim: 1 dim: 3 dim: 300 dim: 300"
    (face / "deploy.prototxt").write_text(model.read_text("utf-8").replace(*shape), "utf-8")


def training_run(folder):
    shutil.copytree(
        EXAMPLES / "shapes", folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("data")
    )
    (folder / "data").mkdir()
    for iteration in (200, 400, 600):
        shutil.copy(WEIGHTS, folder / "data" / f"shapes_iter_{iteration}.caffemodel")
        (folder / "data" / f"shapes_iter_{iteration}.solverstate").touch()


def keras_file(folder):
    shutil.copy(CASES / "keras" / "keras3_unet_any_size" / "model.keras", folder)


def detector_and_pictures(folder):
    detector.write_detector(folder)
    detector.write_pictures(folder / "pictures")


def yolo_files(folder):
    for suffix in ("cfg", "weights"):
        source = CASES / "darknet-layers" / "yolo_scale_x_y" / f"model.{suffix}"
        shutil.copy(source, folder / f"yolov4.{suffix}")
    (folder / "coco.names").write_text("cat\ndog\nbird\n")


def detectors(folder):
    published_models(folder)
    yolo_files(folder)


SETTINGS = {
    "camera.md": detector_and_pictures,
    "darknet.md": yolo_files,
    "detectors.md": detectors,
    "from-opencv.md": published_models,
    "training.md": training_run,
    "keras.md": keras_file,
}


@pytest.mark.parametrize(
    "page", [x for x in PAGES if blocks_of(x) and x != TUTORIAL], ids=lambda page: page.name
)
def test_the_commands_and_code_run(page, tmp_path, monkeypatch, command):
    shutil.copytree(EXAMPLES, tmp_path / "examples")
    SETTINGS.get(page.name, lambda _: None)(tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("KERAS_BACKEND", "jax")
    monkeypatch.setenv("DRAGON_ONNX_CACHE", str(tmp_path / "cache"))
    library = LIBRARIES.get(page.name)
    is_absent = library is not None and find_spec(library) is None
    namespace = {"image": np.random.default_rng(0).integers(0, 256, (50, 70, 3), np.uint8)}
    for language, code in blocks_of(page, ["sh"] if is_absent else ["sh", "python"]):
        if language == "python":
            exec(compile(code, page.name, "exec"), namespace)
            continue
        for line in code.replace("\\\n", "").splitlines():
            program, *words = shlex.split(line, comments=True)
            if program == "python":
                subprocess.run([sys.executable, *words], check=True)
            else:
                outcome = command(*words)
                assert (program, outcome.status) == ("dragon-onnx", 0), outcome.err
    if is_absent:
        pytest.skip(f"the commands ran, but the Python needs {library}: see CONTRIBUTING.md")


@pytest.mark.parametrize("page", [PAGES[0], TUTORIAL], ids=lambda page: page.name)
def test_the_first_pages_show_what_is_printed(page, tmp_path, monkeypatch, command, capsys):
    shutil.copytree(EXAMPLES, tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    blocks, namespace = blocks_of(page, ["sh", "python", "text"]), {}
    assert "text" in dict(blocks)
    for (language, code), (following, shown) in pairwise([*blocks, ("", "")]):
        if language == "text":
            continue
        if language == "python":
            exec(compile(code, page.name, "exec"), namespace)
            printed = capsys.readouterr().out
        else:
            program, *words = shlex.split(code.replace("\\\n", ""))
            outcome = command(*words)
            status = 3 if shown.startswith("error:") else 0
            assert (program, outcome.status) == ("dragon-onnx", status), outcome.err
            printed = (outcome.out + outcome.err).replace("\\", "/")
        if following == "text":
            assert re.sub(r"\d\.\de-\d+", "", printed) == re.sub(r"\d\.\de-\d+", "", shown)


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        text = (page.parent / path if path else page).read_text("utf-8", "replace")  # or a picture
        headings = re.findall(r"^#+ (.*)", text.lower(), re.M)
        assert not anchor or anchor in [
            re.sub(r"[^\w -]", "", x).replace(" ", "-") for x in headings
        ]


def test_every_flag_and_public_name_is_documented():
    for keyword, flag in all_flags().items():
        assert re.search(
            rf"`{flag.name}[ `].*<br>In Python: `{keyword}[=`]", text_of("commands.md")
        )
    for name in dragon_onnx.__all__:
        assert re.search(rf"(?m)^##.* `{name}`$", text_of("api.md"))


def test_the_functions_listed_as_traceable_have_rules():
    rows = re.findall(
        r"^\| (?!Operators|Methods|Indexing)\w[\w ]* \| (`.*) \|$",
        re.sub(r"(?s)\n## Python 2\n.*?(?=\n## |\Z)", "", text_of("python-layer-rules.md")),
        re.M,
    )
    names = [name for row in rows for name in re.findall(r"`([\w.]+)`", row)]
    assert len(names) > 80
    for name in names:
        function = np.linalg.norm if name == "linalg.norm" else getattr(np, name)
        is_ufunc = isinstance(function, np.ufunc)
        assert ufuncs.rule_for(function, "__call__", [1.0]) if is_ufunc else function in RULES
