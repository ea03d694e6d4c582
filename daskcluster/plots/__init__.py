"""Pictures of a clustering. Each returns Matplotlib axes, and draws on yours if you pass them."""

from daskcluster.plots.dendrograms import dendrogram
from daskcluster.plots.images import affinity, before_after, label_map
from daskcluster.plots.points import boundaries, center_paths, clusters
from daskcluster.plots.profiles import centers
from daskcluster.plots.summaries import cluster_sizes, scores, views

__all__ = [
    "affinity",
    "before_after",
    "boundaries",
    "center_paths",
    "centers",
    "cluster_sizes",
    "clusters",
    "dendrogram",
    "label_map",
    "scores",
    "views",
]
