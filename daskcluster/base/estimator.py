"""What every estimator shares: settings, labelling new rows, and saving."""

import inspect
import math
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import is_dataclass
from functools import cached_property, partial
from typing import Any, ClassVar, Self

import numpy as np

from daskcluster.base.preparing import Prepared, quick_fingerprint, refuse_flaws
from daskcluster.compute.block import Block
from daskcluster.compute.conversion import as_working_rows
from daskcluster.compute.scaling import Scaling
from daskcluster.compute.summary import summarize
from daskcluster.engine.dataset import map_rows
from daskcluster.engine.progress import shown_in_notebooks
from daskcluster.io.axes import Axes, is_lazy
from daskcluster.io.origin import check_apart, paths_read
from daskcluster.io.paths import AnyPath, table_format
from daskcluster.io.readers import read_like
from daskcluster.io.samples import Samples
from daskcluster.io.stores.checkpoint import Checkpoint, checkpointed, digest
from daskcluster.io.stores.publishing import check_output

RowFunction = Callable[[np.ndarray], np.ndarray]


def _apply_to_new_rows(
    function: RowFunction,
    scaling: Scaling | None,
    omit: bool,
    dtype: Any,
    rows: np.ndarray,
    start: int,
) -> np.ndarray:
    rows = as_working_rows(rows)
    values = function(rows if scaling is None else scaling.apply(rows))
    # Rows that are not finite show in the result, so clean rows need no check of their own.
    first = values if values.ndim == 1 else values[:, 0]
    usable = (first >= 0) & (first < np.inf)
    if not usable.all():
        checked = ~usable & ~np.isnan(rows).any(axis=1) if omit else ~usable
        refuse_flaws(summarize(Block(rows[checked], start=start, kept=checked)), whole=False)
    return values.astype(dtype, copy=False)


def _scale_rows(scaling: Scaling, rows: np.ndarray, start: int) -> np.ndarray:
    return scaling.apply(as_working_rows(rows))


class Clusterer:
    """Base of the estimators. Each has the parameters `nan`, `standardize` and `checkpoint`."""

    # What `save` keeps: arrays as attribute -> (name in the store, dimensions), and plain values.
    _stored_arrays: ClassVar[dict[str, tuple[str, tuple[str, ...]]]] = {
        "cluster_sizes_": ("cluster_sizes", ("cluster",)),
        "mean_": ("feature_mean", ("feature",)),
        "scale_": ("feature_scale", ("feature",)),
    }
    _stored_values: ClassVar[tuple[str, ...]] = (
        "n_omitted_",
        "seed_",
        "fingerprint_",
    )
    nan: str
    checkpoint: AnyPath | None
    _checkpoint: Checkpoint | None = None  # of the fit
    cluster_sizes_: np.ndarray
    _labelling: tuple[Any, Axes] | None = None  # the fitted rows' labels, flat, and their axes
    _held_labels: Any = None  # the same in the workers' memory, for the job that fitted them
    _fitted_rows: Samples | None = None  # if they are lazy
    _inputs: tuple[str, ...] = ()  # the paths that it was fitted on or loaded from

    def fit(self, X: Any, y: None = None, sample_weight: Any = None) -> Self:
        raise NotImplementedError

    def _labeller(self) -> RowFunction:
        """Return a picklable function from standardised rows to labels, -1 where not finite."""
        raise NotImplementedError

    def _label_columns(
        self, samples: Samples, labelling: Callable[[], Any]
    ) -> tuple[Any, list[str]]:
        """Return the values of a table of labels, as (n_rows, n_columns), and their names."""
        return labelling()[0][:, None], ["label"]

    def _fitted_labeller(self) -> Callable[[np.ndarray, int], np.ndarray]:
        """Return a function from a block of the fitted rows, in any order, to their labels."""
        return self._checked(self._labeller(), np.int32)

    @cached_property
    def labels_(self) -> Any:
        """The fitted rows' labels, on the input's index or grid if it has one."""
        if self._labelling is None:
            raise AttributeError("This model holds no labels_. Use fit, or predict.")
        if self._fitted_rows is not None and self._fitted_rows.partitions is not None:
            return self._fitted_rows.partitions.labelled(self._fitted_labeller())
        labels, rows = self._labelling
        return rows.wrap_labels(labels)

    @shown_in_notebooks
    def predict(self, X: Any, **reading: Any) -> Any:
        """Label rows: at once if they are in memory, and otherwise lazily.

        Features are matched to the fitted ones by name where both have names. Keywords are those
        of `open_samples`.
        """
        samples = self._open_new(X, **reading)
        if samples.partitions is not None:
            return samples.partitions.labelled(self._checked(self._labeller(), np.int32))
        return samples.rows.wrap_labels(self._label(samples)[0])

    @shown_in_notebooks
    def write_labels(
        self,
        X: Any,
        path: AnyPath,
        *,
        overwrite: bool = False,
        checkpoint: AnyPath | None = None,
        **reading: Any,
    ) -> None:
        """Label rows straight into a run store, or into a .parquet, .csv or .tsv table.

        With a `checkpoint` folder, the same call carries on after the labels already written.
        """
        check_apart(path, X, *self._inputs)
        samples = self._open_new(X, **reading)
        model = [getattr(self, name, None) for name in (*self._stored_arrays, *self._stored_values)]
        facts = {"shape": samples.shape, "nan": self.nan, "model": checkpoint and digest(*model)}
        with checkpointed(checkpoint, "label", facts, X, path) as job:
            if job is not None:
                job.begin(data=quick_fingerprint(samples))
            self._write(path, samples, lambda: self._label(samples), None, overwrite, job)

    def _write_fitted(
        self, samples: Samples | None, path: AnyPath, overwrite: bool, choice: Any = None
    ) -> None:
        """Like `write_labels` for the fitted rows, whose labels are already known."""
        check_apart(path, *self._inputs)
        samples = samples and (self._fitted_rows or samples)
        labelling = self._labelling
        if labelling is not None and self._held_labels is not None:
            labelling = self._held_labels, labelling[1]
        self._write(path, samples, lambda: labelling, choice, overwrite, self._checkpoint)

    def _write(
        self,
        path: AnyPath,
        samples: Samples | None,
        labelling: Callable[[], Any],
        choice: Any,
        overwrite: bool,
        job: Checkpoint | None,
    ) -> None:
        rows = labelling()[1] if samples is None else samples.rows
        rows.check_identified()
        if job is not None:
            job.note_names(rows, self._features)
            if job.has_delivered(path):
                return
        if samples is not None and table_format(path):
            from daskcluster.io.stores.label_tables import check_holds_no_data, write_label_table

            check_output(path, overwrite, "file")
            check_holds_no_data(path, samples)
            results, names = self._label_columns(samples, labelling)
            if job is not None and is_lazy(results):  # a table itself cannot be carried on with
                results = job.kept_array("table-rows", results)
            write_label_table(path, samples.rows, results, names, overwrite, job)
        else:
            from daskcluster.io.stores.run_store import write_run

            write_run(path, self, labelling(), choice, overwrite=overwrite, job=job)

    def save(self, path: AnyPath, *, overwrite: bool = False) -> None:
        """Write the model, without its training data or labels, as a store for `load`."""
        from daskcluster.io.stores.run_store import write_run

        self._check_fitted()
        check_apart(path, *self._inputs)
        write_run(path, self, overwrite=overwrite)

    @classmethod
    def _method(cls) -> type:
        """Return our own class, of which this may be a user's subclass."""
        return next(
            base
            for base in cls.__mro__
            if base.__module__.startswith("daskcluster.") and is_dataclass(base)
        )

    def _settings(self) -> dict[str, Any]:
        """Return the parameters that decide the result."""
        names = sorted(inspect.signature(self._method()).parameters)
        return {name: getattr(self, name) for name in names if name != "checkpoint"}

    def _widen_counts(self) -> None:
        """A NumPy integer, such as the largest of some int8 labels, could overflow."""
        vars(self).update((k, int(v)) for k, v in vars(self).items() if isinstance(v, np.integer))

    def _checkpointed(
        self, samples: Samples, **changes: Any
    ) -> AbstractContextManager[Checkpoint | None]:
        facts = {"method": type(self).__name__, "shape": samples.shape} | self._settings() | changes
        facts["standardize"] = bool(facts["standardize"])  # None does the work of False
        return checkpointed(self.checkpoint, "fit", facts, samples)

    def _facts(self) -> dict[str, str]:
        """Return what a summary of the fit shows."""
        sizes = self.cluster_sizes_
        facts = {
            "Rows": f"{sizes.sum():,}, with {self.n_features_in_:,} features",
            "Clusters": f"{len(sizes):,}, of {sizes.min():,} to {sizes.max():,} rows",
        }
        return facts | ({"Rows left out": f"{self.n_omitted_:,}"} if self.n_omitted_ else {})

    def _check_fitted(self) -> None:
        if not hasattr(self, "n_features_in_"):
            from sklearn.exceptions import NotFittedError

            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")

    @property
    def _scaling(self) -> Scaling | None:
        return Scaling(self.mean_, self.scale_) if hasattr(self, "scale_") else None

    def _note_input(self, prepared: Prepared) -> None:
        """Forget any earlier fit, and record what was learnt about the input."""
        for name in [name for name in vars(self) if name.endswith("_") and name[0] != "_"]:
            delattr(self, name)
        self._set_features(prepared.samples.features, prepared.samples.reading)
        self._labelling, self.n_omitted_ = None, prepared.n_omitted
        self.seed_, self.fingerprint_ = prepared.seed, prepared.fingerprint
        self._checkpoint, self._inputs = prepared.checkpoint, paths_read(prepared.samples)
        self._fitted_rows = None if prepared.samples.in_memory else prepared.samples
        if prepared.scaling is not None:
            self.mean_, self.scale_ = prepared.scaling

    def _set_features(self, features: Axes, reading: dict[str, Any]) -> None:
        self._features, self._reading = features, reading
        self.n_features_in_ = math.prod(features.shape)
        if features.names:
            self.feature_names_in_ = np.array(features.names, object)

    def _open_new(self, X: Any, **reading: Any) -> Samples:
        self._check_fitted()
        return read_like(X, self._features, self._reading, type(self).__name__, **reading)

    def _as_seen(self, samples: Samples) -> Any:
        """Return the rows in the units that the model measures in."""
        if self._scaling is None:
            return samples.data
        scale = partial(_scale_rows, self._scaling)
        return map_rows("standardize", scale, samples.data, np.float64, samples.shape[1])

    def _label(self, samples: Samples) -> tuple[Any, Axes]:
        return self._map(samples, "label-rows", self._labeller(), np.int32), samples.rows

    def _map(
        self, samples: Samples, name: str, function: RowFunction, dtype: Any, width: int = 0
    ) -> Any:
        return map_rows(name, self._checked(function, dtype), samples.data, dtype, width)

    def _checked(self, function: RowFunction, dtype: Any) -> Callable[[np.ndarray, int], Any]:
        return partial(_apply_to_new_rows, function, self._scaling, self.nan == "omit", dtype)
