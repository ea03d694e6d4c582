"""Set new rows beside the fitted ones: how they share out, and how far they lie from centres."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from daskcluster.base.method import Columns
from daskcluster.base.result import Result
from daskcluster.engine.chunks import reduce_arrays


def _tally(n_clusters: int, table: np.ndarray) -> np.ndarray:
    table = table[table[:, 0] >= 0]
    labels = table[:, 0].astype(np.intp)
    terms = [np.ones(len(labels)), *table[:, 1:2].T]
    return np.array([np.bincount(labels, term, n_clusters) for term in terms], np.float64)


def compare(result: Result, table: Any, columns: Columns | None) -> pd.DataFrame:
    """Return a row for each cluster, and one for "all". `table` comes from `Result.table`."""
    table = table if columns and "distance" in columns.names else table[:, :1]
    fitted_rows = result.sizes
    rows, *distances = reduce_arrays(
        "compare-rows", partial(_tally, len(fitted_rows)), [table], np.add
    )
    totals = pd.DataFrame({"rows": rows.astype(np.int64), "fitted_rows": fitted_rows})
    if distances:
        fitted_means = result.fitted.get("cluster_distances_", np.nan)  # 0.2 stored none
        totals = totals.assign(distance=distances[0], fitted_distance=fitted_means * fitted_rows)
    totals = pd.concat([totals, totals.agg(["sum"]).set_axis(["all"])]).rename_axis("cluster")
    for side in ("", "fitted_"):
        counts = totals[f"{side}rows"].replace(0, np.nan)
        totals[f"{side}share"] = counts.fillna(0) / counts["all"]
        if distances:
            totals[f"{side}distance"] /= counts
    if distances and "cluster_distances_" not in result.fitted:
        totals["fitted_distance"] = np.nan
    return totals[
        ["rows", "share", "fitted_share", *["distance", "fitted_distance"] * len(distances)]
    ]
