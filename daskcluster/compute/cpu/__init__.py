"""Each row's nearest centre, and each cluster's totals."""
