"""Sort the months of a made-up ocean into regimes, from a file a year. Needs the netcdf extra."""

import numpy as np
import pandas as pd
import xarray as xr

import daskcluster as dc

rng = np.random.default_rng(0)
lat = xr.DataArray(np.arange(-58.0, 60, 4), dims="lat", attrs={"units": "degrees_north"})
lon = xr.DataArray(np.arange(122.0, 290, 4), dims="lon", attrs={"units": "degrees_east"})
tongue = np.exp(-((lat / 12) ** 2) - ((lon - 240) / 45) ** 2)
is_sea = ((lon - 135) / 22) ** 2 + ((lat + 25) / 14) ** 2 > 1
for year in range(2001, 2021):
    time = pd.date_range(f"{year}-01", periods=12, freq="MS")
    state = xr.DataArray(rng.choice([-2, 0, 3], 4, p=[0.3, 0.5, 0.2]).repeat(3), {"time": time})
    anomaly = (state * tongue + rng.normal(0, 0.3, (12, len(lat), len(lon)))).where(is_sea)
    anomaly.attrs = {"units": "K"}
    xr.Dataset({"anomaly": anomaly}, {"lat": lat, "lon": lon}).to_netcdf(f"sst_{year}.nc")

# Land is missing in every month, so it is dropped. `coslat` weighs the places by their area.
months = dc.open_samples("sst_*.nc", sample_dims="time", weights="coslat")
choice = dc.select_k(months, range(2, 8), pca=10, random_state=0)
print(choice, choice.labels.to_series().tail(), sep="\n")
choice.save("months.zarr", overwrite=True)
dc.write_report("months.zarr", "months.html", "sst_*.nc", overwrite=True)
