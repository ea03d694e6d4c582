import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

import daskcluster as dc

PIXELS = np.zeros((20, 30, 3), np.uint8)
PIXELS[:, 10:], PIXELS[12:, 20:] = (200, 30, 30), (30, 30, 200)


@pytest.mark.parametrize(
    ("mode", "ending"), [("RGB", "png"), ("RGBA", "png"), ("P", "gif"), ("CMYK", "tif")]
)
def test_colours_are_labelled_on_the_pixel_grid(tmp_path, mode, ending):
    path = tmp_path / f"flag.{ending}"
    Image.fromarray(PIXELS).convert(mode, palette=Image.Palette.ADAPTIVE).save(path)
    model = dc.KMeans(3, random_state=0).fit(path)
    assert_array_equal(model.cluster_centers_[model.labels_], PIXELS)
    assert list(model.centers) == ["red", "green", "blue"]


def test_a_picture_is_read_as_a_viewer_shows_it(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6  # turn it clockwise
    Image.fromarray(PIXELS).save(tmp_path / "turned.png", exif=exif)
    assert_array_equal(
        dc.open_samples(tmp_path / "turned.png").data, np.rot90(PIXELS, -1).reshape(-1, 3)
    )
    opacity = np.where(np.arange(30) < 5, 0, 255).astype("u1") * np.ones((20, 1), "u1")
    Image.fromarray(np.dstack([PIXELS, opacity])).save(tmp_path / "clear.png")
    assert_array_equal(
        dc.KMeans(3, nan="omit").fit(tmp_path / "clear.png").labels_ < 0, opacity == 0
    )


@pytest.mark.parametrize("depth", [8, 16])
def test_bright_points_follow_the_papers_rule(tmp_path, depth):
    grey = np.zeros((40, 90), f"u{depth // 8}")
    grey[3, [5, 6, 7, 8, 9]] = np.array([127, 128, 143, 144, 255]) << depth - 8
    Image.fromarray(grey).save(tmp_path / "sky.png")
    points = dc.open_samples(tmp_path / "sky.png", picture="points")
    assert_array_equal(points.data, [[6, 3], [7, 3], [8, 3], [9, 3]])
    assert_array_equal(points.weights, [1, 1, 2, 8])
    for source in (points, dc.convert(points, tmp_path / "sky.zarr")):
        assert dc.select_k(source, [2], view=0.4).view_distance == 16  # 0.4 of the frame's height
    assert dc.KMeans(2).fit(points).predict(tmp_path / "sky.png").shape == (4,)


def test_a_dark_picture_has_no_points(tmp_path):
    Image.new("L", (4, 4), 100).save(tmp_path / "dark.png")
    with pytest.raises(dc.InputError, match="No pixel"):
        dc.open_samples(tmp_path / "dark.png", picture="points")
