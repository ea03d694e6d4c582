"""What a clustering method gives the core. Commands use it alone; estimators inherit it."""

from collections.abc import Callable
from dataclasses import fields
from inspect import signature
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from daskcluster.base.learning import Preparation
from daskcluster.base.planning import Plan
from daskcluster.base.preparing import Needs, Prepared
from daskcluster.base.preprocessing import StoredArrays
from daskcluster.compute.metric import Metric
from daskcluster.io.readers import open_samples
from daskcluster.io.samples import Samples

Fitted = dict[str, Any]  # by the names of the estimator's attributes, such as "inertia_"
RowFunction = Callable[[np.ndarray], np.ndarray]  # picklable, and of preprocessed rows


class Solution(NamedTuple):
    fitted: Fitted  # with "cluster_sizes_" if those are known; otherwise the labels are counted
    n_clusters: int
    labels: Any = None  # int32 for every row of the input; or None, to have the labeller give them
    follows_labeller: bool = False  # whether it would give these same labels


class Columns(NamedTuple):
    """What to write of each row. The first is "label", and so begin all whole numbers' names."""

    function: RowFunction
    names: list[str]


class Method(Preparation):
    """A dataclass of settings, which no fit changes, and the code that is particular to them."""

    name: ClassVar[str]  # of its estimator
    stored_arrays: ClassVar[StoredArrays] = {}
    stored_values: ClassVar[tuple[str, ...]] = ()  # attributes that JSON can hold
    array_settings: ClassVar[dict[str, tuple[str, ...]]] = {}  # their dimensions, if not names
    newer_names: ClassVar[tuple[str, ...]] = ("pca",)  # than the checkpoints of format 1
    finds_noise: ClassVar[bool] = False  # whether it may label a sound row -1

    def open(self, X: Any, weights: Any = None) -> Samples:
        """Open the rows to fit."""
        return open_samples(X, weights=weights)

    def as_input(self, X: Any) -> Any:
        """Turn what the user gave for new rows into something that `open_samples` takes."""
        return X

    def needs(self, samples: Samples) -> Needs:
        """Check the settings, and refuse work that would not fit, without reading a row."""
        raise NotImplementedError

    def plan(self, samples: Samples) -> Plan:
        raise NotImplementedError

    def solve(self, prepared: Prepared) -> Solution:
        """Cluster the rows. Steps that go through the engine's `once` or `run_each` are kept."""
        raise NotImplementedError

    def labeller(self, fitted: Fitted) -> RowFunction:
        """Return what labels new rows, with -1 for those that are not finite."""
        raise NotImplementedError

    def renumbered(self, fitted: Fitted, order: np.ndarray) -> Fitted:
        """Return the attributes that change if cluster `order[i]` becomes cluster i."""
        raise NotImplementedError

    def table_columns(self, fitted: Fitted) -> Columns | None:
        """Return what makes a table's columns, if it has more than the label.

        A method that can give more on request takes keywords for them.
        """
        return None

    def offers_columns(self, keyword: str) -> bool:
        """Tell whether `table_columns` takes this keyword."""
        return keyword in signature(self.table_columns).parameters

    def facts(self, fitted: Fitted) -> dict[str, str]:
        """Return its own lines of a summary."""
        return {}

    @property
    def distance(self) -> Metric:
        return Metric()

    @property
    def labels_sparse_rows(self) -> bool:
        return False

    def settings(self) -> dict[str, Any]:
        """Return those that decide the result. A NumPy integer, which could overflow, widens."""
        names = sorted({field.name for field in fields(self._own_class())} - {"checkpoint"})
        values = {name: getattr(self, name) for name in names}
        return {name: int(v) if isinstance(v, np.integer) else v for name, v in values.items()}

    def bare(self) -> Self:
        """Return a copy that is the method alone, if this is an estimator."""
        return self._own_class()(**self.settings(), checkpoint=self.checkpoint)

    def _own_class(self) -> Any:
        return next(kind for kind in reversed(type(self).__mro__) if "name" in vars(kind))
