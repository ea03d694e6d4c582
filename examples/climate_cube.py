"""Find the regimes of a made-up sea whose seasons differ by latitude, and report on them."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import xarray as xr

import daskcluster as dc

time = pd.date_range("2000-01-01", periods=48, freq="MS")
grid = xr.Dataset(coords={"time": time, "lat": np.arange(-59.5, 60), "lon": np.arange(0.5, 240)})
front = grid.lat + 6 * np.sin(grid.lon / 18)
belt = np.sign(front) * (1.0 * (abs(front) > 18) + (abs(front) > 42))
season = np.cos(2 * np.pi * (grid.time.dt.month - 8) / 12)
sst = (27 - 8 * abs(belt) + 2.5 * belt * season).transpose("time", "lat", "lon")
sst += np.random.default_rng(0).normal(size=sst.shape)
land = ((grid.lon - 70) / 28) ** 2 + ((grid.lat - 15) / 35) ** 2 < 1

sea = xr.Dataset({"sst": sst.where(~land)})
packing = {"dtype": "int16", "scale_factor": 0.01, "_FillValue": -32768, "chunks": (12, 120, 240)}
sea.to_zarr("sst.zarr", mode="w", encoding={"sst": packing}, zarr_format=2)

cells = dc.open_samples("sst.zarr", variable="sst", sample_dims=["lat", "lon"], weights="coslat")
choice = dc.select_k(cells, range(2, 11), nan="omit", random_state=0)
print(choice)
choice.save("regimes.zarr", overwrite=True)
dc.write_report("regimes.zarr", "regimes.html", overwrite=True)

figure, axes = plt.subplots(1, 3, figsize=(12, 3.2), width_ratios=(2, 1, 1), layout="constrained")
dc.plots.label_map(choice.labels, axes[0])
dc.plots.views(choice, axes[1])
dc.plots.cluster_sizes(choice.model, axes[2])
figure.savefig("regimes.png", dpi=90)
