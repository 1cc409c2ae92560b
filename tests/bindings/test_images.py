"""Calibration on image files, beside what Pillow makes of them."""

import numpy as np
import pytest
from example import IMAGES, MODEL
from PIL import Image, ImageOps

import litesmith

GRAPH = """
node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } }
       attr { key: "shape" value { shape { DIMS } } } }
node { name: "y" op: "Tanh" input: "x" attr { key: "T" value { type: DT_FLOAT } } }
"""


def fed(path, shape, normalize):
    """What an input of this shape gets. A lone sample ends its file, but for a checksum."""
    graph = GRAPH.replace("DIMS", " ".join(f"dim {{ size: {size} }}" for size in shape))
    content = litesmith.calibrate(graph.encode(), path, normalize=normalize).content
    return np.frombuffer(content[-8 - 4 * np.prod(shape) : -8], np.float32).reshape(shape)


@pytest.mark.parametrize("ending", ["png", "JPG", "bmp", "webp"])
def test_a_photograph_is_turned_resized_and_normalized(tmp_path, ending):
    rows, columns = np.mgrid[:60, :90]
    pixels = np.dstack([rows * 4, columns * 2, 127 + 100 * np.sin(columns / 3)]).astype(np.uint8)
    exif = Image.Exif()
    exif[0x0112] = 6  # The camera was held upright.
    Image.fromarray(pixels).save(path := tmp_path / f"photo.{ending}", exif=exif, subsampling=0)
    upright = ImageOps.exif_transpose(Image.open(path)).resize((10, 20), Image.BILINEAR)

    mean, deviation = np.array([100, 110, 120]), np.array([50, 60, 70])
    found = fed(tmp_path, (1, 20, 10, 3), (mean, deviation))
    np.testing.assert_allclose(found[0] * deviation + mean, upright, atol=2.01)
    first = fed(tmp_path, (1, 3, 20, 10), (mean, deviation))
    np.testing.assert_array_equal(first, found.transpose(0, 3, 1, 2))
    np.testing.assert_allclose(fed(path, (1, 20, 10), (0, 1))[0], upright.convert("L"), atol=2)


def test_a_folder_of_classes_calibrates_as_its_arrays_do(tmp_path):
    for number, image in enumerate(IMAGES[:6, ..., 0].astype(np.uint8)):
        (folder := tmp_path / f"class {number % 2}").mkdir(exist_ok=True)
        Image.fromarray(image).save(folder / f"{number}.png")
    (tmp_path / "._0.png").write_bytes(b"what macOS leaves")
    (tmp_path / "labels.txt").write_text("shirt")
    found = litesmith.calibrate(MODEL, tmp_path, normalize=(0, 1))
    assert found == litesmith.calibrate(MODEL, IMAGES[:6])
    assert "labels.txt" in found.notices[0]

    with pytest.raises(litesmith.OptionsError, match="--normalize 0,255"):
        litesmith.calibrate(MODEL, tmp_path)
    (tmp_path / "cut.png").write_bytes((folder / "5.png").read_bytes()[:80])
    with pytest.raises(litesmith.ArraysError, match="cut.png"):
        litesmith.calibrate(MODEL, tmp_path, normalize=(0, 1))
