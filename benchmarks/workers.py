"""K-means on two worker processes: data in their memory, and a store four times its size."""

import tempfile
import time
from functools import partial

import dask.array as da
import dask_ml.cluster
import numpy as np
import zarr
from datasets import overlapping_groups
from distributed import wait
from harness import US, main, race, report, sse, warm_up

import daskcluster as dc
from daskcluster.cli.launch.local import local_workers
from daskcluster.engine.progress import watched_by


def _chunk(block_id, n_rows):
    return overlapping_groups(n_rows, 32, 64, seed=0, part=block_id[0])


def lazy_groups(n_rows, n_chunks):
    chunks = (n_rows // n_chunks,) * n_chunks, (32,)
    return da.map_blocks(_chunk, n_rows=chunks[0][0], chunks=chunks, meta=np.empty((0, 0), "f4"))


def in_memory():
    with local_workers(2) as client:
        client.run(warm_up)
        few = lazy_groups(4_000_000, 2).persist()
        many = few.rechunk((62_500, 32)).persist()
        wait([few, many])
        start = few[:64].compute()

        def fit(estimator, rows):
            return estimator(64, init=start, max_iter=20, tol=0).fit(rows).cluster_centers_

        seconds, centers = race(
            {
                US: partial(fit, dc.KMeans, few),
                f"{US} on 64 chunks": partial(fit, dc.KMeans, many),
                "dask-ml": partial(fit, dask_ml.cluster.KMeans, few),
                "dask-ml on 64 chunks": partial(fit, dask_ml.cluster.KMeans, many),
            },
            repeats=5,
        )
        rows = few.compute()
    excess = sse(rows, centers[US]) / sse(rows, centers["dask-ml"]) - 1
    chunk_cost = seconds[f"{US} on 64 chunks"] / seconds[US]
    remark = f"64 chunks cost {chunk_cost:.2f}x what 2 do; SSE {excess:+.4%}"
    report("4M x 32, k=64, 20 iterations, two workers", seconds, remark)


def spark():
    """Both start from random rows, with the data already in their workers' memory."""
    import pyarrow as pa
    import pyarrow.parquet as pq
    from pyspark.ml.clustering import KMeans
    from pyspark.ml.functions import array_to_vector
    from pyspark.sql import SparkSession

    settings = {
        "driver.host": "127.0.0.1",
        "driver.bindAddress": "127.0.0.1",
        "driver.memory": "8g",
    }
    settings |= {"ui.enabled": "false", "ui.showConsoleProgress": "false", "log.level": "ERROR"}
    builder = SparkSession.builder.config(map={f"spark.{k}": v for k, v in settings.items()})
    with (
        tempfile.TemporaryDirectory() as folder,
        builder.master("local[2]").getOrCreate() as session,
        local_workers(2) as client,
    ):
        client.run(warm_up)
        lazy = lazy_groups(4_000_000, 2).persist()
        rows, path = lazy.compute(), f"{folder}/rows.parquet"
        table = pa.table({"row": pa.FixedSizeListArray.from_arrays(rows.ravel(), 32)})
        pq.write_table(table, path, row_group_size=250_000)
        frame = session.read.parquet(path).select(array_to_vector("row").alias("features"))
        frame = frame.repartition(2).cache()
        frame.count()
        ours = dc.KMeans(64, init="random", max_iter=20, tol=0, random_state=0)
        theirs = KMeans(k=64, initMode="random", maxIter=20, tol=0, seed=0)
        contenders = {
            US: lambda: ours.fit(lazy).cluster_centers_,
            "Spark MLlib": lambda: theirs.fit(frame).clusterCenters(),
        }
        seconds, centers = race(contenders, repeats=1)
    excess = sse(rows, centers[US]) / sse(rows, centers["Spark MLlib"]) - 1
    report("4M x 32, k=64, 20 iterations, two workers", seconds, f"SSE {excess:+.3%}")


def _count_rows(rows):
    return np.array([[len(rows)]])


def streaming():
    with tempfile.TemporaryDirectory() as folder, local_workers(2, "1GB") as client:
        client.run(warm_up)
        path, n_rows = f"{folder}/rows.zarr", 64_000_000
        stored = zarr.create_array(path, shape=(n_rows, 32), chunks=(125_000, 32), dtype="f4")
        da.store(lazy_groups(n_rows, 512), stored, lock=False)
        workers, rows = set(client.nthreads()), dc.open_samples(path).data
        bare = rows.map_blocks(_count_rows, chunks=(1, 1), dtype=int).sum().compute
        bare_seconds = race({"read": bare})[0]["read"]

        passes = []

        def time_passes(name, n_done, n_tasks):
            if n_done == 0:
                passes.append([name, time.perf_counter()])
            elif n_done == n_tasks:
                passes[-1][1] = time.perf_counter() - passes[-1][1]

        start = time.perf_counter()
        with watched_by(time_passes):
            model = dc.KMeans(16, random_state=0).fit(path)
        seconds = time.perf_counter() - start
        assert model.cluster_sizes_.sum() == n_rows
        reads = [(name, time) for name, time in passes if name != "search-sample"]
        print(f"8.2 GB store, two 1 GB workers, default fit at k=16: {seconds:.1f} s")
        print(f"  workers restarted: {len(workers - set(client.nthreads()))}; reads: {len(reads)}")
        print(f"  bare read: {bare_seconds:.1f} s; passes relative to it:")
        print("  " + ", ".join(f"{name} {time / bare_seconds:.2f}x" for name, time in reads))


if __name__ == "__main__":
    main(in_memory, spark, streaming)
