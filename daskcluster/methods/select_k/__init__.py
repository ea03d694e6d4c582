"""The choice of k."""

# +1 where higher is better.
CRITERIA = {
    "view_field": 1,
    "inertia": -1,
    "calinski_harabasz": 1,
    "davies_bouldin": -1,
    "silhouette": 1,
}
MIXTURE_CRITERIA = {"bic": -1, "aic": -1}
SIGNS = CRITERIA | MIXTURE_CRITERIA
METHODS = ("kmeans", "mixture")
KEEPS = ("converged", "best-round")
