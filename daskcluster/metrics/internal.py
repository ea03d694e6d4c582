"""Scores of labelled rows that need no true labels. Weights are not used."""

from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from daskcluster.base.checking import refuse_flaws
from daskcluster.base.preparing import resolve_seed
from daskcluster.compute.block import Block, in_row_order
from daskcluster.compute.contingency import as_hashable
from daskcluster.compute.conversion import unit_rows
from daskcluster.compute.cpu.totals import Totals, total_by_label
from daskcluster.compute.distances import Scatter, scatter
from daskcluster.compute.draws import Purpose, generator, row_uniforms, stream
from daskcluster.compute.metric import FLAT_METRICS, Metric
from daskcluster.compute.pairs import Labelled, Neighbourhood, mean_silhouettes, neighbourhood
from daskcluster.compute.summary import Summary, summarize
from daskcluster.engine.dataset import Dataset
from daskcluster.engine.gather import check_fits
from daskcluster.engine.progress import shown_in_notebooks
from daskcluster.engine.scheduler import active_scheduler, kept_in_memory
from daskcluster.engine.tasks import run_each
from daskcluster.errors import InputError, check_choice, check_count
from daskcluster.io.axes import is_lazy
from daskcluster.io.label_files import open_labels
from daskcluster.io.readers import is_shuffled_pair, open_samples
from daskcluster.io.samples import Samples
from daskcluster.methods.kmeans.lloyd import Partition
from daskcluster.metrics.criteria import calinski_harabasz, davies_bouldin, worst_overlaps
from daskcluster.metrics.external import count_cells

_TASK_OPERATIONS = 2**33
_ALL_JUDGED = 30_000  # rows


def _encode(labels: np.ndarray, names: np.ndarray) -> np.ndarray:
    # Each task has its own index, which is not safe to share among threads.
    return pd.Index(names).get_indexer(as_hashable(labels)).astype(np.int32)


def _total(block: Block, origin: np.ndarray, n_clusters: int) -> Totals:
    return total_by_label(block.rows, None, block.labels, origin, n_clusters)


def _scatter(block: Block, means: np.ndarray) -> Scatter:
    return scatter(block.rows, None, block.labels, means)


def _draw(block: Block, shares: np.ndarray, key: int) -> list[tuple[Any, ...]]:
    picks = np.flatnonzero(row_uniforms(block, key) < shares[block.labels])
    return [(block.start, block.rows[picks], block.labels[picks])]


def _labelled_rows(X: Any, labels: Any) -> tuple[Samples, Any]:
    if is_shuffled_pair(X, labels):  # they travel with their rows, as ids do
        samples = open_samples(X.assign(labels_=labels), id_column="labels_")
        return samples, samples.rows.coords["labels_"][1]
    samples = open_samples(X)
    return samples, open_labels(labels, samples.rows).in_order_of(samples.rows)


class _Clustering:
    """Labelled rows, which compute what the scores need once."""

    def __init__(
        self,
        X: Any,
        labels: Any,
        metric: str = "euclidean",
        p: float | None = None,
        sample_size: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.metric = Metric.named(metric, p, FLAT_METRICS)
        if sample_size is not None:
            check_count("sample_size", sample_size, least=2)
        self.sample_size = sample_size
        self.seed = resolve_seed(random_state)
        samples, labels = _labelled_rows(X, labels)
        samples.check_dense("This score")
        self.n_features = samples.shape[1]
        labels = kept_in_memory("label-rows", labels)  # needed twice, and may cost a pass
        cells = count_cells(labels, labels)
        order = np.argsort(cells.classes.astype(str))  # the same for any chunking
        names = cells.classes[order]
        self.sizes = cells.counts[order]
        if not 1 < len(names) < self.sizes.sum():
            raise InputError(
                f"The labels form {len(names):,} cluster(s) of {self.sizes.sum():,} rows. Scores "
                "need at least two clusters, and fewer clusters than rows."
            )
        if is_lazy(labels):
            codes = labels.map_blocks(_encode, names, dtype=np.int32)
        else:
            codes = _encode(labels, names)
        self.dataset = Dataset(samples.data, labels=codes)
        summary = self.dataset.reduce("check-rows", summarize, combine=Summary.merge)
        refuse_flaws(summary, omission="label those rows -1")
        self.mean = summary.mean

    @cached_property
    def partition(self) -> Partition:
        k = len(self.sizes)
        size = k * self.mean.nbytes
        totals = self.dataset.reduce("total-clusters", _total, self.mean, k, result_bytes=size)
        means = totals.means(self.mean, self.mean)
        spread = self.dataset.reduce("measure-clusters", _scatter, means)
        return Partition(means, means, spread, spread, means, 2.0)

    @cached_property
    def gathered(self) -> Labelled:
        """All rows, or about equally many from each cluster, weighted to stand for it."""
        shares = np.ones(len(self.sizes))
        if self.sample_size is not None and self.sample_size < self.sizes.sum():
            shares = np.minimum(max(self.sample_size / len(self.sizes), 16) / self.sizes, 1)
        n_rows = int(shares @ self.sizes)
        n_bytes = n_rows * (16 * self.n_features + 64)
        remedy = "Pass a sample_size (--sample-size)."
        check_fits(f"Comparing all pairs of {n_rows:,} rows", n_bytes, remedy)
        key = stream(self.seed, Purpose.SAMPLE)
        parts = self.dataset.reduce("gather-rows", _draw, shares, key, combine=list.__add__)
        rows, codes = in_row_order(parts)
        if self._count_judged(len(rows)) < len(rows):
            order = generator(self.seed, Purpose.SAMPLE).permutation(len(rows))
            rows = rows[order]
            codes = codes[order]
        matrix = rows.astype(np.float64, copy=False)
        if self.metric.cosine:
            matrix = unit_rows(matrix)
            if np.isnan(matrix[:, 0]).any():
                raise InputError("Rows of zeros have no cosine distance. Label them -1.")
        weights = self.sizes[codes] / np.bincount(codes)[codes]
        return Labelled(matrix, weights, codes[None], self.metric)

    def _count_judged(self, n_gathered: int) -> int:
        """With thousands of clusters, a few rows of each are too many to judge them all."""
        wanted = self.sample_size or n_gathered
        return wanted if n_gathered > max(2 * wanted, _ALL_JUDGED) else n_gathered

    def pairs(self, extremes: bool) -> Neighbourhood:
        data = self.gathered
        n_judged = self._count_judged(len(data.rows))
        n_tasks = max(active_scheduler().n_threads, data.rows.size * n_judged // _TASK_OPERATIONS)
        edges = np.unique(np.linspace(0, n_judged, n_tasks + 1).astype(int)).tolist()
        units = {f"{start}-{stop}": (start, stop, extremes) for start, stop in pairwise(edges)}
        parts = run_each("compare-pairs", neighbourhood, data, units)
        return Neighbourhood(*map(np.hstack, zip(*parts, strict=True)))

    def silhouette(self, pairs: Neighbourhood) -> float:
        return float(mean_silhouettes(self.gathered, pairs, self.gathered.weights)[0])


def _dunn(pairs: Neighbourhood) -> float:
    gap = pairs.other_least.min()
    diameter = pairs.own_greatest.max()
    return float(gap / diameter) if diameter else np.inf if gap else 0.0


@shown_in_notebooks
def silhouette_score(
    X: Any,
    labels: Any,
    *,
    metric: str = "euclidean",
    p: float | None = None,
    sample_size: int | None = None,
    random_state: Any = 0,
) -> float:
    """The mean silhouette, from -1 to 1; higher is better.

    It is exact, in time quadratic and memory linear in the rows. `sample_size` instead draws about
    that many rows, equally from each cluster, and weights them by the clusters' sizes.
    """
    clustering = _Clustering(X, labels, metric, p, sample_size, random_state)
    return clustering.silhouette(clustering.pairs(extremes=False))


@shown_in_notebooks
def dunn_index(
    X: Any,
    labels: Any,
    *,
    metric: str = "euclidean",
    p: float | None = None,
    sample_size: int | None = None,
    random_state: Any = 0,
) -> float:
    """The least distance between clusters' rows over the largest diameter; higher is better.

    See `silhouette_score` for the keywords. A sample can only overstate this index.
    """
    clustering = _Clustering(X, labels, metric, p, sample_size, random_state)
    return _dunn(clustering.pairs(extremes=True))


@shown_in_notebooks
def calinski_harabasz_score(X: Any, labels: Any) -> float:
    """Variance between clusters over that within; higher is better, and inf if there is none."""
    return calinski_harabasz(_Clustering(X, labels).partition)


@shown_in_notebooks
def davies_bouldin_score(X: Any, labels: Any, *, scatter: str = "centroid") -> float:
    """The mean over clusters of their worst overlap with another; lower is better.

    A cluster's `scatter` is its mean distance to its "centroid", as in scikit-learn, or its mean
    "pairwise" distance (Zhou 2016), which takes time quadratic in the rows.
    """
    check_choice("scatter", scatter, ("centroid", "pairwise"))
    clustering = _Clustering(X, labels)
    if scatter == "centroid":
        return davies_bouldin(clustering.partition)
    own_sums = clustering.pairs(extremes=False).own_sum[0]
    sums = np.bincount(clustering.gathered.labellings[0], own_sums)
    sizes = clustering.sizes.astype(np.float64)
    scatters = sums / np.maximum(sizes * (sizes - 1), 1)
    return worst_overlaps(scatters, clustering.partition.means, 2.0)


@shown_in_notebooks
def internal_scores(
    X: Any,
    labels: Any,
    *,
    metric: str = "euclidean",
    p: float | None = None,
    sample_size: int | None = None,
    random_state: Any = 0,
) -> dict[str, float]:
    """Return all four scores, sharing their passes. The keywords concern silhouette and Dunn."""
    clustering = _Clustering(X, labels, metric, p, sample_size, random_state)
    pairs = clustering.pairs(extremes=True)
    return {
        "silhouette": clustering.silhouette(pairs),
        "dunn": _dunn(pairs),
        "calinski_harabasz": calinski_harabasz(clustering.partition),
        "davies_bouldin": davies_bouldin(clustering.partition),
    }
