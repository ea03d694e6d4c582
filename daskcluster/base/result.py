"""What a fit gives: all that stores, reports, commands and estimators know of it."""

import hashlib
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from daskcluster.base.checking import inspect, refuse_flaws
from daskcluster.base.confirming import Cleaning
from daskcluster.base.method import Columns, Fitted, Method, RowFunction
from daskcluster.base.preparing import Prepared, fingerprint_of
from daskcluster.base.preprocessing import Preprocessing
from daskcluster.compute.block import Block
from daskcluster.compute.conversion import as_working_rows
from daskcluster.compute.rows import rows_with
from daskcluster.compute.summary import summarize
from daskcluster.engine.dataset import Dataset
from daskcluster.engine.mapping import map_rows
from daskcluster.errors import InputError
from daskcluster.io.axes import Axes
from daskcluster.io.file_sets import gathered
from daskcluster.io.labels import Labels
from daskcluster.io.origin import paths_read
from daskcluster.io.readers import options_again, read_like
from daskcluster.io.samples import Samples
from daskcluster.io.stores.checkpoint import Checkpoint


def _apply_to_new_rows(
    function: RowFunction, steps: Preprocessing, omit: bool, dtype: Any, rows: Any, start: int
) -> np.ndarray:
    rows = as_working_rows(rows)
    values = function(steps.apply(rows))
    # Rows that are not finite show in the result, so clean rows need no check of their own.
    first = values if values.ndim == 1 else values[:, 0]
    if len(first) and not (first.min() >= 0 and (first.dtype.kind == "i" or first.max() < np.inf)):
        usable = (first >= 0) & (first < np.inf)
        rows = steps.filling().apply(rows)
        checked = ~usable & ~rows_with(np.isnan, rows) if omit else ~usable
        refuse_flaws(summarize(Block(rows[checked], start=start, kept=checked)), whole=False)
    return values.astype(dtype, copy=False)


def _preprocess(steps: Preprocessing, rows: np.ndarray, start: int) -> np.ndarray:
    return steps.apply(as_working_rows(rows))


def _look_up(labels: dict[bytes, int], rows: np.ndarray, start: int) -> np.ndarray:
    try:
        return np.array([labels[_digest(row)] for row in rows], np.int32)
    except KeyError:
        raise InputError("The input has changed since the fit. Fit again, or predict.") from None


def _digest(row: np.ndarray) -> bytes:
    return hashlib.sha1(row.tobytes(), usedforsecurity=False).digest()


@dataclass(frozen=True, eq=False)
class Result:
    """A fitted method, with the labels of the fitted rows if it has them.

    reading : the options that read other rows like those
    inputs : the paths that it was fitted on or loaded from, which no output may replace
    lazy_rows : the fitted rows, unless they were in memory
    by_labeller : whether the labeller gives these labels, which a solver's own need not be
    held_labels : their values in the workers' memory, for the job that has yet to write them
    input_notes : the `notes` of the fitted `Samples`
    """

    method: Method
    fitted: Fitted
    features: Axes
    reading: dict[str, Any]
    inputs: tuple[str, ...]
    labels: Labels | None = None
    lazy_rows: Samples | None = None
    by_labeller: bool = True
    held_labels: Any = None
    checkpoint: Checkpoint | None = None
    input_notes: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def unlabelled(cls, method: Method, prepared: Prepared, fitted: Fitted) -> Result:
        samples = prepared.samples
        shared = {
            "n_omitted_": prepared.n_omitted,
            "seed_": prepared.seed,
            "fingerprint_": prepared.fingerprint,
        }
        return cls(
            method,
            shared | prepared.preprocessing.attributes() | fitted,
            samples.features,
            samples.reading,
            inputs=paths_read(samples),
            lazy_rows=None if samples.in_memory else samples,
            checkpoint=prepared.checkpoint,
            input_notes=samples.notes,
        )

    @classmethod
    def of(cls, model: Any) -> Result:
        """Take a result or a fitted estimator."""
        return model if isinstance(model, Result) else model.result_

    @property
    def sizes(self) -> np.ndarray:
        return self.fitted["cluster_sizes_"]

    @property
    def centers(self) -> Any:
        """(k, n_features) in the input's units, or None if the method has none."""
        return self.fitted.get("cluster_centers_")

    @property
    def n_features(self) -> int:
        return math.prod(self.features.shape)

    def facts(self) -> dict[str, str]:
        """Return what a summary of the fit shows."""
        sizes = self.sizes
        spread = f", of {sizes.min():,} to {sizes.max():,} rows" if len(sizes) else ""
        n_rows = sizes.sum() + self.fitted.get("n_noise_", 0)
        counts = {"Rows left out": "n_omitted_", "Noise rows": "n_noise_"}
        return {
            "Rows": f"{n_rows:,}, with {self.n_features:,} features",
            "Clusters": f"{len(sizes):,}{spread}",
            **{text: f"{n:,}" for text, name in counts.items() if (n := self.fitted.get(name))},
            **self._preprocessing_facts(),
            **self.method.facts(self.fitted),
        }

    def _preprocessing_facts(self) -> dict[str, str]:
        facts = {}
        if n_dropped := np.count_nonzero(self.fitted.get("dropped_features_", 0)):
            facts["Features left out"] = f"{n_dropped:,}, which have no values or no weight"
        if (shares := self.fitted.get("explained_variance_ratio_")) is not None:
            facts["Components"] = f"{len(shares):,}, with {shares.sum():.1%} of the variance"
        return facts

    def placed_labels(self) -> Any:
        """Return the fitted rows' labels, on the input's index or grid if it has one."""
        if self.labels is None:
            raise AttributeError("This model holds no labels_. Use fit, or predict.")
        if self.lazy_rows is None or self.lazy_rows.partitions is None:
            return self.labels.rows.wrap_labels(self.labels.values)
        if self.by_labeller:
            return self.predict(self.lazy_rows)
        if self.labels.rows.has_order:
            return self.labels.rows.wrap_labels(self.labels.values)
        # A shuffled table may give its rows in any order, so they are known by their values.
        rows = map(_digest, np.asarray(self.lazy_rows.data))
        known = dict(zip(rows, np.asarray(self.labels.values).tolist(), strict=True))
        return self.lazy_rows.partitions.labelled(partial(_look_up, known))

    def open_new(self, X: Any, **reading: Any) -> Samples:
        """Open rows with the fitted features, in their order."""
        source = self.method.as_input(X)
        samples = read_like(source, self.features, self.reading, self.method.name, **reading)
        steps = self.fitted["preprocessing_"]
        if steps != ["pca"] and (steps or not self.method.labels_sparse_rows):
            samples.check_dense("This model")
        return samples

    def open_again(self, X: Any, **reading: Any) -> Samples:
        """Like `open_new`, for rows that are read and weighted as the fitted ones were."""
        source = gathered(X, reading.get("storage_options"))
        earlier = options_again(source, self.input_notes)
        # The fitted features choose the columns.
        return self.open_new(source, **earlier | {"columns": None} | reading)

    def has_fitted(self, samples: Samples) -> bool:
        """Tell, by a pass, whether these are the very rows of the fit."""
        if not self.fitted["fingerprint_"].startswith(f"{samples.shape[0]}x"):
            return False
        steps = Preprocessing.of(self.fitted)
        normalises = self.method.distance.cosine and len(steps.steps) == len(steps.filling().steps)
        rows = Dataset(samples.data, samples.weights, passes=False)
        rows.transform(
            "load-rows", Cleaning(steps.filling(), self.method.nan != "raise", normalises).apply
        )
        return (
            fingerprint_of(samples, inspect(rows, samples, 0).checksum)
            == self.fitted["fingerprint_"]
        )

    def predict(self, samples: Samples) -> Any:
        if samples.partitions is None:
            return samples.rows.wrap_labels(self.label(samples).values)
        labeller = self.method.labeller(self.fitted)
        return samples.partitions.labelled(self._checked(labeller, np.int32))

    def label(self, samples: Samples) -> Labels:
        labeller = self.method.labeller(self.fitted)
        return Labels(self.map(samples, "label-rows", labeller, np.int32), samples.rows)

    def table(self, samples: Samples, columns: Columns | None) -> Any:
        """Return each row's values of these columns as float64; without any, just its label."""
        if columns is None:
            return self.label(samples).values[:, None]
        return self.map(samples, "label-rows", columns.function, np.float64, len(columns.names))

    def map(
        self, samples: Samples, name: str, function: RowFunction, dtype: Any, width: int = 0
    ) -> Any:
        """Check and preprocess rows, and return a value for each, or `width` values."""
        return map_rows(name, self._checked(function, dtype), samples.data, dtype, width)

    def preprocessed(self, samples: Samples) -> Any:
        """Return the rows in the units that the method measures in."""
        if not (preprocessing := Preprocessing.of(self.fitted)).steps:
            return samples.data
        width = preprocessing.width(self.n_features)
        return map_rows(
            "preprocess", partial(_preprocess, preprocessing), samples.data, float, width
        )

    def _checked(self, function: RowFunction, dtype: Any) -> Callable[[np.ndarray, int], Any]:
        omit = self.method.nan != "raise"
        return partial(_apply_to_new_rows, function, Preprocessing.of(self.fitted), omit, dtype)
