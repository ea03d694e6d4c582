"""Scores of a clustering, computed blockwise. Rows in cluster -1 are left out of all of them."""

from daskcluster.metrics.external import (
    adjusted_rand_score,
    clustering_error,
    external_scores,
    fowlkes_mallows_score,
    jaccard_index,
    normalized_mutual_info_score,
    purity_score,
    rand_score,
)
from daskcluster.metrics.internal import (
    calinski_harabasz_score,
    davies_bouldin_score,
    dunn_index,
    internal_scores,
    silhouette_score,
)

__all__ = [
    "adjusted_rand_score",
    "calinski_harabasz_score",
    "clustering_error",
    "davies_bouldin_score",
    "dunn_index",
    "external_scores",
    "fowlkes_mallows_score",
    "internal_scores",
    "jaccard_index",
    "normalized_mutual_info_score",
    "purity_score",
    "rand_score",
    "silhouette_score",
]
