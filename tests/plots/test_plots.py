"""Plots, the report, colour compression, and the commands for them."""

import dask.array as da
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers import command, make_blobs, overlapping, run_cli, squares
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from sklearn import metrics as reference
from sklearn.cluster import KMeans
from sklearn.preprocessing import scale

import daskcluster as dc
from daskcluster.plots.style import cluster_colors


@pytest.fixture(autouse=True)
def _render_and_close():
    yield
    for number in plt.get_fignums():
        plt.figure(number).canvas.draw()
    plt.close("all")


@pytest.mark.parametrize("n_features", [1, 2, 9])
def test_rows_paths_and_boundaries(n_features):
    rows = overlapping(500, n_features, 4)
    model = dc.KMeans(4, init="random", random_state=0).fit(rows)
    points, centers = dc.plots.clusters(model, rows).collections
    assert len(np.unique(points.get_facecolors(), axis=0)) == len(centers.get_offsets()) == 4
    paths = dc.plots.center_paths(model, rows).lines
    assert [len(path.get_xdata()) for path in paths] == [model.n_iter_ + 1] * 4
    assert_allclose([path.get_xydata()[-1] for path in paths], centers.get_offsets(), atol=1e-9)

    shading = dc.plots.boundaries(model, rows).images[0]
    if n_features == 2:
        assert_allclose(centers.get_offsets(), model.cluster_centers_)
        left, _, bottom, _ = shading.get_extent()
        corner = model.predict([[left, bottom]])[0]
        assert_allclose(shading.get_array()[0, 0, :3], cluster_colors(4)[corner, :3])


def test_a_hundred_million_rows_are_not_all_read():
    reads = []

    def make(block_id):
        reads.append(block_id)
        return make_blobs(100_000, seed=block_id[0])[0]

    rows = da.map_blocks(make, chunks=((100_000,) * 1000, (4,)), meta=np.empty((0, 0)))
    ax = dc.plots.clusters(dc.KMeans(3).fit(make_blobs()[0]), rows)
    assert len(reads) == 16
    assert "10,000 of 100,000,000 rows" in ax.get_title("left")


def test_scores_and_views(blobs):
    choice = dc.select_k(blobs[0], range(1, 8), random_state=0)
    axes = choice.plot()
    for ax, name in zip(axes[:5], choice.scores, strict=True):
        assert_array_equal(ax.lines[0].get_ydata(), choice.scores[name])
    assert [step[0, 1] for step in axes[5].collections[0].get_segments()] == list(choice.views.k)
    assert not dc.plots.views(dc.select_k(blobs[0], [1])).collections


def test_north_is_up_on_a_label_map():
    labels = xr.DataArray([[0, 0], [1, -1]], {"lat": [10, -10], "lon": [0, 90]})
    ax = dc.plots.label_map(labels)
    assert (ax.get_ylim(), ax.images[0].get_extent()) == ((-20, 20), [-45, 135, 20, -20])
    assert [text.get_text() for text in ax.get_legend().texts] == ["0", "1", "left out"]
    assert (
        dc.plots.label_map(da.zeros((5000, 30), dtype=int)).images[0].get_array().shape[0] <= 1200
    )


def test_quantize_writes_a_palette_image(data_folder, tmp_path):
    done = run_cli(
        "quantize", data_folder / "bird_small.png", "--k", 16, "--out", tmp_path / "small.png"
    )
    assert "16 colours" in done.stdout, done.stderr
    small = Image.open(tmp_path / "small.png")
    pixels = np.asarray(Image.open(data_folder / "bird_small.png").convert("RGB")).reshape(-1, 3)
    assert (small.mode, small.size, len(small.getpalette())) == ("P", (128, 128), 16 * 3)
    costs = squares(pixels, np.reshape(small.getpalette(), (16, 3)))
    assert_array_equal(np.ravel(small), costs.argmin(axis=1))
    assert (
        costs.min(axis=1).sum()
        < 1.01 * KMeans(16, n_init=5, random_state=0).fit(pixels * 1.0).inertia_
    )
    assert (
        dc.plots.before_after(data_folder / "bird_small.png", small)[1].get_title("left")
        == "16 colours"
    )


def test_quantize_keeps_transparency_and_few_colours(tmp_path):
    pixels = np.random.default_rng(0).integers(256, size=(40, 40, 4), dtype=np.uint8)
    pixels[..., 3] = np.where(np.arange(40) < 9, 0, 255)
    dc.quantize(pixels, 4).save(tmp_path / "small.png")
    assert_array_equal(
        Image.open(tmp_path / "small.png").convert("RGBA").getchannel("A"), pixels[..., 3]
    )
    few = pixels[..., :3] // 128 * 200
    assert_array_equal(dc.quantize(few, 16).convert("RGB"), few)
    for arguments, message in [((pixels, 300), "at most 256"), ((pixels / 255,), "give uint8")]:
        with pytest.raises(dc.InputError, match=message):
            dc.quantize(*arguments)


def test_the_score_command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows, kinds = overlapping(300, 2, 3) * [1, 50], np.array(list("uvw") * 100)
    pd.DataFrame({"a": rows[:, 0], "b": rows[:, 1], "kind": kinds}).to_csv("t.csv", index=False)
    choice = dc.select_k("t.csv", [3], columns=["a", "b"], standardize=True)
    choice.save("run.zarr")
    done = run_cli("score", "run.zarr", "t.csv", "--truth-column", "kind")
    printed = {line.split()[0]: float(line.split()[1]) for line in done.stdout.splitlines()}
    labels = np.asarray(choice.labels)
    assert len(printed) == 11, done.stderr
    assert printed["silhouette"] == pytest.approx(
        reference.silhouette_score(scale(rows), labels), 1e-4
    )
    assert printed["rand"] == pytest.approx(reference.rand_score(kinds, labels), 1e-4)


def test_a_browser_shows_the_report_and_names_stay_text(blobs, page, tmp_path):
    names = ["<script>document.title = 1</script>", "<img src=x>", r"$\nonsense$", "a & b"]
    run, table = tmp_path / "<b>run.zarr", tmp_path / "t.parquet"
    pd.DataFrame(blobs[0], columns=names).to_parquet(table)
    choice = dc.select_k(table, range(2, 7))
    choice.save(run)
    done = run_cli("report", run, table)
    assert done.returncode == 0, done.stderr

    fetched = []
    page.on("request", lambda request: fetched.append(request.url))
    page.goto(run.with_suffix(".html").as_uri())
    assert page.title() == page.inner_text("h1") == str(run)
    assert all(text in page.inner_text("body") for text in [*names, *choice.notes, "Why k = 3"])
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 4
    assert (page.locator("script").count(), len(fetched)) == (0, 1)
    assert run_cli("report", run).returncode == 2  # the page exists


def test_the_report_tells_what_was_left_out_and_how_it_was_read(data_folder, page, here):
    table = pd.read_csv(data_folder / "files/penguins.csv")
    table.to_csv("birds.csv", index=False, sep=";", decimal=",")
    reading = "--columns", "bill_length_mm,flipper_length_mm", "--decimal", ",", "--na-values", "?"
    command("kmeans", "birds.csv", "--k", 3, *reading, "--nan", "omit", "--out", "run.zarr")
    command("report", "run.zarr", "birds.csv")
    page.goto((here / "run.html").as_uri())
    text = page.inner_text("body")
    for sentence in dc.load("run.zarr").describe("birds.csv")["summary"]:
        assert sentence in text
    assert "342 rows fall into 3 clusters" in text
    assert "2, which have missing values" in text
    assert "The one that differs most is species=Gentoo" in text
    assert all(part in text for part in ("decimal=','", "na_values=['?']", "bill_depth_mm (not"))


def test_the_heat_map_shows_effect_sizes():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(20_000, 2)) + np.outer(np.arange(20_000) % 2, [10, 0.1])
    model = dc.KMeans(2, init=[[0, 0], [10, 0]]).fit(rows)
    (image,) = dc.plots.centers(model).images
    assert_allclose(image.get_array(), (model.cluster_centers_ - rows.mean(0)) / rows.std(0))
    assert image.get_clim() == (-2, 2)


def test_a_cubes_centres_are_curves_or_maps_on_its_own_axes():
    values = np.random.default_rng(0).normal(size=(9, 4, 5))
    coords = {"depth": np.arange(9) * 10, "lat": np.arange(4.0), "lon": np.arange(5.0) + 100}
    cube = xr.DataArray(values, coords, attrs={"units": "K"})
    model = dc.KMeans(2).fit(dc.open_samples(cube, sample_dims=["lat", "lon"]))
    ax = dc.plots.centers(model)
    assert_allclose(ax.lines[1].get_xydata().T, [cube.depth, model.cluster_centers_[1]])
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("depth", "value (K)")
    axes = dc.plots.centers(dc.KMeans(2).fit(dc.open_samples(cube, sample_dims="depth")))
    assert [(ax.get_xlabel(), ax.get_xlim()) for ax in axes] == [("lon", (99.5, 104.5))] * 3


def test_a_single_level_does_not_keep_centres_from_being_maps():
    values = np.random.default_rng(0).normal(size=(9, 1, 4, 5))
    coords = {"time": range(9), "pressure": [500], "lat": np.arange(4.0), "lon": np.arange(5.0)}
    model = dc.KMeans(2).fit(dc.open_samples(xr.DataArray(values, coords), sample_dims="time"))
    mean, *_ = axes = dc.plots.centers(model)
    assert [(ax.get_ylabel(), ax.get_ylim()) for ax in axes] == [("lat", (-0.5, 3.5))] * 3
    assert_allclose(mean.collections[0].get_array(), values.mean(axis=0)[0])


def test_the_centres_of_pictures_are_upright():
    values = np.random.default_rng(0).normal(size=(9, 4, 5))
    pictures = xr.DataArray(values, dims=["picture", "row", "column"])
    axes = dc.plots.centers(dc.KMeans(2).fit(dc.open_samples(pictures, sample_dims="picture")))
    assert [(ax.get_ylabel(), ax.get_ylim()) for ax in axes] == [("row", (3.5, -0.5))] * 3


def test_the_report_of_a_saved_model_maps_the_rows_given(blobs, tmp_path):
    cube = xr.DataArray(blobs[0].reshape(20, 30, 4), dims=["y", "x", "band"])
    rows = dc.open_samples(cube, sample_dims=["y", "x"])
    dc.KMeans(3).fit(rows).save(tmp_path / "model.zarr")
    dc.write_report(tmp_path / "model.zarr", tmp_path / "model.html", rows)
    assert "Map of labels" in (tmp_path / "model.html").read_text(encoding="utf-8")
