"""Whole fits of DBSCAN, HDBSCAN, the linkages, mixtures and spectral clustering against peers."""

import tempfile
import time
import warnings
from functools import partial

import numpy as np
import sklearn.cluster
import sklearn.mixture
import zarr
from family_data import mixed, varied
from harness import US, main, race, report
from scipy.cluster.hierarchy import linkage
from sklearn.metrics import adjusted_rand_score

import daskcluster as dc


def warmed(model, rows):
    """Return a fit to time, once its kernels are loaded."""
    model.fit(rows[:2000])
    return partial(model.fit, rows)


def density():
    import dbscan

    for make, shape, eps, n in [
        (varied, (10**6, 2), 0.1, 10),
        (varied, (10**6, 2), 0.5, 100),
        (varied, (10**6, 3), 0.6, 10),
        (varied, (200_000, 8), 3.6, 10),
        (varied, (50_000, 64), 19, 10),
        (mixed, (20_000, 64), 10.4, 10),
    ]:
        rows = make(*shape)
        contenders = {US: warmed(dc.DBSCAN(eps, min_samples=n), rows)}
        if shape[1] <= 20:  # its limit
            contenders["dbscan"] = partial(dbscan.DBSCAN, rows, eps, n)
        if len(rows) < 10**6 or eps < 0.5:  # or its lists of neighbours outgrow the memory
            peer = sklearn.cluster.DBSCAN(eps, min_samples=n, n_jobs=-1)
            contenders["scikit-learn"] = partial(peer.fit, rows)
        seconds, fits = race(contenders, repeats=7)
        remark = ""
        if peer := fits.get("scikit-learn"):
            is_same = np.array_equal(fits[US].core_sample_indices_, peer.core_sample_indices_)
            is_same &= np.array_equal(fits[US].labels_ < 0, peer.labels_ < 0)
            remark = f"core rows and noise {'equal' if is_same else 'DIFFER from'} scikit-learn's"
        report(f"DBSCAN, {make.__name__} {shape}, eps {eps}", seconds, remark)


def beyond_memory():
    from distributed import Client

    from daskcluster.cli.launch.local import local_cluster

    for n_rows in (5 * 10**6, 50 * 10**6):
        rows = varied(n_rows, 2)
        make = partial(dc.DBSCAN, 0.1 * (10**6 / n_rows) ** 0.5, min_samples=10)
        with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as other:
            zarr.create_array(folder, data=rows, chunks=(2**19, 2))
            with local_cluster(2, "1GB") as cluster, Client(cluster) as client:
                make().fit(rows[:9000])
                workers = set(client.nthreads())
                start = time.perf_counter()
                make().fit(folder).labels_.to_zarr(f"{other}/labels.zarr")
                seconds = time.perf_counter() - start
                restarts = len(workers - set(client.nthreads()))
            labels = zarr.open_array(f"{other}/labels.zarr")[:]
        is_exact = np.array_equal(labels, make().fit(rows).labels_)
        print(f"DBSCAN, {n_rows:,} x 2: {seconds:.1f} s; {restarts} restarts; exact: {is_exact}")


def hierarchies():
    import fast_hdbscan

    for make, shape in [
        (varied, (10**6, 2)),
        (varied, (200_000, 8)),
        (varied, (20_000, 64)),
        (mixed, (20_000, 64)),
    ]:
        rows = make(*shape)
        size = round(len(rows) ** 0.5)
        peer = fast_hdbscan.HDBSCAN(min_cluster_size=size, min_samples=9)  # without the row itself
        ours = dc.HDBSCAN(size, min_samples=10)
        contenders = {US: warmed(ours, rows), "fast_hdbscan": warmed(peer, rows)}
        # The peer's approximate search is brief, and is compiled only in its first whole fit.
        seconds, fits = race(contenders, repeats=3 if shape[1] > 30 else 1)
        agreement = adjusted_rand_score(*(fit.labels_ for fit in fits.values()))
        report(f"HDBSCAN, {make.__name__} {shape}", seconds, f"ARI between them {agreement:.3f}")
        if shape[1] > 30:  # from where the peer approximates, unless it is given weights
            peer.fit(rows[:2000], sample_weight=np.ones(2000, "f4"))
            exact = partial(peer.fit, rows, sample_weight=np.ones(len(rows), "f4"))
            report(
                "  against its exact search", race({US: partial(ours.fit, rows), "it": exact}, 1)[0]
            )


def linkages():
    import fastcluster
    import quitefastmst

    for name, shape, peer_name, peer in [
        ("ward", (20_000, 8), "fastcluster", partial(fastcluster.linkage_vector, method="ward")),
        ("ward", (10_000, 64), "fastcluster", partial(fastcluster.linkage, method="ward")),
        ("average", (20_000, 8), "fastcluster", partial(fastcluster.linkage, method="average")),
        ("complete", (20_000, 8), "fastcluster", partial(fastcluster.linkage, method="complete")),
        ("single", (10**6, 2), "quitefastmst", quitefastmst.mst_euclid),
    ]:
        rows = varied(*shape)
        ours = warmed(dc.AgglomerativeClustering(30, linkage=name), rows)
        seconds, fits = race({US: ours, peer_name: partial(peer, rows)})
        heights = fits[peer_name][0] if name == "single" else linkage(rows, name)[:, 2]
        error = np.abs(fits[US].distances_ / heights - 1).max()
        report(f"{name} linkage, {shape}", seconds, f"heights differ by {error:.1e}")


def mixtures():
    warnings.simplefilter("ignore")
    rows = mixed(500_000, 16)
    for kind in ("full", "diag"):
        start = dc.GaussianMixture(32, covariance_type=kind, random_state=0).fit(rows[:20_000])
        given = {f"{n}_init": getattr(start, f"{n}_") for n in ("weights", "means", "precisions")}
        given |= {"covariance_type": kind, "tol": 0}
        models = {US: dc.GaussianMixture, "scikit-learn": sklearn.mixture.GaussianMixture}
        short, long = (
            race(
                {name: partial(m(32, max_iter=n, **given).fit, rows) for name, m in models.items()},
                1,
            )[0]
            for n in (1, 6)
        )
        report(f"An EM step, {kind}", {name: (long[name] - short[name]) / 5 for name in long})
        fits = {
            n: partial(m(32, covariance_type=kind, random_state=0).fit, rows)
            for n, m in models.items()
        }
        seconds, fits = race(fits)
        scores = ", ".join(f"{fit.score(rows):.4f}" for fit in fits.values())
        report(f"A default mixture, {kind}", seconds, f"log likelihoods {scores}")


def spectral():
    warnings.simplefilter("ignore")
    for make, shape in [(varied, (10_000, 2)), (mixed, (10_000, 16))]:
        rows = make(*shape)
        peer = sklearn.cluster.SpectralClustering(30, affinity="nearest_neighbors", n_jobs=-1)
        ours = warmed(dc.SpectralClustering(30), rows)
        seconds, _ = race({US: ours, "scikit-learn": partial(peer.fit, rows)})
        report(f"Spectral, {make.__name__} {shape}", seconds)


if __name__ == "__main__":
    main(density, beyond_memory, hierarchies, linkages, mixtures, spectral)
