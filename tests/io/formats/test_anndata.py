import anndata
import numpy as np
import pandas as pd
import pytest
from helpers import command, make_documents, recovered
from numpy.testing import assert_array_equal

import daskcluster as dc
from daskcluster.compute.rows import dense
from daskcluster.io.formats import annotated

pytestmark = [pytest.mark.usefixtures("here"), pytest.mark.filterwarnings("ignore::UserWarning")]


@pytest.fixture
def cells():
    counts, kinds = make_documents(300, 200)
    obs = pd.DataFrame(
        {"kind": pd.Categorical(np.array(["B", "NK", "T"])[kinds]), "depth": counts.sum(axis=1)},
        [f"AAAC-{number}" for number in range(300)],
    )
    cells = anndata.AnnData(counts, obs, pd.DataFrame(index=[f"gene{i}" for i in range(200)]))
    cells.obsm["X_umap"] = np.random.default_rng(0).normal(size=(300, 2)) + 20 * kinds[:, None]
    cells.layers["dense"] = counts.toarray()
    cells.layers["by_columns"] = counts.tocsc()
    return cells


@pytest.mark.parametrize("form", ["object", "cells.h5ad", "cells.zarr", "backed"])
def test_every_matrix_in_every_form(cells, form, monkeypatch):
    monkeypatch.setattr(annotated, "BLOCK_BYTES", 8000)
    cells.write_h5ad("cells.h5ad")
    cells.write_zarr("cells.zarr")
    source = {"object": cells, "backed": anndata.read_h5ad("cells.h5ad", "r")}.get(form, form)
    for variable in (None, "layers/dense", "layers/by_columns"):
        samples = dc.open_samples(source, variable=variable)
        assert samples.is_sparse == (variable != "layers/dense")
        assert samples.features.names == list(cells.var_names)
        data = samples.data if samples.in_memory else samples.data.compute()
        assert_array_equal(dense(data), cells.X.toarray())
    model = dc.KMeans(3).fit(dc.open_samples(source, variable="obsm/X_umap"))
    assert list(model.labels_.index) == list(cells.obs_names)
    assert recovered(model.predict(source), cells.obs.kind.cat.codes)
    with pytest.raises(dc.InputError, match=r"it has 'X', .*'obsm/X_umap'"):
        dc.open_samples(source, variable="X_pca")


def test_from_a_file_to_named_labels_on_workers(cells, connect):
    cells.write_h5ad("cells.h5ad")
    with connect() as client:
        outputs = (
            "--out",
            "run.zarr",
            "--table",
            "labels.csv",
            "--scheduler",
            client.scheduler.address,
        )
        result = command("select-k", "cells.h5ad", "--k", "2:6", "--pca", 5, *outputs)
    assert result["best_k"] == 3
    table = pd.read_csv("labels.csv", index_col="cell")
    assert recovered(table.label[cells.obs_names], cells.obs.kind.cat.codes)
    model = dc.load("run.zarr")
    assert_array_equal(model.predict(cells[:, ::-1].copy()), table.label)  # genes go by name
    kinds = model.describe("cells.h5ad")["other"].filter(like="kind=")
    assert_array_equal(kinds.max(axis=1), 1)


@pytest.mark.parametrize("path", ["cells.h5ad", "cells.zarr"])
def test_true_labels_come_from_obs_by_the_cells_names(cells, path):
    cells.write_h5ad("fitted.h5ad")
    command("kmeans", "fitted.h5ad", "--variable", "obsm/X_umap", "--k", 3, "--out", "run.zarr")
    backwards = cells[::-1].copy()
    (backwards.write_h5ad if path.endswith("h5ad") else backwards.write_zarr)(path)
    scores = command("score", "run.zarr", "--truth", path, "--truth-column", "kind")
    assert scores["adjusted_rand"] == 1
