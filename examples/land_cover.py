"""Classify a made-up satellite scene, and write a map for any GIS. Needs the raster extra."""

import numpy as np
import rasterio
from rasterio.transform import from_origin
from scipy.ndimage import gaussian_filter

import daskcluster as dc

rng = np.random.default_rng(0)
height = gaussian_filter(rng.normal(size=(400, 600)), 25)
cover = np.digitize(height, np.quantile(height, [0.2, 0.45, 0.85]))
water, field, forest, rock = [
    [600, 500, 300, 200],
    [700, 1100, 1000, 3000],
    [300, 600, 400, 3900],
    [1900, 2100, 2300, 2600],
]
bands = np.array([water, field, forest, rock])[cover] + rng.normal(0, 60, (*cover.shape, 4))
bands[np.add.outer(range(400), range(600)) < 120] = 0  # outside the swath
place = {"crs": "EPSG:32633", "transform": from_origin(500_000, 5_200_000, 30, 30)}
with rasterio.open(
    "scene.tif", "w", "GTiff", 600, 400, 4, dtype="uint16", nodata=0, **place
) as tif:
    tif.write(bands.clip(0).transpose(2, 0, 1))
    tif.descriptions = "blue", "green", "red", "near infrared"

choice = dc.select_k("scene.tif", range(2, 9), nan="omit", random_state=0)
print(choice, *choice.model.describe()["summary"], sep="\n")
choice.model.write_labels("scene.tif", "cover.tif", overwrite=True)
choice.save("cover.zarr", overwrite=True)
dc.write_report("cover.zarr", "cover.html", "scene.tif", overwrite=True)
