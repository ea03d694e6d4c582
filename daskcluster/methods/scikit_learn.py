"""The public estimators: each method, with scikit-learn's conventions added.

Commands and workers use the methods alone, since importing scikit-learn takes most of a second.
"""

from typing import Any

from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    ClusterMixin,
    TransformerMixin,
)

from daskcluster.base.display import facts_table
from daskcluster.base.estimator import Clusterer
from daskcluster.methods.kernel.functions import GIVEN
from daskcluster.methods.kernel_kmeans import method as kernel_kmeans
from daskcluster.methods.kmeans import method as kmeans
from daskcluster.methods.max_margin import method as max_margin
from daskcluster.methods.spectral import method as spectral
from daskcluster.methods.subspace import method as subspace


class _Estimator(Clusterer, ClusterMixin, BaseEstimator):
    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls.__doc__ = cls.__doc__ or cls.__bases__[0].__doc__

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        if not hasattr(self, "cluster_sizes_"):
            return super()._repr_mimebundle_(**options)
        return {"text/plain": repr(self), "text/html": facts_table(self._facts(), repr(self))}

    def __sklearn_tags__(self) -> Any:
        tags, kernel = super().__sklearn_tags__(), getattr(self, "kernel", None)
        tags.input_tags.allow_nan = self.nan == "omit"
        tags.input_tags.pairwise = isinstance(kernel, str) and kernel in GIVEN
        return tags


class KMeans(kmeans.KMeans, ClassNamePrefixFeaturesOutMixin, TransformerMixin, _Estimator):
    transform = kmeans.KMeans.transform  # `set_output` wraps only a class's own

    def fit_predict(self, X: Any, y: None = None, sample_weight: Any = None) -> Any:
        return self.fit(X, sample_weight=sample_weight).labels_

    def fit_transform(self, X: Any, y: None = None, sample_weight: Any = None) -> Any:
        return self.fit(X, sample_weight=sample_weight).transform(X)

    @property
    def _n_features_out(self) -> int:
        return len(self.cluster_centers_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class KernelKMeans(kernel_kmeans.KernelKMeans, _Estimator):
    pass


class SpectralClustering(spectral.SpectralClustering, _Estimator):
    pass


class MaxMarginClustering(max_margin.MaxMarginClustering, _Estimator):
    pass


class SubspaceClustering(subspace.SubspaceClustering, _Estimator):
    pass
