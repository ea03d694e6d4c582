"""Default fits of thousands of clusters: against SuperKMeans, and on small workers."""

import resource
import tempfile
import time
from collections import Counter
from functools import partial

import faiss
import numpy as np
import zarr
from datasets import nested_topics, picture_patches, sentence_embeddings
from harness import US, main, race, report, sse
from superkmeans_peer import by_superkmeans

import daskcluster as dc
from daskcluster.cli.launch.local import local_workers
from daskcluster.compute.cpu.assign import nearest_centers
from daskcluster.engine.progress import watched_by


def by_us(rows, k, **settings):
    model = dc.KMeans(k, random_state=0, **settings).fit(rows)
    assert len(model.labels_) == len(rows)
    return model.cluster_centers_


def warm_up():
    rows = nested_topics(8000, 32)
    for metric in ("euclidean", "cosine"):
        dc.KMeans(1000, metric=metric, max_size=9).fit(rows.astype("f2")).nearest_centers(rows)


def race_hierarchy(title, rows, k, repeats=3, flat_share=1.0):
    """Its flat mode takes 30% of the rows by default, and is much better with all.

    Of a million rows, every eleventh counts for the SSE.
    """
    hierarchical = partial(by_superkmeans, rows, k, hierarchical=True)
    contenders = {
        US: partial(by_us, rows, k),
        "exact labels": partial(hierarchical, "assign"),
        "pruned labels": partial(hierarchical, "assign_training_points"),
    }
    seconds, centers = race(contenders, repeats)
    report(f"{title}, k={k:,}", seconds)
    flat = by_superkmeans(rows, k, "assign", hierarchical=False, sampling_fraction=flat_share)
    ours, theirs, best = (
        sse(rows[:: 1 + len(rows) // 500_000 * 5], c)
        for c in (centers[US], centers["exact labels"], flat.result)
    )
    print(f"  our SSE is {ours / theirs - 1:+.1%} on theirs, and {ours / best - 1:+.1%} on flat's")


def in_memory():
    warm_up()
    race_hierarchy("300k x 256", nested_topics(300_000, 256), 4096)
    race_hierarchy("400k x 192", nested_topics(400_000, 192, seed=1), 8000)
    race_hierarchy("MiniLM, 40k x 384", sentence_embeddings(), 2048)


def recalls_at(budgets, rows, centers, queries, truth):
    """Return an IVF index's recall@10 when each query scans so many rows."""
    labels = nearest_centers(rows, centers)
    sizes = np.bincount(labels, minlength=len(centers))
    probes = faiss.knn(queries, centers.astype(np.float32), 1024)[1]
    recalls = []
    for lists, wanted in zip(probes, labels[truth], strict=True):
        shares = np.zeros((len(budgets), len(centers)))
        before = sizes[lists].cumsum() - sizes[lists]
        shares[:, lists] = (np.subtract.outer(budgets, before) / sizes[lists].clip(1)).clip(0, 1)
        recalls.append(shares[:, wanted].mean(axis=1))
    return np.mean(recalls, axis=0).round(3)


def index():
    warm_up()
    race_hierarchy("1M x 256", nested_topics(1_000_000, 256, seed=2), 32_768, 1, flat_share=0.3)


def recall():
    """An eighth of the rows and clusters of `index`, for which faiss would take too long."""
    rows = nested_topics(125_000, 256, seed=2)
    queries = nested_topics(2000, 256, seed=2, part=1)
    truth = faiss.knn(queries, rows, 10)[1]
    theirs = faiss.Kmeans(256, 4096, min_points_per_centroid=1)
    theirs.train(rows)
    budgets = [100, 300, 1000]
    for name, centers in [(US, by_us(rows, 4096)), ("faiss", theirs.centroids.astype(np.float64))]:
        recalls = recalls_at(budgets, rows, centers, queries, truth)
        print(f"{name}: recall@10 at {budgets} rows is {recalls}")


def capped():
    warm_up()
    cases = [
        ("300k x 256", partial(nested_topics, 300_000, 256), 4096),
        ("MiniLM, 40k x 384", sentence_embeddings, 2048),
        ("Patches, 200k x 48", partial(picture_patches, 200_000, 4), 2048),
        ("Patches, 200k x 48", partial(picture_patches, 200_000, 4), 20),
    ]
    for title, make, k in cases:
        rows = make()
        models = {US: dc.KMeans(k, max_size=3 * len(rows) // (2 * k)), "no cap": dc.KMeans(k)}
        fits = {n: partial(m.set_params(random_state=0).fit, rows) for n, m in models.items()}
        seconds, _ = race(fits)
        excess = models[US].inertia_ / models["no cap"].inertia_ - 1
        slowdown = seconds[US] / seconds["no cap"]
        print(f"{title}, k={k:,}, max_size 1.5x the mean: SSE {excess:+.1%}, time {slowdown:.2f}x")


def stored_topics(folder, n_rows, n_features, dtype):
    path = f"{folder}/rows.zarr"
    stored = zarr.create_array(
        path, shape=(n_rows, n_features), chunks=(20_000, n_features), dtype=dtype
    )
    for part, start in enumerate(range(0, n_rows, 100_000)):
        stored[start : start + 100_000] = nested_topics(100_000, n_features, 3, part, dtype)
    return path


def on_small_workers(n_rows, n_features, dtype, memory, model):
    with tempfile.TemporaryDirectory() as folder, local_workers(2, memory) as client:
        path = stored_topics(folder, n_rows, n_features, dtype)
        warm_up()
        workers = set(client.nthreads())
        start = time.perf_counter()
        model.fit(path)
        labels = np.asarray(model.labels_)
        seconds = time.perf_counter() - start
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        assert (np.asarray(model.predict(path)) == labels).all()
        labelling = time.perf_counter() - seconds - start
        print(
            f"{n_rows:,} x {n_features} {dtype}, k={model.n_clusters:,}, two workers of {memory}:"
        )
        print(f"  {seconds:.0f} s with labels, or {seconds / labelling:.1f} labelling passes")
        print(f"  inertia {model.inertia_:.7g}; the client and scheduler peaked at {peak:.2f} GB")
        print(f"  workers restarted: {len(workers - set(client.nthreads()))}")


def streamed():
    on_small_workers(
        1_000_000, 384, "float16", "1GB", dc.KMeans(8192, metric="cosine", random_state=0)
    )


def hundred_thousand():
    """Run it alone, so that the peak memory is its own."""
    on_small_workers(2_000_000, 128, "float32", "2GB", dc.KMeans(100_000, random_state=0))


def tasks():
    """Count what the scheduler runs for a store of 15 GB, which holds only its fill value."""
    with tempfile.TemporaryDirectory() as folder, local_workers(32, "600MB") as client:
        for n_chunks in (1000, 30_000):
            path = f"{folder}/{n_chunks}.zarr"
            zarr.create_array(
                path, shape=(30_000_000, 128), chunks=(30_000_000 // n_chunks, 128), dtype="f4"
            )
            rows = dc.open_samples(path, absent_chunks="fill")
            counts = Counter()
            with watched_by(lambda name, _, total, counts=counts: counts.__setitem__(name, total)):
                model = dc.KMeans(1, init=np.zeros((1, 128)), max_iter=1).fit(rows)
                model.write_labels(rows, f"{folder}/{n_chunks}-labels.zarr")
            print(f"{n_chunks:,} chunks, {len(client.nthreads())} workers: {dict(counts)}")


if __name__ == "__main__":
    main(in_memory, index, recall, capped, streamed, hundred_thousand, tasks)
