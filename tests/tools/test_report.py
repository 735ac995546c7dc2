"""The HTML report: what it says, that names stay text, and how a real browser shows it."""

import html
import json
import os
import re
import shlex
import shutil
import subprocess
from html.parser import HTMLParser
from pathlib import Path

import pytest

import dragon_onnx
from dragon_onnx.tools.report.causes import causes_of
from dragon_onnx.tools.report.entries import ReportEntry
from dragon_onnx.tools.report.page import without_folders
from tests.support.folders import dense, model, net, put, python_net, weights
from tests.support.models import EXAMPLES, WEIGHTS, layer

pytestmark = pytest.mark.slow
HOSTILE = "</pre><script>alert(1)</script><img src=x onerror=alert(2)>'&{{7*7}}"
NAMES = (os.environ.get("DRAGON_ONNX_BROWSER"), "chromium", "chromium-browser", "google-chrome")
BROWSER = next(filter(None, (shutil.which(name) for name in NAMES if name)), None)
needs_browser = pytest.mark.skipif(
    BROWSER is None, reason="it needs Chromium, on the PATH or named by DRAGON_ONNX_BROWSER"
)

# The report allows no script, so this page measures it from outside, at a phone's width.
PHONE = """<iframe src="report.html" width="360" height="700"></iframe><pre id="seen"></pre><script>
onload = () => {
  const page = frames[0].document;
  page.querySelectorAll("details").forEach(x => x.open = true);
  seen.textContent = JSON.stringify({
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    totals: [...page.querySelectorAll(".totals li")].map(x => x.textContent),
    plots: [...page.querySelectorAll("polyline")].map(x => x.getBoundingClientRect().width),
    requests: frames[0].performance.getEntriesByType("resource").length,
    foreign: page.querySelectorAll("script, img").length,
    text: page.body.innerText,
  });
};
</script>"""


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.source, self.text, self.tags, self.addresses = path.read_text("utf-8"), "", set(), []
        self.feed(self.source)
        self.text = " ".join(self.text.split())
        blocks = re.findall(r"<pre.*?>(.*?)</pre>", self.source, re.S)
        self.blocks = [html.unescape(re.sub("<.*?>", "", block)) for block in blocks]

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.addresses += [x for name, x in attributes if name in ("href", "src")]

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    root, out = tmp_path_factory.mktemp("models"), tmp_path_factory.mktemp("exports")
    then = dense("top", 2, "fc") + layer("n" * 90, "ReLU", "top") + layer("r", "ReLU", "n" * 90)
    then += f'layer {{ name: "{HOSTILE}" type: "TanH" bottom: "r" top: "{HOSTILE}" }}'
    net(root / "a&b" / "good.prototxt", then=then)
    weights(root / "a&b" / "good.caffemodel", top=[[[1, 2], [3, 4]]])
    for name in ("one", "two"):
        model(root / name / "net")
        unknown = f'layer {{ name: "x" type: "{HOSTILE}" bottom: "fc" top: "x" }}'
        net(root / name / "net.prototxt", then=unknown)
    python_net(root / "own code", "gate", "pass")
    dragon_onnx.convert_all(root, out, opset_version=13)
    return out


def test_totals_come_first_and_refusals_stand_by_cause(out):
    text = Page(out / "report.html").text
    parts = [
        "4 models 1 converted 3 refused",
        "unsupported-layer · 2 models",
        "code-not-allowed · 1 model",
        "a&b/good.caffemodel",
        "opset 13",
        "10 parameters",
        "in onnxruntime: largest error",
        "Error along the net",
        "5 layers",
    ]
    assert re.search(".*".join(map(re.escape, parts)), text)


def test_names_stay_text_and_nothing_is_fetched(out):
    page = Page(out / "report.html")
    assert HOSTILE in page.text
    assert page.tags.isdisjoint({"script", "img", "link", "iframe"})
    assert {address[0] for address in page.addresses} == {"#"}
    assert not re.search(r"url\(|@import|https?:", page.source)


def test_the_code_runs_the_export(out, monkeypatch):
    monkeypatch.chdir(out)
    exec(Page(out / "report.html").blocks[-1], names := {})
    assert [x.tolist() for x in names["outputs"]] == [[[0, 0]]]


@pytest.mark.skipif(os.name != "posix", reason="it splits the command as sh does")
def test_the_command_mends_the_refusal(out, tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    [line] = [x for x in Page(out / "report.html").blocks if "--python-path" in x]
    outcome = command(*shlex.split(line)[1:])
    assert (outcome.status, "opset 13" in outcome.out) == (0, True)


@pytest.mark.windows
def test_a_files_name_stays_one_word_of_the_command():
    problems = dragon_onnx.ModelError("no").problems
    [cause] = causes_of([ReportEntry("a", Path("a&b.prototxt"), None, {}, problems=problems)])
    assert re.fullmatch(
        r"""dragon-onnx convert (['"])a&b.prototxt\1 -o a.onnx""", cause.cases[0].commands[0]
    )


def browse(folder, *words):
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-sync"
    flags += " --disable-background-networking --disable-component-update"
    flags += " --no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    words = [BROWSER, *flags.split(), f"--user-data-dir={folder}", *words]
    return subprocess.run(words, capture_output=True, check=True, timeout=300).stdout.decode()


@needs_browser
def test_a_real_browser_shows_it_on_a_phone(out, tmp_path):
    frame = put(out / "phone.html", PHONE).as_uri()
    dom = browse(tmp_path, "--allow-file-access-from-files", "--dump-dom", frame)
    seen = json.loads(html.unescape(re.search(r'<pre id="seen">(.*?)</pre>', dom, re.S)[1]))
    assert (seen["overflow"], seen["requests"], seen["foreign"]) == (0, 0, 0)
    assert seen["totals"][:3] == ["4 models", "1 converted", "3 refused"]
    assert [width > 150 for width in seen["plots"]] == [True]
    assert HOSTILE in seen["text"]


@pytest.fixture
def files(tmp_path):
    return (
        shutil.copy(EXAMPLES / "shapes" / "deploy.prototxt", tmp_path / "net.prototxt"),
        shutil.copy(WEIGHTS, tmp_path / "net.caffemodel"),
    )


@pytest.mark.windows
def test_convert_and_verify_report_on_one_model(files, tmp_path, command):
    export, report = tmp_path / "net.onnx", tmp_path / "net.html"
    words = "--scale", 2, "--dynamic", "data=0:batch", "--report", report
    assert command("convert", *files, "-o", export, *words).status == 0
    page = Page(report)
    assert "batch × 3" in page.text
    assert "Built inscale 2" in page.text
    assert "polyline" in page.tags
    exec(page.blocks[-1], {})
    assert command("verify", *files, "--onnx", export, *words).status == 0
    assert "net agrees" in Page(report).text
    assert command("verify", *files, "--onnx", export, "--scale", 3, *words[2:]).status == 4
    page = Page(report)
    assert "the first layer to differ is" in page.text
    assert 'class="differs"' in page.source


def test_a_refusal_is_reported_too(files, tmp_path, command):
    words = "convert", files[0], "-o", tmp_path / "net.onnx", "--report", tmp_path / "net.html"
    assert command(*words).status == 3
    assert "No weights were found" in Page(tmp_path / "net.html").text


@pytest.mark.parametrize(
    ("name", "status"), [("net.prototxt", 2), ("net.onnx", 2), ("notes", 2), ("absent/a.html", 1)]
)
def test_a_wrong_report_is_refused_before_any_work(files, tmp_path, command, name, status):
    put(tmp_path / "notes", "precious")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    outcome = command("convert", *files, "-o", tmp_path / "net.onnx", "--report", tmp_path / name)
    assert outcome.status == status
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.windows
@pytest.mark.parametrize("subcommand", ["convert", "convert-all"])
@pytest.mark.parametrize(
    ("statement", "said"),
    [
        ("1 / 0", "at own code/gate_layer.py, line 7"),
        ("open(__file__ + '.txt')", "'own code/gate_layer.py.txt'"),
        ("import sys; sys.path.append(os.path.abspath('../lib')); import far", "at far.py, line 1"),
    ],
)
def test_no_folder_is_shown_that_was_not_typed(
    tmp_path, monkeypatch, command, subcommand, statement, said
):
    work = tmp_path / "my work"
    python_net(work / "own code", "gate", statement)
    put(tmp_path / "lib" / "far.py", "1 / 0")
    monkeypatch.chdir(work)
    words = ["own code", "-o", "."]
    if subcommand == "convert":
        words = ["own code/gate.prototxt", "-o", "gate.onnx", "--report", "report.html"]
    assert command(subcommand, *words, "--python-path", "own code").status == 3
    page = Page(work / "report.html")
    assert said in page.text
    assert tmp_path.name not in page.source


@pytest.mark.parametrize("text", ["layer '/conv1/Conv'", "1/255 and / or a/b", "x //y/z /", "a:/b"])
def test_what_is_no_path_stays(text):
    assert without_folders(text, None) == text
