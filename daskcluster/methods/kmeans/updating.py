"""Weigh new rows against those that the centres have already seen."""

from dataclasses import replace
from typing import Any

import numpy as np

from daskcluster.base.fitting import labelled
from daskcluster.base.learning import Preparation
from daskcluster.base.preparing import Needs, prepare
from daskcluster.base.preprocessing import Preprocessing
from daskcluster.base.result import Result
from daskcluster.errors import InputError
from daskcluster.methods.kmeans.lloyd import Restart, Run, Stop, centers_of, measure
from daskcluster.methods.kmeans.method import KMeansMethod, masses_of, solution_of


def updated(method: KMeansMethod, result: Result, X: Any, weights: Any) -> Result:
    """Move each centre to the mean of its old rows and its new ones, and label the new."""
    if method.distance.p != 2 or method.max_size is not None:
        raise InputError(
            'partial_fit goes only with metric="euclidean" or "cosine", and without max_size. '
            "Fit again on all rows, with these centres as init."
        )
    old = result.fitted
    settings = Preparation(nan=method.nan, random_state=old["seed_"])
    needs = Needs(metric=method.distance, workspace=0, takes_sparse=True)
    samples = result.open_new(X, weights=weights)
    prepared = prepare(samples, settings, needs, known=Preprocessing.of(old))
    frame = prepared.frame._replace(keeps_bounds=False)
    centers = method.rule(old).centers
    run = Run(centers, Stop(1), n_iter=1, converged=True)
    (new,) = measure(prepared.dataset, frame, [run])
    # Models that 0.2 stored have no weights.
    totals = old.get("cluster_weights_", old["cluster_sizes_"]) + new.scatter.weights
    shares = new.scatter.weights / np.maximum(totals, 1e-300)
    means = centers + (new.means - centers) * shares[:, None]
    run.centers = centers_of(means, frame)
    kept = Restart(run, measure(prepared.dataset, frame, [run])[0])
    batch = labelled(method, prepared, solution_of(prepared, kept, [kept]))
    seen = {
        "cluster_weights_": masses_of(means, totals, method.distance),
        "cluster_sizes_": old["cluster_sizes_"] + new.scatter.sizes.astype(np.int64),
    }
    seen |= {name: old[name] for name in ["feature_std_"] if name in old}
    inputs = tuple({*result.inputs, *batch.inputs})
    return replace(
        batch,
        fitted=batch.fitted | seen,
        features=result.features,
        reading=result.reading,
        inputs=inputs,
        input_notes=result.input_notes,
    )
