"""The steps that rows take before a method sees them, in a fit and in `predict` alike."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

import numpy as np

from daskcluster.compute.block import Block
from daskcluster.compute.filling import Filling
from daskcluster.compute.projection import Projection
from daskcluster.compute.scaling import Scaling
from daskcluster.compute.sphere import Sphere

StoredArrays = dict[str, tuple[str, tuple[str, ...]]]  # attribute -> (stored name, dimensions)


class Step(Protocol):
    """A named tuple of arrays, learnt from the fitted rows. It may change their width."""

    def apply(self, rows: np.ndarray) -> np.ndarray: ...

    def undo(self, points: np.ndarray) -> np.ndarray: ...


_EACH = ("feature",)
_SCALING: StoredArrays = {"mean_": ("feature_mean", _EACH), "scale_": ("feature_scale", _EACH)}
_FILLING: StoredArrays = {
    "dropped_features_": ("feature_dropped", _EACH),
    "imputed_values_": ("feature_imputed", _EACH),
}
_PROJECTION: StoredArrays = {
    "pca_mean_": ("pca_mean", _EACH),
    "components_": ("components", ("pca_component", "feature")),
    "explained_variance_ratio_": ("explained_variance_ratio", ("pca_component",)),
}
# Each kind of step under its stored name, with the fitted attributes that hold its fields.
STEPS: dict[str, tuple[Any, StoredArrays]] = {
    "fill": (Filling, _FILLING),
    "standardize": (Scaling, _SCALING),  # which also weighs the features
    "weigh": (Scaling, _SCALING),
    "sphere": (Sphere, {"radians_": ("feature_radians", _EACH)}),
    "pca": (Projection, _PROJECTION),
}


class Preprocessing(NamedTuple):
    steps: Mapping[str, Step] = {}

    @classmethod
    def of(cls, fitted: Mapping[str, Any]) -> Preprocessing:
        kinds = {name: STEPS[name] for name in fitted["preprocessing_"]}
        return cls({name: kind(*map(fitted.__getitem__, at)) for name, (kind, at) in kinds.items()})

    def attributes(self) -> dict[str, Any]:
        fitted: dict[str, Any] = {"preprocessing_": list(self.steps)}
        for name, step in self.steps.items():
            fitted.update(zip(STEPS[name][1], step, strict=True))  # type: ignore[call-overload]
        return fitted

    def apply(self, rows: np.ndarray) -> np.ndarray:
        for step in self.steps.values():
            rows = step.apply(rows)
        return rows

    def width(self, n_features: int) -> int:
        """Return what becomes of so many features."""
        return self.apply(np.zeros((1, n_features))).shape[1]

    def filling(self) -> Preprocessing:
        """Return the part that comes before rows are checked."""
        return self.only("fill")

    def only(self, *names: str) -> Preprocessing:
        return Preprocessing({name: step for name, step in self.steps.items() if name in names})

    def undo(self, points: np.ndarray) -> np.ndarray:
        for step in reversed(list(self.steps.values())):
            points = step.undo(points)
        return points


def apply_to_block(block: Block, step: Step) -> Block:
    return block.with_rows(step.apply(block.rows))
