"""Principal components and sparse rows against their peers, and how each job grows."""

import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import dask.array as da
import numpy as np
import sklearn.cluster
import sklearn.decomposition
from datasets import nested_topics
from harness import US, main, race, report
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer

import daskcluster as dc
from daskcluster.base.learning import Preparation
from daskcluster.base.preparing import Needs, prepare


def our_components(rows, n):
    """As a fit has them: it checks the rows, and projects and checks them again."""
    samples = dc.open_samples(rows)
    return prepare(samples, Preparation(pca=n), Needs(workspace=0)).preprocessing.steps["pca"][1]


def their_components(library, rows, n, solver):
    model = library.PCA(n, svd_solver=solver, random_state=0)
    np.asarray(model.fit_transform(rows))
    return np.asarray(model.components_)


def pca():
    import dask_ml.decomposition

    for dtype in (np.float32, np.float64):
        rows = nested_topics(1_000_000, 256, dtype=dtype)
        lazy = da.from_array(rows, (62_500, -1), name=False)
        our_components(rows[:5000], 32)
        scikit = partial(their_components, sklearn.decomposition, rows, 32)
        contenders = {
            US: partial(our_components, rows, 32),
            "scikit-learn, covariance_eigh": partial(scikit, "covariance_eigh"),
            "scikit-learn, randomized": partial(scikit, "randomized"),
            "dask-ml": partial(their_components, dask_ml.decomposition, lazy, 32, "randomized"),
        }
        seconds, found = race(contenders)
        scatter = np.cov(rows, rowvar=False)
        held = np.trace(found[US] @ scatter @ found[US].T) / np.linalg.eigvalsh(scatter)[-32:].sum()
        report(
            f"1M x 256 {rows.dtype} to 32", seconds, f"we miss {1 - held:.0e} of the best variance"
        )


def documents(n_rows, n_words=20_000, n_topics=40):
    """Counts of about 150 words each, by Zipf's law; a third come from the topic's own order."""
    rng = np.random.default_rng(0)
    owners = np.arange(n_rows).repeat(rng.lognormal(4.8, 0.6, n_rows).astype(int) + 5)
    ranks = (n_words ** rng.random(len(owners))).astype(int) - 1
    orders = np.array([rng.permutation(n_words) for _ in range(n_topics)])
    is_topical = rng.random(len(owners)) < 1 / 3
    words = np.where(is_topical, orders[rng.integers(n_topics, size=n_rows)[owners], ranks], ranks)
    entries = np.ones(len(words)), (owners.astype(np.int32), words.astype(np.int32))
    return TfidfTransformer().fit_transform(sparse.csr_matrix(entries, (n_rows, n_words)))


def sparse_sse(rows, centers):
    return rows.multiply(rows).sum() + ((centers**2).sum(1) - 2 * rows @ centers.T).min(1).sum()


def tf_idf():
    rows = documents(100_000)
    dc.KMeans(3).fit(rows[:9000])
    for k in (20, 50):
        lloyd = {"init": rows[:k].toarray(), "max_iter": 20, "tol": 0}
        for title, settings in [("Lloyd, up to 20 iterations", lloyd), ("Default fit", {})]:
            models = {US: dc.KMeans, "scikit-learn": sklearn.cluster.KMeans}
            fits = {
                n: partial(m(k, random_state=0, **settings).fit, rows) for n, m in models.items()
            }
            seconds, fitted = race(fits)
            ours, theirs = (sparse_sse(rows, model.cluster_centers_) for model in fitted.values())
            report(f"{title}, k={k}", seconds, f"our SSE is {ours / theirs - 1:+.2%} on theirs")


def raster(folder, scale):
    import rasterio

    rng = np.random.default_rng(0)
    place = {"crs": "EPSG:32633", "transform": rasterio.transform.from_origin(0, 0, 30, 30)}
    shape = 4000, 2500 * scale, 6
    with rasterio.open(folder / "in.tif", "w", "GTiff", *shape, dtype="uint16", **place) as tif:
        for top in range(0, shape[1], 500):
            bands = rng.integers(300, size=(6, 500, 4000)) + 500 * rng.integers(5, size=(500, 4000))
            tif.write(bands, window=((top, top + 500), (0, 4000)))
    return folder / "in.tif", "--out", folder / "map.tif"


def netcdf_files(folder, scale):
    import xarray as xr

    rng = np.random.default_rng(0)
    for number in range(100 * scale):
        days = np.datetime64("1900-01-01", "ns") + np.timedelta64(1, "D") * (
            np.r_[:100] + 100 * number
        )
        values = rng.standard_normal((100, 60, 100), "f4") + rng.integers(
            5, size=(100, 1, 1), dtype="i1"
        )
        cube = xr.DataArray(values, {"time": days, "lat": range(60), "lon": range(100)}, name="sst")
        cube.to_netcdf(folder / f"{number}.nc")
    return folder / "*.nc", "--sample-dims", "time", "--pca", "10", "--out", folder / "run.zarr"


def single_cells(folder, scale):
    import anndata

    rows = documents(100_000).astype(np.float32)
    anndata.AnnData(sparse.vstack([rows] * 2 * scale)).write_h5ad(folder / "in.h5ad")
    return folder / "in.h5ad", "--metric", "cosine", "--out", folder / "run.zarr"


def growth():
    """Whole commands at k = 5 on two workers of 1 GB, which would fail if they needed more."""
    for write in (raster, netcdf_files, single_cells):
        for scale in (1, 10):
            with tempfile.TemporaryDirectory() as folder:
                arguments = write(Path(folder), scale)
                size = sum(file.stat().st_size for file in Path(folder).iterdir())
                command = sys.executable, "-m", "daskcluster", "kmeans", *arguments, "--k", "5"
                start = time.perf_counter()
                workers = "--workers", "2", "--memory-limit", "1GB", "--wait", "20", "--quiet"
                subprocess.run([*command, *workers], check=True, stdout=subprocess.DEVNULL)
                print(f"{write.__name__}, {size / 1e9:.2f} GB: {time.perf_counter() - start:.0f} s")


if __name__ == "__main__":
    main(pca, tf_idf, growth)
