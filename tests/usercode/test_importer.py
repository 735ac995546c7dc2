"""A model names a module, but only the user says where it may come from."""

import sys
from types import ModuleType

import pytest

from dragon_onnx import ModelError, convert
from tests.support.folders import put, python_net


def naming(folder, module, name="Odd"):
    net = python_net(folder, "own", "pass")
    return put(net, net.read_text().replace("own_layer", module).replace("Odd", name))


@pytest.mark.parametrize(
    "module", ["elsewhere", "elsewhere.inner", "caffe", "os", "", ".own_layer"]
)
@pytest.mark.parametrize("has_namesake", [False, True])
def test_a_module_outside_the_named_folders_is_not_run(tmp_path, monkeypatch, module, has_namesake):
    put(tmp_path / "lib" / "elsewhere" / "__init__.py", f"open({str(tmp_path / 'ran')!r}, 'w')")
    monkeypatch.syspath_prepend(tmp_path / "lib")
    net = naming(tmp_path / "model", module, "getcwd")
    if has_namesake:
        (net.parent / "elsewhere").mkdir()
    for folders in ([net.parent], []):
        with pytest.raises(ModelError, match="not in a folder that was named"):
            convert(net, python_path=folders)
    assert not (tmp_path / "ran").exists()


def test_an_installed_layer_converts_once_its_folder_is_named(tmp_path, monkeypatch):
    site = tmp_path / "site-packages"
    net = python_net(site, "own", "import neighbour")
    put(site / "neighbour.py", "")
    monkeypatch.syspath_prepend(site)
    assert convert(net, python_path=site).verification
    assert sys.modules.pop("neighbour")  # like NumPy, it was imported as usual
    assert "own_layer" not in sys.modules


def test_a_relative_folder_follows_the_current_one(tmp_path, monkeypatch):
    net = python_net(tmp_path / "a", "own", "pass")
    monkeypatch.chdir(net.parent)
    convert(net, python_path=".")
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ModelError, match="not in a folder that was named"):
        convert(net, python_path=".")


@pytest.mark.parametrize(
    ("script", "name", "is_made"),
    [
        ("model", "Odd", True),
        (None, "Odd", True),
        ("other", "Odd", False),
        ("model", "main", False),
    ],
)
def test_the_running_script(tmp_path, monkeypatch, script, name, is_made):
    main = ModuleType("__main__")
    exec("def main(*_): raise KeyError('called')\nclass Odd: __init__ = main", vars(main))
    if script:
        main.__file__ = str(tmp_path / script / "train.py")
    monkeypatch.setitem(sys.modules, "__main__", main)
    net = naming(tmp_path / "model", "__main__", name)
    with pytest.raises(ModelError, match="called" if is_made else "not in a folder that was named"):
        convert(net, python_path=net.parent)
