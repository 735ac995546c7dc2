"""Layers written for Python 2. The expected values follow from its rules, by hand."""

import json
import sys
import textwrap

import pytest

from dragon_onnx import ModelError, convert
from tests.support.models import layer, write_net
from tests.support.operators import f32, run_onnx

SOURCE = """\
{head}
import caffe
import numpy as np

class Layer(caffe.Layer):
    def reshape(self, bottom, top):
        top[0].reshape(*bottom[0].shape)

    def forward(self, bottom, top):
        x, n = bottom[0].data, bottom[0].shape[1]
{body}
        top[0].data[...] = x * y
"""
OWN = layer("y", "Python", "data", settings='python_param { module: "mine" layer: "Layer" }')


def written(folder, body, head=""):
    (folder / "mine.py").write_text(SOURCE.format(head=head, body=textwrap.indent(body, " " * 8)))
    return write_net(folder, (1, 5), OWN)[0]


def factor(folder, body, head="", **options):
    model = convert(written(folder, body, head), python_path=folder, **options).model
    return run_onnx(model, f32([[1] * 5]))[0][0, 0]


SETTLED = {
    "print": ("print 'n is', n\ny = n / 2", 2),
    "xrange": ("y = sum(xrange(3)) * (n / 2)", 6),
    "dict methods": ("d = {1: 7}\ny = d.has_key(1) * d.values()[0] / 2", 3),
    "lists": ("y = (range(2) + map(abs, [-5]))[2] / 2", 2),
    "in place": ("print n\ny = 7\ny /= 2", 3),
    "arrays": ("print n\ny = (np.array([7]) / 2 + np.divide(5, 2))[0]", 5),
    "floats": ("print n\ny = n / 2.", 2.5),
    "round": ("print n\ny = round(2.5)", 3),
    "a float index fails in 3": ("y = [1, 2, 3][n / 2]", 3),
    "an f-string": ("f'{n}'\ny = n / 2", 2.5),
    "no difference": ("y = int(n / 2) + 6 / 2", 5),
    "order does not matter": ("y = 0\nfor k, v in {'a': 1, 'b': 2}.iteritems(): y += v", 3),
    "print to a file": ("import sys\nprint >>sys.stderr, n\ny = n / 2", 2),
    "print with a format": ("if n < 0: print ('%d') % n\ny = n / 2", 2),
    "floor and ceil": ("print n\nfrom math import ceil\ny = ceil(6.5) / 2 + np.floor(n) / 2", 6),
    "eval": ("print n\ny = eval('n / 2') + eval(' 010 / k', {'k': 3, '__builtins__': {}})", 4),
    "eval as a value": ("print n\ny = map(eval, ['n / 2', compile('1/2', '', 'eval')])[0]", 2),
    "narrow bounds": ("y = (np.uint8([150]).clip(np.int64(0), np.int64(200)) * 2)[0]", 44),
    "round to digits": ("print n\ny = round(0.125, 2) * 100 + round(1.005, 2)", 14),
    "divide by name": ("print n\nfrom numpy import divide as d\ny = d([7], 2)[0]", 3),
    "a comprehension's variable": ("print n\ny = 9\n[y for y in range(3)]", 2),
    "None is least": ("print n\ny = 1 + (None < -n)", 2),
    "narrow scalars": ("y = np.uint8(200) + 100 + (np.uint8([200]) * np.int64(2))[0]", 444),
    "a target is computed once": ("a, k = [1, 2], [0, 1]\na[k.pop()] += 5\ny = a[1]", 7),
    "a float as text": (
        "print n\ny = len(str(n / 3.) + '%s' % (0.1 + 0.2) + '{}'.format(n / 7.) + repr(1 / 3.))",
        48,
    ),
    "reloading sys": ("import sys\nreload(sys).setdefaultencoding('utf8')\ny = n / 2", 2),
    "old modules": ("import cPickle\ny = cPickle.loads(cPickle.dumps(n)) / 2", 2),
}


@pytest.mark.parametrize("name", SETTLED)
def test_the_source_shows_its_version(name, tmp_path):
    body, expected = SETTLED[name]
    assert factor(tmp_path, body) == expected


def test_division_from_the_future(tmp_path):
    for body in ("y = n / 2", "print n\ny = n / 2"):
        assert factor(tmp_path, body, "from __future__ import division") == 2.5


@pytest.mark.parametrize(
    ("body", "old", "new", "options"),
    [
        ("y = n / 2", 2, 2.5, {}),
        ("y = round(n * 0.5)", 3, 2, {}),
        ("y = eval('n / 2')", 2, 2.5, {}),
        ("y = 9\n[y for y in range(3)]", 2, 9, {}),
        ("import math\na = np.array([math.ceil(n)])\na[0] = 0.5\ny = a[0]", 0.5, 0, {}),
        ("y = (n + 1) / 2", 3, 3, {"dynamic_axes": {"data": [1]}}),
    ],
)
def test_source_that_is_valid_in_both_needs_a_flag(body, old, new, options, tmp_path):
    with pytest.raises(ModelError, match="--python2 or --python3"):
        factor(tmp_path, body, **options)
    assert factor(tmp_path, body, python2=True, **options) == old
    assert factor(tmp_path, body, python3=True, **options) == new


@pytest.mark.parametrize(
    "use",
    ["d.values()[0]", "d.values()[1]", "d[list(d)[0]]", "max(*d)", "d[min(d, key=len)]"],
)
def test_a_result_that_depends_on_a_dicts_order_is_refused(use, tmp_path):
    body = f"print n\nd = {{'a': 1, 'b': 2, 'c': 3}}\nmax = lambda *keys: d[keys[0]]\ny = {use}"
    with pytest.raises(ModelError, match="order of a dict"):
        factor(tmp_path, body)


@pytest.mark.parametrize("body", ["y = list({3: 0, 1: 0})[0]", "y = 3\nexec('y = 1')"])
def test_what_only_python3_settles_needs_its_flag(body, tmp_path):
    with pytest.raises(ModelError, match="--python2 or --python3"):
        factor(tmp_path, body)
    with pytest.raises(ModelError, match="Python 2"):
        factor(tmp_path, body, python2=True)
    assert factor(tmp_path, body, python3=True) == 3


@pytest.mark.parametrize(
    ("body", "old", "release"),
    [
        ("y = np.arange(4).reshape(2, 2)[[[1], [0]]].sum()", 2, "1.23"),
        ("y = np.linspace(-2, 1, 5, dtype=int)[1]", -1, "1.20"),
    ],
)
def test_what_numpy_changed_under_python3_is_refused(body, old, release, tmp_path):
    for options in ({}, {"python3": True}):
        with pytest.raises(ModelError, match=release):
            factor(tmp_path, body, **options)
    assert factor(tmp_path, body, python2=True) == old


def test_tabs_and_a_packages_own_modules(tmp_path):
    (package := tmp_path / "tools").mkdir()
    (package / "__init__.py").write_text("import sizes\nfrom sizes import half")
    (package / "sizes.py").write_text(
        "def half(n):\n\tif n:\n\t        return n / 2\n        return 0"
    )
    assert factor(tmp_path, "y = tools.half(n)", "import tools") == 2


@pytest.mark.parametrize("head", ["try: import cPickle\nexcept ImportError: pass", "import tools"])
def test_without_the_extra_python2_is_not_ruled_out(head, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "fissix", None)
    (package := tmp_path / "tools").mkdir()
    (package / "__init__.py").write_text("import sizes")
    (package / "sizes.py").write_text("print 'loaded'")
    with pytest.raises(ModelError, match="pip install fissix"):
        factor(tmp_path, "y = n / 2", head)


def test_an_error_of_python2_code_names_its_line(tmp_path):
    with pytest.raises(ModelError, match=r"KeyError.*line 12"):
        factor(tmp_path, "print n\ny = {}['gain']")


def test_printing_leaves_the_json_whole(tmp_path, command):
    net = written(tmp_path, "print 'hello'\ny = 1")
    outcome = command(
        "convert", net, "-o", tmp_path / "m.onnx", "--python-path", tmp_path, "--json"
    )
    assert json.loads(outcome.out)["nodes"] == 1


def test_telling_long_from_int_is_refused(tmp_path):
    assert factor(tmp_path, "print n\ny = 1 + isinstance(n, (int, long))") == 2
    with pytest.raises(ModelError, match=r"\(int, long\)"):
        factor(tmp_path, "print n\ny = 1 + isinstance(n, long)")


def test_bytes_are_strings(tmp_path):
    (tmp_path / "mode").write_text("sum")
    read = f"open({str(tmp_path / 'mode')!r}, 'rb').read()"
    assert factor(tmp_path, f"print n\ny = 1 + ({read} in ('max', 'sum'))") == 2
    with pytest.raises(ModelError, match="--python2 or --python3"):
        factor(tmp_path, "y = 1 + (u'sum'.encode('utf8') == 'sum')")


@pytest.mark.parametrize(
    ("method", "use", "missing"),
    [
        ("__cmp__", "Own() == Own()", "__eq__"),
        ("__eq__", "Own() != Own()", "__ne__"),
        ("__getslice__", "Own()[1:] == 0", "__getitem__"),
    ],
)
def test_a_method_that_python3_treats_otherwise_is_refused_if_used(method, use, missing, tmp_path):
    head = f"class Own(list):\n    def {method}(*_): return 0"
    assert factor(tmp_path, "print n\ny = 2 + len(Own())", head) == 2
    with pytest.raises(ModelError, match=f"Define {missing}"):
        factor(tmp_path, f"print n\ny = 1 + ({use})", head)
    with pytest.raises(ModelError, match=f"has a class with {method}"):
        factor(tmp_path, f"y = 1 + ({use})", head)
