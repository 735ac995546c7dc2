"""Pictures and folders as samples."""

import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx import numpy_helper
from PIL import Image

from dragon_onnx import ModelError, UsageError, convert, extract_onnx, verify_onnx
from tests.support.models import CASES, layer, write_net

pytestmark = pytest.mark.windows

ORANGE = (250, 120, 10)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "pictures").mkdir()
    return tmp_path / "pictures"


def net(folder, shape=(1, 3, 2, 4)):
    return write_net(folder, shape, layer("out", "ReLU", "data"))[0]


def fed(model, sample, name="data", **options):
    """Return the first input that the export is verified on."""
    saved = sample.parent / ".saved"
    convert(model, samples={name: sample}, save_sample=saved, **options)
    return numpy_helper.to_array(onnx.load_tensor(saved / "test_data_set_0" / "input_0.pb"))


def plain(path, colour=ORANGE, mode="RGB"):
    Image.new(mode, (9, 7), colour).save(path)
    return path


@pytest.mark.parametrize("suffix", ["png", "JPG", "bmp", "gif", "tif", "webp", "ppm"])
def test_common_formats_arrive_resized_and_as_bgr(tmp_path, suffix):
    x = fed(net(tmp_path), plain(tmp_path / f"a.{suffix}"))
    assert x.shape == (1, 3, 2, 4)
    assert_allclose(x[0, :, 1, 2], ORANGE[::-1], atol=3)


@pytest.mark.parametrize(
    ("mode", "colour", "channels", "expected"),
    [
        ("L", 77, 3, [77, 77, 77]),
        ("LA", (77, 0), 3, [77, 77, 77]),
        ("1", 1, 1, [255]),
        ("I;16", 77 * 257, 3, [77, 77, 77]),
        ("RGBA", (*ORANGE, 0), 3, [10, 120, 250]),
        ("RGBA", (*ORANGE, 5), 4, [10, 120, 250, 5]),
        ("RGB", ORANGE, 1, [146]),  # 0.299 R + 0.587 G + 0.114 B
    ],
)
def test_grey_and_alpha(tmp_path, mode, colour, channels, expected):
    x = fed(net(tmp_path, (1, channels, 2, 4)), plain(tmp_path / "a.png", colour, mode))
    assert x[0, :, 0, 0].tolist() == expected


@pytest.mark.parametrize(("mode", "name"), [("P", "a.png"), ("CMYK", "a.jpg"), ("CMYK", "a.tif")])
def test_other_ways_to_store_colours(tmp_path, mode, name):
    stored = Image.new("RGB", (90, 70), ORANGE).convert(mode, palette=Image.Palette.ADAPTIVE)
    stored.save(tmp_path / name)
    assert_allclose(fed(net(tmp_path), tmp_path / name)[0, :, 1, 2], ORANGE[::-1], atol=3)


@pytest.mark.parametrize("name", ["a.png", "a.jpg"])
def test_damaged_exif_data_does_not_hide_a_picture(tmp_path, name):
    Image.new("RGB", (9, 7), ORANGE).save(tmp_path / name, exif=b"Exif\0\0garbage")
    assert_allclose(fed(net(tmp_path), tmp_path / name)[0, :, 1, 2], ORANGE[::-1], atol=3)


@pytest.mark.parametrize("mode", ["F", "I"])
def test_a_picture_without_a_known_white_is_refused(tmp_path, mode):
    with pytest.raises(ModelError, match="which value is white"):
        fed(net(tmp_path), plain(tmp_path / "a.tif", 1, mode))


def test_a_huge_picture_is_refused_by_its_header(tmp_path):
    (tmp_path / "a.pgm").write_bytes(b"P5 20000 20000 255\n")
    with pytest.raises(ModelError, match="more pixels"):
        fed(net(tmp_path), tmp_path / "a.pgm")


def test_a_picture_is_turned_upright(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6  # shown after a quarter turn clockwise
    Image.fromarray(np.uint8([[1, 2, 3], [4, 5, 6]])).save(tmp_path / "a.png", exif=exif)
    x = fed(net(tmp_path, (1, 1, 3, 2)), tmp_path / "a.png")
    assert x[0, 0].tolist() == [[4, 1], [5, 2], [6, 3]]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, ORANGE[::-1]),
        ({"swap_rb": True}, ORANGE),
        ({"swap_rb": True, "sample_order": "bgr"}, ORANGE[::-1]),
    ],
)
def test_the_channel_order_of_an_nhwc_uint8_input(tmp_path, options, expected):
    options = options | {"channels_last": True, "dtypes": {"data": "uint8"}}
    x = fed(net(tmp_path), plain(tmp_path / "a.png"), **options)
    assert (x.dtype, x.tolist()) == (np.uint8, np.tile(expected, (1, 2, 4, 1)).tolist())


def test_keras_gets_rgb_at_a_usual_size_if_it_declares_none(tmp_path):
    pytest.importorskip("h5py")
    model = CASES / "keras" / "keras3_unet_any_size" / "model.keras"
    [name] = convert(model, verify=False).inputs
    info = convert(model, samples={name: plain(tmp_path / "a.png")}, verify=False).samples[name]
    assert (info.channels, info.height, info.width) == ("RGB", 256, 256)


def test_a_photo_is_shrunk_without_smoothing(tmp_path):
    """Shrunk by 33, each pixel of the input lies on the centre of one in the photo."""
    noise = np.random.default_rng(0).integers(0, 256, (66, 132, 3), np.uint8)
    Image.fromarray(noise).save(tmp_path / "a.jpg")
    expected = np.asarray(Image.open(tmp_path / "a.jpg"))[16::33, 16::33, ::-1]
    assert_array_equal(fed(net(tmp_path), tmp_path / "a.jpg")[0], expected.transpose(2, 0, 1))


@pytest.mark.parametrize(("size", "mode"), [((600, 333), "RGB"), ((100, 384), "L")])
def test_keras_gets_the_pixels_of_load_img(tmp_path, size, mode):
    keras = pytest.importorskip("keras")
    model = CASES / "keras" / "keras3_unet_any_size" / "model.keras"
    [name] = convert(model, verify=False).inputs
    noise = np.random.default_rng(0).integers(0, 256, (*size, 3), np.uint8)
    Image.fromarray(noise).convert(mode).save(tmp_path / "a.jpg")
    expected = keras.utils.load_img(tmp_path / "a.jpg", target_size=(256, 256))
    assert_array_equal(fed(model, tmp_path / "a.jpg", name, verify=False)[0], expected)


def test_a_fixed_batch_is_kept_and_filled(tmp_path, folder):
    plain(folder / "a.png", 1, "L")
    np.save(folder / "b.npy", np.full((1, 2, 4), 2))
    assert fed(net(tmp_path, (3, 1, 2, 4)), folder)[:, 0, 0, 0].tolist() == [1, 2, 1]


def test_stray_files_do_no_harm(tmp_path, folder, command):
    whole = plain(folder / "a.jpg").read_bytes()
    np.save(folder / "b.npy", np.ones((2, 4, 3)))
    np.save(folder / "labels.npy", np.arange(5))
    for name, data in {"cut.jpg": whole[:-20], "._a.jpg": b"\0\5", "Thumbs.db": b"x"}.items():
        (folder / name).write_bytes(data)
    (folder / "empty.png").touch()
    (folder / "old.png").mkdir()
    for _ in range(2):  # the second run finds the output there
        outcome = command(
            "convert", net(tmp_path), "-o", folder / "m.onnx", "--sample", f"data={folder}"
        )
        assert outcome.status == 0
    assert "'cut.jpg', 'empty.png', 'labels.npy'" in outcome.err
    assert (
        "1 picture as BGR pixels from 0 to 255, resized to 4 wide and 2 high; 1 array"
        in outcome.out
    )
    assert "a.jpg" not in outcome.out


def test_a_folder_of_folders(tmp_path, folder):
    for label in ("cats", "dogs"):
        (folder / label).mkdir()
        plain(folder / label / "1.png")
    assert convert(net(tmp_path), samples={"data": folder}).samples["data"].pictures == 2


def test_raw_pixels_are_pointed_out_unless_the_graph_preprocesses(tmp_path):
    samples = {"data": plain(tmp_path / "a.png")}
    assert "raw pixels" in convert(net(tmp_path), samples=samples).warnings[0]
    assert convert(net(tmp_path), samples=samples, scale=1 / 255).warnings == []


def test_arrays_of_several_sizes_suit_dynamic_axes(tmp_path, folder):
    for side in (3, 20):
        np.save(folder / f"{side}.npy", np.ones((3, side, side)))
    result = convert(net(tmp_path), samples={"data": folder}, dynamic_axes={"data": [2, 3]})
    assert {(1, 3, 3, 3), (1, 3, 20, 20)} <= {x["data"] for x in result.verification.input_shapes}


@pytest.mark.parametrize("channels_last", [False, True])
def test_a_lone_frame_needs_no_batch_axis_and_no_turning(tmp_path, channels_last):
    frame = np.arange(24, dtype=np.uint8).reshape(2, 4, 3)
    np.save(tmp_path / "frame.npy", frame)
    x = fed(net(tmp_path), tmp_path / "frame.npy", mean=[1], channels_last=channels_last)
    assert_array_equal(x[0], frame if channels_last else frame.transpose(2, 0, 1))


@pytest.mark.parametrize("value", [0.5, -1, 256, np.nan])
def test_values_that_a_uint8_input_cannot_hold_are_refused(tmp_path, folder, value):
    np.save(folder / "a.npy", np.full((1, 3, 2, 4), value))
    for sample in (folder, folder / "a.npy"):
        with pytest.raises(UsageError, match=f"holds {value}, but the input 'data' is uint8"):
            fed(net(tmp_path), sample, dtypes={"data": "uint8"})


def test_verify_runs_every_sample(tmp_path, folder):
    """The file differs from the model only for values above 200."""
    for number in range(20):
        plain(folder / f"{number:02}.png", 100, "L")
    model = convert(net(tmp_path)).model
    model.graph.node[0].CopyFrom(onnx.helper.make_node("Min", ["data", "most"], ["out"]))
    model.graph.initializer.append(numpy_helper.from_array(np.float32(200), "most"))
    onnx.save(model, tmp_path / "m.onnx")
    options = {"onnx": tmp_path / "m.onnx", "samples": {"data": folder}}
    assert verify_onnx(net(tmp_path), **options).passed
    plain(folder / "18.png", 250, "L")
    assert verify_onnx(net(tmp_path), **options).first_difference == "out"


def test_a_picture_is_never_overwritten(tmp_path, folder):
    pytest.importorskip("matplotlib")
    picture, path = (
        plain(folder / "a.png"),
        convert(net(tmp_path), None, tmp_path / "m.onnx").output,
    )
    with pytest.raises(UsageError, match="one of the inputs"):
        verify_onnx(net(tmp_path), onnx=path, samples={"data": folder}, plot=picture)


def test_extract_takes_a_picture(tmp_path):
    path = convert(net(tmp_path), None, tmp_path / "m.onnx").output
    samples = {"data": plain(tmp_path / "a.png")}
    assert extract_onnx(path, tmp_path / "n.onnx", outputs=["out"], samples=samples).max_error == 0


def test_refusals(tmp_path, folder):
    picture = plain(tmp_path / "a.png")
    (tmp_path / "notes.txt").write_text("no picture")
    with pytest.raises(UsageError, match="holds no picture"):
        convert(net(tmp_path), samples={"data": folder})
    with pytest.raises(ModelError, match="not a picture"):
        convert(net(tmp_path), samples={"data": tmp_path / "notes.txt"})
    with pytest.raises(ModelError, match="cannot read"):
        convert(net(tmp_path), samples={"data": tmp_path / "absent"})
    with pytest.raises(UsageError, match="Did you mean 'data'"):
        convert(net(tmp_path), samples={"date": picture})
    for shape in ((1, 5, 2, 2), (1, 10)):
        with pytest.raises(UsageError, match="takes no picture"):
            convert(net(tmp_path, shape), samples={"data": picture})
