"""Segment a made-up workbook of customers, with mixed units, categories and gaps.

It needs the excel extra.
"""

import numpy as np
import pandas as pd

import daskcluster as dc

rng = np.random.default_rng(0)
kinds = rng.choice(4, 5000, p=[0.4, 0.1, 0.2, 0.3])
typical = np.array([[300, 4, 24], [2400, 6, 52], [900, 30, 35], [250, 3, 68]])
values = typical[kinds] + rng.normal(0, [70, 1, 4], (5000, 3))
customers = pd.DataFrame(values.round(), columns=["spend", "visits", "age"])
customers.insert(0, "customer_id", [f"C{number:04}" for number in customers.index])
customers["plan"] = np.array(["basic", "plus", "plus", "senior"])[kinds]
customers["left"] = rng.random(5000) < np.array([0.3, 0.02, 0.05, 0.1])[kinds]
customers.loc[customers.sample(frac=0.01, random_state=0).index, "visits"] = np.nan
customers.to_excel("customers.xlsx", index=False)

rows = dc.open_samples("customers.xlsx", columns=["spend", "visits", "age"], categorical="plan")
choice = dc.select_k(rows, range(2, 11), standardize=True, nan="impute", random_state=0)
segments = choice.model.describe("customers.xlsx")
print(choice, *segments["summary"], segments["other"].round(2), sep="\n")

choice.model.write_labels("customers.xlsx", "segments.csv", overwrite=True)
choice.save("segments.zarr", overwrite=True)
dc.write_report("segments.zarr", "segments.html", "customers.xlsx", overwrite=True)
