"""Workbooks, categories, and columns of vectors."""

import sys

import dask.dataframe as dd
import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import command
from numpy.testing import assert_allclose, assert_array_equal

import daskcluster as dc

pytestmark = pytest.mark.usefixtures("here")
MEASURES = ["bill_length_mm", "bill_depth_mm", "flipper_length_mm", "body_mass_g"]


@pytest.fixture
def penguins(data_folder):
    return pd.read_csv(data_folder / "files/penguins.csv")


@pytest.mark.parametrize("form", ["frame", "categories", "dask", "csv", "parquet", "xlsx"])
def test_categories_become_the_same_indicators_in_every_form(penguins, form):
    source = {
        "frame": lambda: penguins,
        "categories": lambda: penguins.astype({"island": "category", "sex": "category"}),
        "dask": lambda: dd.from_pandas(penguins, npartitions=5),
        "csv": lambda: penguins.to_csv("t.csv", index=False) or "t.csv",
        "parquet": lambda: penguins.to_parquet("t.parquet", row_group_size=50) or "t.parquet",
        "xlsx": lambda: penguins.to_excel("t.xlsx", index=False) or "t.xlsx",
    }[form]()
    samples = dc.open_samples(source, columns=MEASURES, categorical=["island", "sex"])
    expected = pd.get_dummies(penguins.drop(columns="species"), prefix_sep="=", dtype=float)
    expected.loc[penguins.sex.isna(), ["sex=FEMALE", "sex=MALE"]] = np.nan
    assert samples.features.names == list(expected)
    assert_array_equal(samples.data, expected)


def test_a_model_reads_new_categories_as_it_was_fitted(penguins):
    rows = dc.open_samples(penguins, columns=MEASURES, categorical="island")
    model = dc.KMeans(3, standardize=True, nan="impute", random_state=0).fit(rows)
    shares = pd.crosstab(model.labels_, penguins.island, normalize="index")
    assert_allclose(model.centers.filter(like="island="), shares, atol=1e-12)
    assert dc.metrics.adjusted_rand_score(penguins.species, model.labels_) > 0.6
    model.save("model.zarr")
    model = dc.load("model.zarr")
    penguins[penguins.island == "Dream"].to_csv("dream.csv", index=False)
    assert_array_equal(
        model.predict("dream.csv"), model.predict(penguins)[penguins.island == "Dream"]
    )
    with pytest.warns(dc.InputWarning, match="'Anvers', which the fit never saw"):
        assert (model.predict(penguins.assign(island="Anvers")) >= 0).all()


def test_too_many_categories_are_refused():
    table = pd.DataFrame({"x": np.random.default_rng(0).random(500), "code": range(500)})
    with pytest.raises(dc.InputError, match="over 200 categories"):
        dc.open_samples(table, categorical="code")


@pytest.mark.filterwarnings("ignore:Skipped 1 line")
def test_a_workbook_as_people_keep_it(data_folder):
    table = pd.read_csv(data_folder / "files/mall_customers.csv")
    book = openpyxl.Workbook()
    sheet = book.active
    sheet.title = "Clientes"
    sheet["B2"] = "Customers, last quarter"
    for number, row in enumerate([list(table), *table.itertuples(index=False)], 4):
        for column, value in enumerate(row, 2):
            sheet.cell(number, column, value)
    book.create_sheet("Empty")
    book.save("mall.xlsx")
    columns = "--columns", ",".join(table.columns[-2:])
    for source, out in [
        ("mall.xlsx", "a.csv"),
        (data_folder / "files/mall_customers.csv", "b.csv"),
    ]:
        assert command("select-k", source, *columns, "--k", "2:8", "--out", out)["best_k"] == 5
    pd.testing.assert_frame_equal(pd.read_csv("a.csv"), pd.read_csv("b.csv"))

    book["Empty"]["A1"] = "notes"
    sheet["F9"] = "see note"
    book.save("mall.xlsx")
    with pytest.raises(dc.InputError, match=r"sheets 'Clientes', 'Empty'.*--sheet"):
        dc.open_samples("mall.xlsx")
    with pytest.raises(dc.InputError, match=r"\b9\b.*'see note'"):
        dc.open_samples("mall.xlsx", sheet="clientes", columns=list(table.columns[-2:]))


@pytest.mark.parametrize(
    ("module", "name", "extra"),
    [("python_calamine", "t.xlsx", "excel"), ("h5py", "t.h5ad", "anndata")],
)
def test_a_missing_extra_and_a_damaged_file_are_named(module, name, extra, here, monkeypatch):
    (here / name).write_text("nonsense")
    with pytest.raises(dc.InputError, match=f"{name} cannot be read"):
        dc.open_samples(name)
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(dc.InputError, match=f"Install daskcluster's {extra} extra"):
        dc.open_samples(name)


def spark_vectors(cells):
    """The struct of Spark's `VectorUDT`."""
    fields = {
        "type": pa.int8(),
        "size": pa.int32(),
        "indices": pa.list_(pa.int32()),
        "values": pa.list_(pa.float64()),
    }
    return pa.array(cells, pa.struct(fields))


def test_spark_vectors_dense_and_sparse_in_one_column():
    cells = [
        {"type": 1, "values": [1.0, 2.0, 3.0]},
        {"type": 0, "size": 3, "indices": [0, 2], "values": [4.0, 5.0]},
        None,
        {"type": 0, "size": 3, "indices": [], "values": []},
    ]
    pq.write_table(pa.table({"features": spark_vectors(cells)}), "t.parquet")
    expected = [[1, 2, 3], [4, 0, 5], [np.nan] * 3, [0, 0, 0]]
    assert_array_equal(dc.open_samples("t.parquet").data, expected)
    wide = [{"type": 0, "size": 2**18, "indices": [7], "values": [1.0]}]
    with pytest.raises(dc.InputError, match="limit is 4,096"):
        dc.open_samples(pa.table({"features": spark_vectors(wide)}))


def test_arrow_tensors():
    images = np.random.default_rng(0).random((30, 2, 3), np.float32)
    table = pa.table({"image": pa.FixedShapeTensorArray.from_numpy_ndarray(images)})
    pq.write_table(table, "t.parquet", row_group_size=7)
    for source in (table, "t.parquet"):
        data = dc.open_samples(source).data
        assert data.dtype == np.float32
        assert_array_equal(data, images.reshape(30, 6))
