"""Cluster handwritten digits by their principal components; the centres are still pictures."""

import xarray as xr
from sklearn.datasets import load_digits

import daskcluster as dc

digits = load_digits()
images = xr.DataArray(digits.images, dims=["image", "row", "column"], name="ink")
rows = dc.open_samples(images, sample_dims="image")

model = dc.KMeans(10, pca=0.9, random_state=0).fit(rows)
print(f"{len(model.components_)} components of {model.n_features_in_} pixels")
print(f"error against the digits: {dc.metrics.clustering_error(digits.target, model.labels_):.0%}")
model.save("digits.zarr", overwrite=True)
dc.write_report("digits.zarr", "digits.html", rows, overwrite=True)
