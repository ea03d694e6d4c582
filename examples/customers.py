"""Segment a made-up table of customers that has mixed units and some gaps."""

import numpy as np
import pandas as pd

import daskcluster as dc

rng, n_customers = np.random.default_rng(0), 200_000
typical = np.array([[300, 4, 24], [2400, 6, 52], [900, 30, 35], [250, 3, 68]])
values = typical[rng.integers(4, size=n_customers)] + rng.normal(0, [70, 1, 4], (n_customers, 3))
customers = pd.DataFrame(values, columns=["spend", "visits", "age"])
customers.index = pd.Index([f"C{number:06}" for number in range(n_customers)], name="customer")
customers.loc[customers.sample(frac=0.01, random_state=0).index, "age"] = np.nan

choice = dc.select_k(customers, range(2, 11), standardize=True, nan="omit", random_state=0)
print(choice, choice.centers.round(1), choice.model.nearest_rows(customers, 2), sep="\n\n")

choice.model.write_labels(customers, "segments.csv", overwrite=True)
dc.plots.clusters(choice.model, customers).figure.savefig("customer_clusters.png")
choice.plot()[0].figure.savefig("customer_scores.png")
customers["segment"] = choice.labels  # lines up by index
