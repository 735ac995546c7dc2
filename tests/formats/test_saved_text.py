"""Text files as editors and Windows save them."""

import shutil

import pytest

from dragon_onnx import ModelError, convert
from tests.support.models import CASES, DEPLOY, WEIGHTS

MODELS = {
    "prototxt": (DEPLOY, WEIGHTS, {}),
    "text graph": (
        CASES / "dragon2019" / "activations" / "graph.metatxt",
        None,
        {"inputs": {"x": (2, 9)}},
    ),
}
HARMLESS = {
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "CR": lambda text: text.replace("\n", "\r").encode(),
    "byte order mark": lambda text: text.encode("utf-8-sig"),
    "tabs and trailing spaces": lambda text: (
        text.replace("  ", "\t").replace("\n", "  \n").encode()
    ),
    "no last newline": lambda text: text.rstrip().encode(),
    "leading blank lines": lambda text: f"\n\n{text}".encode(),
    "Latin-1 comment": lambda text: f"# größe\n{text}".encode("cp1252"),
    "control bytes in a comment": lambda text: f"# \x01\x00\n{text}".encode(),
    "comment at the end": lambda text: f"{text}# done".encode(),
}
REFUSED = {
    "UTF-16": (lambda text: text.encode("utf-16"), "UTF-16"),
    "UTF-16 without a mark": (lambda text: text.encode("utf-16-le"), "UTF-16"),
    "curly quotes": (lambda text: text.replace('"', "“").encode(), r"line \d.*U\+201C"),
    "no-break spaces": (lambda text: text.replace(": ", ":\xa0").encode(), r"line \d.*U\+00A0"),
}


def saved_as(save, model, tmp_path):
    folder = tmp_path / "mes modèles (2)"
    folder.mkdir()
    (folder / model.name).write_bytes(save(model.read_text("utf-8")))
    return folder / model.name


@pytest.mark.parametrize("save", HARMLESS.values(), ids=list(HARMLESS))
@pytest.mark.parametrize(("model", "weights", "options"), MODELS.values(), ids=list(MODELS))
def test_the_result_is_the_clean_files(model, weights, options, save, tmp_path):
    path = saved_as(save, model, tmp_path)
    convert(model, weights, tmp_path / "clean.onnx", **options)
    convert(
        path,
        weights and shutil.copy(weights, path.parent),
        path.with_name("résultat.onnx"),
        **options,
    )
    assert path.with_name("résultat.onnx").read_bytes() == (tmp_path / "clean.onnx").read_bytes()


@pytest.mark.parametrize(("save", "cause"), REFUSED.values(), ids=list(REFUSED))
@pytest.mark.parametrize(("model", "weights", "options"), MODELS.values(), ids=list(MODELS))
def test_the_message_names_the_cause(model, weights, options, save, cause, tmp_path):
    with pytest.raises(ModelError, match=cause):
        convert(saved_as(save, model, tmp_path), weights, **options)
