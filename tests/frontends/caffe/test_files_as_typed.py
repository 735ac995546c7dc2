"""Prototxts as people type them, and weights as they pack them. Expected values are by formula."""

import shutil

import numpy as np
import pytest

from dragon_onnx import ModelError, UsageError, convert, inspect_model
from tests.support.caffe_nets import export, layer, refused
from tests.support.models import caffemodel_bytes
from tests.support.operators import assert_same, f32, run_onnx

X = f32([[-1, 2]])
ENDS = 'name: "y" bottom: "x" top: "y"'
RELU = layer("ReLU", "data", "y")


def written(folder, text, blobs=None):
    (folder / "net.prototxt").write_text(text)
    (folder / "net.caffemodel").write_bytes(caffemodel_bytes(blobs or {"other": [X]}))
    return folder / "net.prototxt", folder / "net.caffemodel"


SLOPED = "relu_param { negative_slope: 0.5 }"
DOUBLED = "scale_param { filler { value: 2 } }"
TYPES = {  # id: (keyword, type, fields, result)
    "quoted-old": ("layers", '"RELU"', SLOPED, [-0.5, 2]),
    "quoted-current": ("layers", '"ReLU"', SLOPED, [-0.5, 2]),
    "bare-current": ("layers", "ReLU", SLOPED, [-0.5, 2]),
    "bare-old-in-layer": ("layer", "RELU", SLOPED, [-0.5, 2]),
    "bare-current-in-layer": ("layer", "ReLU", SLOPED, [-0.5, 2]),
    "newer-than-the-old-format": ("layers", "SCALE", DOUBLED, [-2, 4]),
    "old-fields": ("layers", '"Scale"', f'{DOUBLED} param: "w" blobs_lr: 0', [-2, 4]),
}


@pytest.mark.parametrize(("keyword", "kind", "body", "want"), TYPES.values(), ids=list(TYPES))
def test_either_keyword_takes_either_form_of_type(keyword, kind, body, want, tmp_path):
    model = export(tmp_path, f"{keyword} {{ type: {kind} {ENDS} {body} }}", X.shape).model
    assert_same(run_onnx(model, X)[0], f32([want]))


def test_an_old_name_for_a_shared_blob_counts_beside_a_current_type(tmp_path):
    text = f'layers {{ type: "Scale" {ENDS} param: "w" }}' + layer(
        "Scale", "y", "z", 'param { name: "w" }'
    )
    model = export(tmp_path, text, X.shape, {"y": [f32([2, 3])]}).model
    assert_same(run_onnx(model, X)[0], f32([[-4, 18]]))


def test_a_type_in_other_letters_is_suggested(tmp_path):
    assert "'ReLU'" in refused(tmp_path, layer("Relu", "x", "y")).next_step


def test_a_bottom_without_quotes_does_not_make_a_data_layer(tmp_path):
    problem = refused(
        tmp_path, 'layer { type: "ReLU" bottom: x top: "y" }' + layer("ELU", "y", "z")
    )
    assert "quoted string" in problem.message
    assert problem.line == 2


PLACEHOLDERS = ["${H}", "${H:-8}", "$H", "$H$", "$(H)", "{H}", "{}", "{{ cfg.h }}", "<H>", "%d"]
PLACEHOLDERS += ["%(h)s", "%H%", "@H@", "?", "HEIGHT", "__H__"]
TEMPLATES = {
    "input_dim": 'input: "data" input_dim: 1 input_dim: SIZE',
    "input_shape": 'input: "data" input_shape { dim: 1 dim: SIZE }',
    "Input": 'layer { type: "Input" top: "data" input_param { shape { dim: 1 dim: SIZE } } }',
    "Data": 'layer { type: "Data" top: "data" transform_param { crop_size: SIZE } }',
}
TEMPLATES["input_dim"] += " input_dim: 1 input_dim: 1"


@pytest.mark.parametrize(
    ("template", "word"),
    [
        *((TEMPLATES["Input"], word) for word in PLACEHOLDERS),
        *((text, "${N}") for text in TEMPLATES.values()),
        ('input: "data" input_shape { dim: [1, SIZE] }', "$N"),
    ],
)
def test_input_replaces_a_placeholder(template, word, tmp_path):
    path, _ = written(tmp_path, template.replace("SIZE", word) + "\n" + RELU)
    model = convert(path, inputs={"data": X.shape}, verify=False).model
    assert_same(run_onnx(model, X)[0], f32([[0, 2]]))
    with pytest.raises(ModelError, match="--input data="):
        convert(path)


def test_any_other_placeholder_matters_only_in_the_exported_part(tmp_path):
    text = layer("ReLU", "x", "y", "param { lr_mult: $RATE }")
    text += layer("InnerProduct", "y", "z", "inner_product_param { num_output: ${LABELS} }")
    problem = refused(tmp_path, text, X.shape)
    assert (problem.layer, problem.next_step) == ("z", "Fill in the template's placeholders.")
    model = export(tmp_path, text, X.shape, outputs=["y"]).model
    assert_same(run_onnx(model, X)[0], f32([[0, 2]]))


FILTER = layer("Convolution", "data", "y", "convolution_param { num_output: 1 kernel_size: 1 }")
PRODUCT = layer("InnerProduct", "data", "y", "inner_product_param { num_output: 1 }")
CROP = "transform_param { crop_size: 4 }"
RESIZED = "{ new_height: 5 new_width: 6 }"
SSD_RESIZE = "transform_param { resize_param { resize_mode: %s height: 5 width: 6 } }"
SHAPES = {  # id: (the data layer's type, its fields, what reads it, the input's shape)
    "crop": ("Data", CROP, FILTER, (1, 2, 4, 4)),
    "resized": ("ImageData", f"image_data_param {RESIZED}", FILTER, (1, 2, 5, 6)),
    "both": ("ImageData", f"image_data_param {RESIZED} {CROP}", FILTER, (1, 2, 4, 4)),
    "colours": ("ImageData", f"image_data_param {RESIZED}", RELU, (1, 3, 5, 6)),
    "after-a-layer": ("Data", CROP, layer("Power", "data", "data") + FILTER, (1, 2, 4, 4)),
    "product": ("Data", CROP, PRODUCT, (1, 2, 4, 4)),
    "forks-layer": ("DenseImageData", f"dense_image_data_param {RESIZED}", FILTER, (1, 2, 5, 6)),
    "ssd": ("AnnotatedData", SSD_RESIZE % "WARP", FILTER, (1, 2, 5, 6)),
    "ssd-any-size": ("AnnotatedData", SSD_RESIZE % "FIT_SMALL_SIZE", FILTER, None),
    "no-size": ("Data", "", FILTER, None),
    "no-channels": ("Data", CROP, RELU, None),
    "open-crop": ("ImageData", f"image_data_param {RESIZED} {CROP}".replace("4", "$N"), RELU, None),
}


@pytest.mark.parametrize(("kind", "body", "reader", "shape"), SHAPES.values(), ids=list(SHAPES))
def test_a_data_layer_and_the_first_filter_give_the_shape(kind, body, reader, shape, tmp_path):
    filters = np.ones((1, 32) if reader is PRODUCT else (1, 2, 1, 1), "f4")
    blobs = None if reader is RELU else {"y": [filters, f32([0])]}
    files = written(tmp_path, layer(kind, "", "data", body) + reader, blobs)
    if shape is None:
        with pytest.raises(ModelError, match="--input data="):
            convert(*files)
    else:
        assert inspect_model(*files).inputs["data"].shape == shape


def test_a_folder_stands_for_its_one_file_of_weights(tmp_path):
    text = 'input: "x" input_shape { dim: [1, 2] }' + layer("Bias", "x", "y")
    model, weights = written(tmp_path, text, {"y": [f32([1, 2])]})
    assert_same(run_onnx(convert(model, tmp_path).model, X)[0], f32([[0, 4]]))
    shutil.copy(weights, tmp_path / "second.caffemodel")
    with pytest.raises(ModelError, match="just one file"):
        convert(model, tmp_path)


@pytest.mark.parametrize(("form", "name"), [("zip", "zip"), ("tar", "tar"), ("gztar", "gzip")])
def test_an_archive_of_the_pair_is_called_one(form, name, tmp_path):
    (tmp_path / "pair").mkdir()
    model, _ = written(tmp_path / "pair", TEMPLATES["Input"] + RELU)
    archive = shutil.make_archive(tmp_path / "model", form, tmp_path / "pair")
    for files in ([archive], [model, archive]):
        with pytest.raises(ModelError, match=f"(?s){name}.*Unpack"):
            convert(*files)


def test_what_a_last_layer_saves_to_a_file_is_the_output(tmp_path):
    text = layer("ReLU", "x", "y") + 'layers { type: MAT_WRITE bottom: "y" }'
    assert_same(run_onnx(export(tmp_path, text, X.shape).model, X)[0], f32([[0, 2]]))


def test_a_layers_name_as_an_output_is_answered_with_its_tops(tmp_path):
    text = 'layer { name: "cut" type: "Slice" bottom: "x" top: "a" top: "b" }'
    with pytest.raises(UsageError, match="'cut' is a layer, with the tops 'a', 'b'"):
        export(tmp_path, text, X.shape, outputs=["cut"])


def test_refused_last_layers_come_with_the_flags_that_cut_them_off(tmp_path):
    text = layer("ReLU", "x", "cover") + layer("TanH", "x", "boxes") + layer("Odd", "boxes", "odd")
    text += layer("Python", "cover odd", "y", 'python_param { module: "m" layer: "Cluster" }')
    with pytest.raises(ModelError) as error:
        export(tmp_path, text, X.shape)
    assert [problem.layer for problem in error.value.problems] == ["odd", "y"]
    for problem in error.value.problems:
        assert problem.next_step.endswith("--output boxes --output cover")
