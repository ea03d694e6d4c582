"""The choice of k."""

# +1 where higher is better.
CRITERIA = {
    "view_field": 1,
    "inertia": -1,
    "calinski_harabasz": 1,
    "davies_bouldin": -1,
    "silhouette": 1,
}
KEEPS = ("converged", "best-round")
