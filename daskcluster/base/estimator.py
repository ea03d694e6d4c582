"""scikit-learn's conventions on a method. Commands do without, and so start sooner."""

from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.exceptions import NotFittedError

from daskcluster.base.display import facts_table
from daskcluster.base.fitting import fit
from daskcluster.base.method import Method
from daskcluster.base.result import Result
from daskcluster.engine.progress import shown_in_notebooks
from daskcluster.io.origin import check_apart
from daskcluster.io.paths import AnyPath


class Estimator(Method, ClusterMixin, BaseEstimator):
    @classmethod
    def from_result(cls, result: Result) -> Self:
        method = result.method
        return cls(**method.settings(), checkpoint=method.checkpoint)._adopt(result)

    @shown_in_notebooks
    def fit(self, X: Any, y: None = None) -> Self:
        """Cluster `X`, which is anything that `open_samples` takes."""
        return self._adopt(fit(self.bare(), X, job_name=type(self).__name__))

    def _adopt(self, result: Result) -> Self:
        for name in [name for name in vars(self) if name.endswith("_") and name[0] != "_"]:
            delattr(self, name)
        self.__dict__.update(result.fitted, n_features_in_=result.n_features)
        if result.features.names:
            self.feature_names_in_ = np.array(result.features.names, object)
        self._result = replace(result, held_labels=None, checkpoint=None)
        return self

    @property
    def result_(self) -> Result:
        """The fit as stores and plots take it, with any later changes to these attributes."""
        if not hasattr(self, "_result"):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        fitted = {name: getattr(self, name) for name in self._result.fitted}
        return replace(self._result, method=self, fitted=fitted)

    @cached_property
    def labels_(self) -> Any:
        """The fitted rows' labels, on the input's index or grid if it has one."""
        return self.result_.placed_labels()

    @shown_in_notebooks
    def predict(self, X: Any, **reading: Any) -> Any:
        """Label rows: at once if they are in memory, and otherwise lazily.

        Features are matched to the fitted ones by name where both have names. Keywords are those
        of `open_samples`.
        """
        result = self.result_
        return result.predict(result.open_new(X, **reading))

    @shown_in_notebooks
    def describe(self, X: Any = None, **reading: Any) -> Any:
        """Return a table of what each cluster of these rows is like; without any, of the fit.

        Its columns are `rows`, `share`, `weighted_share`, `spread`, `summary` and `typical_rows`;
        `mean`, `std` and `effect` for each feature; and `other` and `other_effect` for a table's
        unused columns. An effect is the gap from all rows' mean, in their standard deviations.
        """
        from daskcluster.base.describing import describe, describe_fit

        result = self.result_
        return (
            describe_fit(result) if X is None else describe(result, result.open_again(X, **reading))
        )

    @shown_in_notebooks
    def compare(self, X: Any, **reading: Any) -> Any:
        """Return each cluster's share of new rows and their mean distance, beside the fit's."""
        from daskcluster.base.comparing import compare

        result = self.result_
        columns = self.table_columns(result.fitted)
        return compare(result, result.table(result.open_new(X, **reading), columns), columns)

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
        """Label rows straight into a run store, a table (.parquet, .csv) or a map (.tif, .nc).

        With a `checkpoint` folder, the same call carries on after the labels already written.
        """
        from daskcluster.base.storing import write_new

        check_apart(path, X)
        write_new(self.result_, self.result_.open_new(X, **reading), path, overwrite, checkpoint)

    def save(self, path: AnyPath, *, overwrite: bool = False) -> None:
        """Write the model, without its training data or labels, as a store for `load`."""
        from daskcluster.base.storing import save

        save(self.result_, path, overwrite)

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        if not hasattr(self, "_result"):
            return super()._repr_mimebundle_(**options)
        return {
            "text/plain": repr(self),
            "text/html": facts_table(self.result_.facts(), repr(self)),
        }

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.nan != "raise"
        tags.input_tags.sparse = bool(self.pca) and not self.standardize and self.nan != "impute"
        return tags


class WeightedEstimator(Estimator):
    @shown_in_notebooks
    def fit(self, X: Any, y: None = None, sample_weight: Any = None) -> Self:
        """Cluster `X`, which is anything that `open_samples` takes."""
        return self._adopt(fit(self.bare(), X, sample_weight, job_name=type(self).__name__))

    def fit_predict(self, X: Any, y: None = None, sample_weight: Any = None) -> Any:
        return self.fit(X, sample_weight=sample_weight).labels_
