"""Find the kinds of made-up cells from their sparse counts. Needs the anndata extra."""

import anndata
import numpy as np
import pandas as pd
from scipy import sparse

import daskcluster as dc

rng = np.random.default_rng(0)
kinds = rng.choice(5, 4000, p=[0.4, 0.3, 0.15, 0.1, 0.05])
rates = rng.gamma(0.3, 0.3, 2000) + 3 * (rng.random((5, 2000)) < 0.02)
counts = sparse.csr_array(rng.poisson(rates[kinds] * rng.lognormal(0, 0.3, (4000, 1))))
obs = pd.DataFrame({"donor": pd.Categorical(rng.choice(["A", "B"], 4000))})
obs["counts"] = counts.sum(axis=1)
obs.index = [f"cell-{number}" for number in range(4000)]
genes = pd.DataFrame(index=[f"G{number}" for number in range(2000)])
anndata.AnnData(counts.log1p().astype(np.float32), obs, genes).write_h5ad("cells.h5ad")

choice = dc.select_k("cells.h5ad", range(2, 10), metric="cosine", pca=20, random_state=0)
print(choice, *choice.model.describe()["summary"], sep="\n")
choice.model.write_labels("cells.h5ad", "kinds.csv", overwrite=True)
choice.save("kinds.zarr", overwrite=True)
dc.write_report("kinds.zarr", "kinds.html", "cells.h5ad", overwrite=True)
