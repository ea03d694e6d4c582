"""Write the small, made-up files that the manual's examples read, in the current folder."""

import numpy as np
import pandas as pd
import xarray as xr
import zarr
from PIL import Image
from sklearn.datasets import make_moons


def three_groups(rng):
    groups = rng.permutation(np.repeat([0, 1, 2], [300, 200, 100]))
    centers = np.array([[0, 0, 0, 0], [12, 0, 5, 0], [0, 12, 0, -5]])
    return centers[groups] + rng.normal(size=(600, 4)), groups


def customers(rng, sizes, price=1.0):
    kinds = rng.permutation(np.repeat([0, 1, 2], sizes))
    typical = np.array([[300, 4, 28], [900, 30, 40], [2400, 8, 58]])
    values = (typical[kinds] + rng.normal(0, [70, 1.2, 3], (len(kinds), 3))) * [price, 1, 1]
    table = pd.DataFrame(values.round(), columns=["spend", "visits", "age"]).astype("Int64")
    table.insert(0, "customer_id", [f"C{number:03}" for number in table.index])
    table["plan"] = np.where(rng.random(len(kinds)) < 0.1 + 0.4 * kinds, "plus", "basic")
    table.loc[2::100, "age"] = pd.NA
    return table


def sea(rng):
    """Three belts of latitude with their own warmth and seasons, and an island."""
    time = pd.date_range("2000-01-01", periods=24, freq="MS")
    grid = xr.Dataset(
        coords={"time": time, "lat": np.arange(1.0, 60, 2), "lon": np.arange(1.0, 80, 2)}
    )
    belt = np.floor((grid.lat + 4 * np.sin(grid.lon / 8)) / 22).clip(0, 2)
    season = np.cos(2 * np.pi * (grid.time.dt.month - 8) / 12)
    sst = (27 - 8 * belt + 2.5 * belt * season).transpose("time", "lat", "lon")
    is_land = np.hypot(grid.lat - 30, grid.lon - 25) < 10
    return xr.Dataset({"sst": (sst + rng.normal(size=sst.shape)).where(~is_land)})


def moons_among_noise(rng):
    return np.r_[make_moons(600, noise=0.04, random_state=0)[0], rng.uniform(-1.5, 2.5, (30, 2))]


def three_planes(rng):
    planes = [rng.normal(size=(n, 2)) @ rng.normal(size=(2, 10)) for n in (120, 100, 80)]
    return np.concatenate(planes) + rng.normal(0, 0.001, (300, 10))


rng = np.random.default_rng(0)
rows, groups = three_groups(rng)
zarr.create_array("data.zarr", data=rows, overwrite=True)
np.save("truth.npy", groups)
customers(rng, [500, 300, 200]).to_csv("customers.csv", index=False)
customers(rng, [250, 300, 450], price=1.1).to_csv("customers_later.csv", index=False)
sea(rng).to_zarr("sst.zarr", mode="w", zarr_format=2)
np.save("moons.npy", moons_among_noise(rng))
np.save("planes.npy", three_planes(rng))
ramp = Image.linear_gradient("L")
Image.merge("RGB", (ramp, ramp.rotate(90), Image.radial_gradient("L"))).save("picture.png")
print("Wrote the sample files. docs/first-steps.md says what each holds.")
