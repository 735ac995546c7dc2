"""How a cfg and its weights are read, which fork they show, and what is refused."""

import json

import numpy as np
import onnx
import pytest

from dragon_onnx import ModelError, UsageError, convert, convert_all, inspect_model
from dragon_onnx.frontends.darknet.forks import ALEXEYAB, FORKS
from dragon_onnx.frontends.darknet.table import darknet_layer
from tests.frontends.darknet.nets import HEADER, LAYERS, NET, case, edited, results, write
from tests.generators.darknet_nets import FOR_ALEXEYAB, REFUSED_KEYS

A, P, OPENCV = (fork.name for fork in FORKS)

AS_SAVED = {
    "CRLF": (rb"\n", b"\r\n"),
    "CRLF twice": (rb"\n", b"\r\r\n"),
    "CR": (rb"\n", b"\r"),
    "BOM": (rb"\A", b"\xef\xbb\xbf"),
    "indented": (rb"(?m)^", b" \t"),
    "spaced": (rb"([=,])", rb" \1 "),
    "comments in another encoding": (rb"(?m)^\[", b"# \xb2\xe2\xca\xd4 [net] a=b\n; more\n["),
    "comments after headers": (rb"\]", b"] # the next"),
    "comments after numbers": (rb"(?m)(\d)$", rb"\1 # changed"),
    "a long preamble": (rb"\A", b"# licence\n" * 1000),
    "a DOS end mark": (rb"\Z", b"\n\x1a"),
}


@pytest.mark.parametrize("change", AS_SAVED.values(), ids=list(AS_SAVED))
def test_a_cfg_as_users_save_it_reads_as_a_clean_one(change, tmp_path):
    graphs = [
        convert(*x, verify=False).model.graph
        for x in (case("yolo"), edited("yolo", tmp_path, change))
    ]
    assert graphs[0] == graphs[1]


REFUSALS = {
    "[rnn]": r"\[rnn\] is not supported",
    "[maxpol]": "Did you mean 'maxpool'",
    "[maxpool": "line 5.*no section's header",
    "[maxpool] \xa0size=2": r"line 6.*\\xa0",
    "[maxpool] size=\xa02": "would read it as 0",
    "[maxpool] stride=0": "stride is 0",
    "[maxpool] size=99999999999": "too large",
    "[upsample] scale=nan": "no plain number",
    "[upsample] stride=-3": "does not divide",
    "[route]": "lacks the key 'layers'",
    "[empty] [route] layers=1": "does not come before it",
    "[empty] [route] layers=-1,": "stray comma",
    "[empty] [route] layers=-1#a,3": "stray comma",
    "[empty] [upsample] [route] layers=0,1": "unequal sizes.*\n.*32 divides",
    "[activation] activation=leaky#x": "comment follows its activation",
    "[activation] activation=laeky": "Did you mean 'leaky'",
    "[activation] activation=mish": "only zeros",
    "[cost] [avgpool]": r"reads the result of the \[cost\]",
    "[sam] from=0": "does not come before it",
    "[softmax] tree=none.tree": "cannot be found",
    "[reorg3d] [l2norm]": r"\[l2norm\] is a section of pjreddie",
    "[convolutional] size=3 dilation=2": "dilation only with",
    "[convolutional] size=1 padding=1": "scrambles",
    "[convolutional] size=1 stride=2 [l2norm]": "scrambles",
    "[convolutional] filters=2 groups=2 flipped=1 [l2norm]": "beyond its weights",
    "[convolutional] groups=3": "form no 3 groups",
}


@pytest.mark.parametrize(("sections", "words"), REFUSALS.items())
def test_refusals(sections, words, tmp_path):
    with pytest.raises(ModelError, match=words):
        convert(write(tmp_path, NET + sections)[0])


@pytest.mark.parametrize("entry", REFUSED_KEYS)
def test_a_key_that_is_not_followed_is_refused_by_name(entry, tmp_path):
    kind, _, key = entry.rpartition(".")
    fork, kind = next(
        (x, own) for x in FORKS for own in x.sections if x.reads(own, key) and kind in ("", own)
    )
    with pytest.raises(ModelError, match=f"key '{key}' is not supported"):
        convert(write(tmp_path, f"{NET}[{kind}] {key}=1")[0], fork=fork.name)


def test_the_part_before_an_unknown_section_converts(tmp_path):
    words = NET + "[convolutional] activation=linear [shuffle] [route] layers=0 [convolutional]"
    files = write(tmp_path, words, [10, 1, 2, 3, 4, 0, 0, 0])
    [y] = results(files, np.ones((1, 4, 8, 8)), tmp_path, outputs=["conv_0"])
    assert (y == 20).all()
    with pytest.raises(ModelError, match="shuffle"):  # its weights may lie anywhere
        convert(*files, outputs=["conv_3"])


def test_weights_for_other_classes_are_named_as_such(tmp_path):
    files = edited("yolo", tmp_path, (rb"classes=3", b"classes=1"), (rb"filters=24", b"filters=18"))
    with pytest.raises(ModelError, match="would fit classes=3"):
        convert(*files)


@pytest.mark.parametrize(
    ("floats", "header", "words"),
    [
        (5, HEADER, "end with section 0"),
        (6, HEADER, "cut short"),
        (9, HEADER, "holds 9 weights, but .* needs 7"),
        (7, bytes(20), "header of 20 bytes"),
        (7, HEADER + b"\0", "no header"),
    ],
)
def test_weights_of_another_length_are_refused(floats, header, words, tmp_path):
    with pytest.raises(ModelError, match=words):
        convert(*write(tmp_path, NET + "[conv] [conv]", np.ones(floats), header))


def test_files_in_the_wrong_places_are_told_apart():
    cfg, weights = case("yolo")
    with pytest.raises(ModelError, match="holds weights, but no model"):
        convert(weights)
    with pytest.raises(ModelError, match=r"Name the \.weights file"):
        convert(cfg)
    with pytest.raises(UsageError, match="must be a file"):
        convert(cfg, {"conv_0": np.ones(3)})
    with pytest.raises(UsageError, match="pjreddie/darknet"):
        convert(cfg, weights, fork="BVLC/caffe")


@pytest.mark.parametrize(
    ("sections", "fork"),
    [
        ("[empty]", A),
        ("[dropout] [shortcut] from=0 alpha=1 beta=1.0", A),
        ("[dropout] [shortcut] from=0 beta=2", P),
        ("[dropout] [maxpool] stride=2 [shortcut] from=0", P),
        ("[logistic]", P),
    ],
)
def test_the_file_shows_its_fork(sections, fork, tmp_path):
    assert convert(*write(tmp_path, NET + sections)).reading == {"fork": fork}


@pytest.mark.parametrize(
    "sections",
    [
        "[reorg] stride=2 [region] classes=11",
        "[dropout] [shortcut] from=0 alpha=2 [route] layers=-1 groups=2",
    ],
)
def test_it_asks_if_the_darknets_differ_and_the_file_cannot_tell(sections, tmp_path):
    files, x = write(tmp_path, NET + sections), np.full((1, 4, 8, 8), 0.25)
    with pytest.raises(ModelError, match=f"--fork {A} or --fork {P}") as raised:
        convert(*files)
    assert raised.value.problems[0].code == "ambiguous"
    assert not np.array_equal(*(results(files, x, tmp_path, fork=fork)[0] for fork in (A, P)))


def test_a_key_that_the_fork_passes_over_gets_a_warning(tmp_path):
    files = write(tmp_path, NET + "[maxpool] strides=2 stopbackward=1 stride_x=2")
    assert convert(*files).warnings[0].endswith(": 'strides in [maxpool]'")
    assert "stride_x" in convert(*files, fork=OPENCV).warnings[0]
    assert not convert(*files, ignore_fields=["strides"]).warnings


def test_a_dynamic_export_fails_where_darknet_would_shear_the_map(tmp_path):
    files, dynamic = write(tmp_path, NET + "[upsample] stride=-2"), {"data": [2, 3]}
    [y] = results(files, np.ones((1, 4, 6, 10)), tmp_path, dynamic_axes=dynamic)
    np.testing.assert_array_equal(y, np.full((1, 4, 3, 5), 4))
    with pytest.raises(Exception, match="a map that 2 divides"):
        results(files, np.ones((1, 4, 6, 11)), tmp_path, dynamic_axes=dynamic)


def test_a_cfg_alone_can_be_inspected():
    found = inspect_model(case("yolo")[0])
    assert (found.format, list(found.outputs)) == ("darknet", ["yolo_4", "yolo_9"])


def test_names_go_into_the_metadata(tmp_path):
    names = tmp_path / "obj.names"
    names.write_bytes("\ufeffcat\r\ntraffic light \r\nbär\r\n\r\n".encode())
    convert(*case("yolo"), tmp_path / "out.onnx", names=names)
    stored = {x.key: x.value for x in onnx.load(tmp_path / "out.onnx").metadata_props}
    assert json.loads(stored["dragon_onnx.labels"]) == ["cat", "traffic light", "bär"]
    with pytest.raises(ModelError, match="has 3 names, but the net has 4 classes"):
        convert(*case("region"), names=names)


def test_a_folder_is_paired_by_length_and_gives_one_model_for_each_run(tmp_path):
    (backup := tmp_path / "in" / "backup").mkdir(parents=True)
    (tmp_path / "in" / "setup.cfg").write_text("[metadata]\nname = x\n")
    layout = {
        "yolo": ["a_1000", "a_2000", "a_best", "a_last", "a_final"],
        "region": ["b_900", "b_1000"],
        "route": ["c_320", "c_416"],
    }
    for name, stems in layout.items():
        cfg, weights = case(name)
        (tmp_path / "in" / f"{name}.cfg").write_bytes(cfg.read_bytes())
        for stem in stems:
            (backup / f"{stem}.weights").write_bytes(weights.read_bytes())
    models = convert_all(tmp_path / "in", tmp_path / "out", jobs=1).models
    pairs = {(x.model.stem, x.weights.stem) for x in models}
    taken = {"yolo": ["a_best", "a_final"], "region": ["b_1000"], "route": ["c_320", "c_416"]}
    assert pairs == {(name, stem) for name, stems in taken.items() for stem in stems}
    assert len(list((tmp_path / "out").rglob("*.onnx"))) == 5


def test_every_section_has_a_handler():
    assert {kind for fork in FORKS for kind in fork.sections} == {"net", *darknet_layer}


def test_all_that_only_alexeyab_reads_is_drawn():
    drawn = {x for seed in range(2000) for x in FOR_ALEXEYAB.draw(seed)["compares"]}
    assert FOR_ALEXEYAB.entries() - drawn == set()
    recorded = "".join(x.read_text("utf-8") for x in LAYERS.glob("*/*.cfg"))
    assert [x for x in ALEXEYAB.activations.split() if f"={x}\n" not in recorded] == []
