"""Refit made-up sensor readings each night under the same numbers, and watch them drift."""

import numpy as np
import pandas as pd

import daskcluster as dc

rng = np.random.default_rng(0)
modes = np.array([[20, 1.0], [60, 1.2], [65, 4.0]])


def readings(shares, warming=0):
    values = modes[rng.choice(3, 20_000, p=shares)] + rng.normal(0, [3, 0.2], (20_000, 2))
    return pd.DataFrame(np.add(values, [warming, 0]), columns=["temperature", "vibration"])


monday = dc.KMeans(3, standardize=True, random_state=0).fit(readings([0.5, 0.3, 0.2]))
monday.save("monday.zarr", overwrite=True)

new = readings([0.2, 0.3, 0.5], warming=6)
print(monday.compare(new).round(2))  # other shares, and further from the centres

tuesday = dc.KMeans(3, init="monday.zarr", standardize=True).fit(new)
print(f"{(tuesday.labels_ == monday.predict(new)).mean():.0%} keep their number")
tuesday.save("tuesday.zarr", overwrite=True)
dc.write_report("tuesday.zarr", "tuesday.html", new, overwrite=True)
