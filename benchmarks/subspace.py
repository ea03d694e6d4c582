"""Speed and memory of subspace clustering."""

import tempfile
import time
import tracemalloc

import dask.array as da
import numpy as np
import zarr
from harness import US, main, race, report
from public_data import load
from sklearn.linear_model import Lasso
from sklearn.preprocessing import normalize

import daskcluster as dc
from daskcluster.cli.launch.local import local_workers
from daskcluster.engine.tasks import run_each
from daskcluster.methods.subspace.sparse_coding import Coding, code_rows


def ten_subspaces(n_rows, part=0):
    """Row i lies near 8-dimensional subspace i % 10 of 64 dimensions, with noise of length 0.3."""
    bases = np.linalg.qr(np.random.default_rng(0).normal(size=(10, 64, 8)))[0].astype("f4")
    rng = np.random.default_rng(part + 1)
    weights = normalize(rng.standard_normal((n_rows, 8), "f4")).reshape(-1, 10, 8)
    rows = np.einsum("nkr,kdr->nkd", weights, bases, optimize=True).reshape(n_rows, 64)
    return rows + rng.standard_normal(rows.shape, "f4") * np.float32(0.3 / 8)


def coding():
    """Lasso codes every 40th row, and its time is multiplied by 40."""
    rows = normalize(load("mnist")[0][:4000]).astype(np.float32)
    exact, tried = rows.astype(np.float64), np.arange(0, 4000, 40)
    atoms = exact.T.copy(order="F")
    products = exact[tried] @ exact.T
    products[range(len(tried)), tried] = 0
    penalties = abs(products).max(axis=1) / 10

    def by_lasso():
        for row, penalty in zip(tried, penalties, strict=True):
            atoms[:, row] = 0
            yield (
                Lasso(penalty / 784, fit_intercept=False, copy_X=False).fit(atoms, exact[row]).coef_
            )
            atoms[:, row] = exact[row]

    def objective(codes):
        return ((exact[tried] - codes @ exact) ** 2).sum() / 2 + penalties @ abs(codes).sum(axis=1)

    spans = [(0, 2048, Coding(10)), (2048, 4000, Coding(10))]
    code_rows(rows[:99], 0, 99, Coding(10))
    contenders = {
        US: lambda: run_each("code", code_rows, rows, {str(span[0]): span for span in spans}),
        "Lasso": lambda: np.array(list(by_lasso())),
    }
    seconds, found = race(contenders, repeats=1)
    ours = np.vstack([part.matrix.toarray() for part in found[US]])[tried]
    seconds["Lasso"] *= 40
    report(
        "Sparse codes of 4,000 MNIST rows",
        seconds,
        f"objective {objective(ours) / objective(found['Lasso']) - 1:+.0e}",
    )


def timed_fit(source, n_rows, traced=False):
    if traced:
        tracemalloc.start()
    start = time.perf_counter()
    model = dc.SubspaceClustering(10, random_state=0).fit(source)
    seconds, peak = time.perf_counter() - start, tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    error = dc.metrics.clustering_error(np.arange(n_rows) % 10, model.labels_)
    memory = f", peak {peak / 1e6:.0f} MB" * traced
    solved = f"{len(model.landmark_rows_):,} solved"
    print(f"  {n_rows:,} rows, {solved}: {seconds:.1f} s, error {error:.3%}{memory}", flush=True)


def sparse_solve():
    print("On threads")
    for n_rows in (12_500, 50_000):
        timed_fit(ten_subspaces(n_rows), n_rows, traced=True)
    with local_workers(2) as client:
        for n_workers in (2, 1):
            client.cluster.scale(n_workers)
            while len(client.nthreads()) != n_workers:
                time.sleep(0.1)
            print(f"On {n_workers} worker(s) of one thread")
            dc.SubspaceClustering(10).fit(ten_subspaces(4000))
            timed_fit(ten_subspaces(50_000), 50_000)


def landmarks():
    print("From Zarr, on threads")
    dc.SubspaceClustering(10).fit(ten_subspaces(4000))
    for n_parts in (10, 100):
        chunks = (100_000,) * n_parts, (64,)
        rows = da.map_blocks(
            lambda block_id: ten_subspaces(100_000, block_id[0]),
            chunks=chunks,
            meta=np.empty((0, 0), "f4"),
        )
        with tempfile.TemporaryDirectory() as folder:
            da.store(
                rows,
                zarr.create_array(folder, shape=rows.shape, chunks=rows.chunksize, dtype="f4"),
                lock=False,
            )
            timed_fit(folder, len(rows), traced=True)


if __name__ == "__main__":
    main(coding, sparse_solve, landmarks)
