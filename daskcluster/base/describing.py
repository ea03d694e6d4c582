"""A table that says what each cluster is like."""

import warnings
from typing import Any

import dask
import numpy as np
import pandas as pd

from daskcluster.base import sentences
from daskcluster.base.confirming import Cleaning
from daskcluster.base.preprocessing import Preprocessing
from daskcluster.base.result import Result
from daskcluster.compute.block import Block, add
from daskcluster.compute.cluster_moments import ClusterMoments, cluster_moments
from daskcluster.compute.conversion import unit_rows
from daskcluster.compute.distances import row_costs
from daskcluster.compute.leaders import Leaders, find_leaders
from daskcluster.compute.metric import Metric
from daskcluster.engine.dataset import Dataset
from daskcluster.engine.gather import check_fits
from daskcluster.engine.scheduler import kept_in_memory
from daskcluster.errors import InputError, InputWarning, warn
from daskcluster.io.axes import Axes
from daskcluster.io.samples import Samples, indicators_among

_TYPICAL_ROWS = 3
_FEW_FEATURES = 6  # of a cube, which are then named one by one
Parts = dict[str, Any]  # for each cluster: a value, or a frame's row


def _effects(means: np.ndarray, overall: np.ndarray, stds: np.ndarray) -> np.ndarray:
    """A feature that varies only by rounding has none."""
    return (means - overall) / np.where(stds > 1e-12 * np.abs(overall), stds, np.inf)


def center_effects(result: Result) -> tuple[np.ndarray, np.ndarray]:
    """Return the centres' mean, and their offsets from it in standard deviations of the rows."""
    fitted = result.fitted
    weights = fitted.get("cluster_weights_", result.sizes)
    overall = np.average(result.centers, 0, weights)
    stds = fitted.get("feature_std_", fitted.get("scale_"))
    if stds is None:  # 0.2 stored none, so the inertia is shared equally among the features
        within = fitted["inertia_"] / weights.sum() / result.n_features
        between = np.average((result.centers - overall) ** 2, 0, weights)
        stds = np.sqrt(between + within ** (2 / result.method.distance.p))
    return overall, _effects(result.centers, overall, stds)


def _of_features(result: Result, means: Any, overall: Any, effects: Any) -> Parts:
    features = result.features
    names = features.feature_names()
    if (
        features.labelled
        and len(names) > _FEW_FEATURES
        and not features.names
        and "variable" not in features.dims
    ):
        unit = features.units.get("", "")
        texts = [
            sentences.of_field(names, own - overall, effect, unit)
            for own, effect in zip(means, effects, strict=True)
        ]
    else:
        indicators = indicators_among(features, result.reading)
        texts = [
            sentences.of_features(names, own, overall, effect, indicators)
            for own, effect in zip(means, effects, strict=True)
        ]
    is_empty = np.isnan(means).all(axis=1)
    return {
        "summary": np.where(is_empty, "It has no rows.", texts),
        "mean": pd.DataFrame(means, columns=names),
        "effect": pd.DataFrame(effects, columns=names),
    }


def _shares(rows: np.ndarray, weights: np.ndarray | None) -> Parts:
    parts = {"rows": rows.astype(np.int64), "share": rows / max(rows.sum(), 1)}
    return parts if weights is None else parts | {"weighted_share": weights / weights.sum()}


def _as_table(parts: Parts) -> pd.DataFrame:
    order = (
        "rows share weighted_share spread summary typical_rows mean std effect other other_effect"
    )
    frames = {
        name: part if isinstance(part := parts[name], pd.DataFrame) else pd.DataFrame({"": part})
        for name in order.split()
        if name in parts
    }
    return pd.concat(frames, axis=1).rename_axis(index="cluster")


def describe_fit(result: Result) -> pd.DataFrame:
    """Return what the model alone can tell, with its centres for means."""
    # Under cosine the stored weights are shortened, as their rows' sum is.
    is_weighted = result.input_notes.get("weighted") and not result.method.distance.cosine
    parts = _shares(result.sizes, result.fitted.get("cluster_weights_") if is_weighted else None)
    if "cluster_distances_" in result.fitted:
        parts["spread"] = result.fitted["cluster_distances_"]
    if result.centers is not None:
        parts |= _of_features(result, result.centers, *center_effects(result))
    return _as_table(parts)


def _moments(rows: Dataset, n_clusters: int) -> ClusterMoments:
    return rows.reduce(
        "describe-clusters", cluster_moments, n_clusters, combine=ClusterMoments.merge
    )


def _measure(block: Block, points: np.ndarray, metric: Metric) -> tuple[np.ndarray, Leaders]:
    distances = metric.distance(row_costs(block.rows, block.labels, points, metric.p))
    weights = block.full_weights()
    terms = np.ones(len(weights)), weights, weights * distances
    totals = np.array([np.bincount(block.labels, term, len(points)) for term in terms])
    labels = block.restore(block.labels, -1)
    ranks = block.restore(np.where(weights > 0, distances, np.inf), np.inf)
    return totals, find_leaders(labels, ranks, block.start, (len(points), _TYPICAL_ROWS))


def _merge_measures(left: Any, right: Any) -> tuple[np.ndarray, Leaders]:
    return add(left[0], right[0]), left[1].merge(right[1])


def _ids(rows: Axes, numbers: np.ndarray) -> list[list[Any]]:
    """Return these rows' ids, their places on the grid, or else their numbers."""
    found = numbers >= 0
    (columns,) = dask.compute(rows.describe(numbers[found]))
    if len(rows.dims) == 1 and len(columns) <= 1:
        ids = iter(pd.Index(next(iter(columns.values()), numbers[found])).tolist())
    else:
        ids = iter(rows.as_text(columns))
    return [[next(ids) for _ in range(count)] for count in found.sum(axis=1)]


def _of_rows(result: Result, samples: Samples, rows: Dataset) -> Parts:
    """Measure distances as the method does, from its centres or else from the clusters' means."""
    metric = result.method.distance
    steps = Preprocessing.of(result.fitted)
    rows = rows.part("preprocess", Cleaning(steps, False, metric.cosine).apply, None)
    points = (
        _moments(rows, len(result.sizes)).means
        if result.centers is None
        else steps.apply(result.centers)
    )
    points = np.nan_to_num(unit_rows(points)) if metric.cosine else points
    (counts, weights, distances), leaders = rows.reduce(
        "measure-clusters", _measure, points, metric, combine=_merge_measures
    )
    parts = _shares(counts, None if samples.weights is None else weights)
    parts["spread"] = distances / np.where(weights > 0, weights, np.nan)
    if samples.rows.has_order or samples.rows.coords:
        parts["typical_rows"] = _ids(samples.rows, leaders.numbers)
    return parts


def _of_unused(samples: Samples, labels: Any, n_clusters: int, names: list[str]) -> list[Parts]:
    categorical = [name for name in names if samples.unused[name]]
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", InputWarning)  # the first reading has given them
            others = samples.reopen(columns=names, categorical=categorical, fitted=None)
        moments = _moments(Dataset(others.data, samples.weights, False, labels), n_clusters)
    except InputError as error:
        if len(names) > 1:
            return [
                part for name in names for part in _of_unused(samples, labels, n_clusters, [name])
            ]
        warn(f"Column {names[0]!r} is not described. {error}")
        return []
    means = moments.means_and_stds()[0]
    effects = _effects(means, *moments.of_all().means_and_stds())
    columns = others.features.feature_names()
    return [
        {
            "other": pd.DataFrame(means, columns=columns),
            "other_effect": pd.DataFrame(effects, columns=columns),
        }
    ]


def _labels_for(result: Result, samples: Samples) -> Any:
    """A fit's own labels can differ from those of its rule, under a cap or on its landmarks."""
    may_differ = result.centers is None or result.method.settings().get("max_size")
    if result.labels is not None and may_differ and result.has_fitted(samples):
        return result.labels.values
    return result.label(samples).values


def describe(result: Result, samples: Samples) -> pd.DataFrame:
    if not (n_clusters := len(result.sizes)):
        return describe_fit(result)
    what = f"Describing {n_clusters:,} clusters in {result.n_features:,} features"
    check_fits(what, 96 * n_clusters * result.n_features, "Give workers more memory.")
    labels = kept_in_memory("label-rows", _labels_for(result, samples))
    rows = Dataset(samples.data, samples.weights, passes=False, labels=labels)
    moments = _moments(rows, n_clusters)
    means, stds = moments.means_and_stds()
    (overall,), (overall_stds,) = moments.of_all().means_and_stds()
    parts = _of_features(result, means, overall, _effects(means, overall, overall_stds))
    parts["std"] = pd.DataFrame(stds, columns=parts["mean"].columns)
    parts |= _of_rows(result, samples, rows)
    # A shuffled table's other columns would come in another order.
    if samples.unused and samples.rows.has_order:
        found = _of_unused(samples, labels, n_clusters, list(samples.unused))
        parts |= {
            name: pd.concat([each[name] for each in found], axis=1) for name in (found or [{}])[0]
        }
    return _as_table(parts)
