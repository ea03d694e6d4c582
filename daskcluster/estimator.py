"""What every estimator shares: scikit-learn's conventions, labelling new rows, and saving."""

from collections.abc import Callable
from functools import partial
from os import PathLike
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils.validation import check_is_fitted

from daskcluster.blocks.block import Block, as_working_rows
from daskcluster.blocks.scaling import Scaling
from daskcluster.blocks.summary import summarize
from daskcluster.engine.dataset import map_rows
from daskcluster.errors import InputError
from daskcluster.io.readers import open_samples
from daskcluster.io.samples import Samples
from daskcluster.survey import Survey, refuse_flaws

RowFunction = Callable[[np.ndarray], np.ndarray]


def _apply_to_new_rows(
    function: RowFunction, scaling: Scaling | None, omit: bool, rows: np.ndarray, start: int
) -> np.ndarray:
    rows = as_working_rows(rows)
    values = function(rows if scaling is None else scaling.apply(rows))
    # Rows that are not finite show in the result, so clean rows need no check of their own.
    usable = values >= 0 if values.ndim == 1 else np.isfinite(values[:, 0])
    if not usable.all():
        checked = ~usable & ~np.isnan(rows).any(axis=1) if omit else ~usable
        refuse_flaws(summarize(Block(rows[checked], start=start, kept=checked)), whole=False)
    return values


class Clusterer(ClusterMixin, BaseEstimator):
    """Base of the estimators. A subclass has the parameters `nan` and `standardize`."""

    # What `save` keeps: arrays as attribute -> (name in the store, dimensions), and plain values.
    _stored_arrays: ClassVar[dict[str, tuple[str, tuple[str, ...]]]] = {
        "mean_": ("feature_mean", ("feature",)),
        "scale_": ("feature_scale", ("feature",)),
    }
    _stored_values: ClassVar[tuple[str, ...]] = (
        "n_features_in_",
        "n_omitted_",
        "seed_",
        "fingerprint_",
    )
    nan: str
    labels_: Any

    def fit(self, X: Any, y: None = None, sample_weight: Any = None) -> Self:
        raise NotImplementedError

    def _labeller(self) -> RowFunction:
        """Return a picklable function from standardised rows to labels, -1 where not finite."""
        raise NotImplementedError

    def predict(self, X: Any) -> Any:
        """Label rows: at once if they are in memory, and otherwise as a lazy Dask array."""
        samples = self._open_new(X)
        return samples.layout.wrap(self._map(samples, "label-rows", self._labeller(), np.int32))

    def save(self, path: str | PathLike[str], *, overwrite: bool = False) -> None:
        """Write the model, without its training data or labels, as a store for `load`."""
        from daskcluster.io.run_store import write_run

        check_is_fitted(self)
        write_run(path, self, overwrite=overwrite)

    @property
    def _scaling(self) -> Scaling | None:
        return Scaling(self.mean_, self.scale_) if hasattr(self, "scale_") else None

    def _note_input(self, survey: Survey) -> None:
        """Forget any earlier fit, and record what was learnt about the input."""
        for name in [name for name in vars(self) if name.endswith("_") and name[0] != "_"]:
            delattr(self, name)
        self.n_features_in_, self.n_omitted_ = survey.samples.shape[1], survey.n_omitted
        self.seed_, self.fingerprint_ = survey.seed, survey.fingerprint
        if survey.scaling is not None:
            self.mean_, self.scale_ = survey.scaling

    def _open_new(self, X: Any, sample_weight: Any = None) -> Samples:
        check_is_fitted(self)
        samples = open_samples(X, weights=sample_weight)
        if samples.shape[1] != self.n_features_in_:
            raise InputError(
                f"X has {samples.shape[1]} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input. Give the features it was fitted on."
            )
        return samples

    def _map(
        self, samples: Samples, name: str, function: RowFunction, dtype: Any, width: int = 0
    ) -> Any:
        checked = partial(_apply_to_new_rows, function, self._scaling, self.nan == "omit")
        return map_rows(name, checked, samples.data, dtype, width)
