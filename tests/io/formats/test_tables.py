"""pandas and Dask tables, Parquet and CSV, in and out."""

import csv
import gzip
from decimal import Decimal

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import xarray as xr
from helpers import make_blobs, recovered, run_cli, squares
from numpy.testing import assert_allclose, assert_array_equal

import daskcluster as dc
from daskcluster.io.formats import csv_reading
from daskcluster.io.stores import zarr_writing

ROWS, GROUPS = make_blobs()
FEATURES = ["spend", "embedding"]


def customers():
    table = pd.DataFrame(
        {
            "id": np.arange(600)[::-1] * 7,
            "note": ["a, b", "c"] * 300,
            "spend": pd.array(ROWS[:, 0], "Float64"),
            "embedding": list(ROWS[:, 1:].astype("f4")),
        }
    )
    table.loc[5, "spend"], table.at[9, "embedding"] = pd.NA, None
    return table


EXPECTED = np.where(np.isin(np.arange(600), [5, 9]), -1, GROUPS)


def fit(source, **reading):
    return dc.KMeans(3, nan="omit", random_state=0).fit(dc.open_samples(source, **reading))


@pytest.fixture(params=["pandas", "dask", "file", "folder"])
def table(request, tmp_path):
    indexed = customers().set_index("id")
    if request.param == "file":
        customers().to_parquet(tmp_path / "t.parquet", row_group_size=70)
    elif request.param == "folder":
        (tmp_path / "t.parquet").mkdir()
        (tmp_path / "t.parquet" / "_SUCCESS").touch()
        for part in range(12):
            indexed.iloc[part * 50 : part * 50 + 50].to_parquet(
                tmp_path / f"t.parquet/part.{part}.parquet"
            )
    elif request.param == "dask":
        indexed.to_parquet(tmp_path / "t.parquet", row_group_size=250, index=True)
        return dd.read_parquet(tmp_path / "t.parquet", split_row_groups=True)
    return indexed if request.param == "pandas" else tmp_path / "t.parquet"


def test_features_by_name_and_labels_on_the_index(table):
    model = fit(table, columns=FEATURES)
    labels = model.labels_ if isinstance(table, pd.DataFrame) else model.labels_.compute()
    assert_array_equal(labels.index, customers().id)
    assert recovered(labels, EXPECTED)
    assert_array_equal(np.asarray(model.labels_), model.predict(customers()[FEATURES[::-1]]))
    assert list(model.centers) == ["spend", "embedding[0]", "embedding[1]", "embedding[2]"]
    assert_allclose(model.centers.iloc[0], ROWS[labels == 0].mean(axis=0), atol=1e-6)


def test_columns_that_are_left_out_are_named(table):
    with pytest.warns(dc.InputWarning, match=r"'note' \(text\); using 'spend', 'embedding'"):
        assert recovered(fit(table).labels_, EXPECTED)
    with pytest.raises(dc.InputError, match="'note' holds text"):
        fit(table, columns=["spend", "note"])
    with pytest.raises(dc.InputError, match=r"no column 'age'; there are .*'spend'"):
        fit(table, columns=["age"])


def test_ids_reach_every_output(table, tmp_path, connect):
    with connect():
        model = fit(table, columns=FEATURES)
        for name in ("out.zarr", "out.parquet", "out.csv"):
            model.write_labels(table, tmp_path / name)
    stored = (
        xr.open_zarr(tmp_path / "out.zarr")
        .labels.to_dataframe()
        .rename(columns={"labels": "label"})
    )
    for written in (
        stored,
        pd.read_parquet(tmp_path / "out.parquet"),
        pd.read_csv(tmp_path / "out.csv"),
    ):
        assert_array_equal(written.id, customers().id)
        assert_array_equal(written.label, np.asarray(model.labels_))
    nearest = np.sqrt(squares(ROWS, model.cluster_centers_).min(axis=1))
    assert_allclose(written.distance, np.where(EXPECTED < 0, np.nan, nearest), atol=1e-5)


@pytest.mark.parametrize("name", ["id", "Customer ID", "userId", "Unnamed: 0", "anything"])
def test_ids_are_not_clustered_on(name):
    table = pd.DataFrame({name: np.arange(600) + 1000, "paid": ROWS[:, 0], "grid": ROWS[:, 1]})
    with pytest.warns(dc.InputWarning, match=r"\(an id\); using 'paid', 'grid'"):
        assert recovered(fit(table).labels_, GROUPS)
    assert fit(table, columns=[name, "paid"]).n_features_in_ == 2


def test_every_kind_of_number_column():
    table = pd.DataFrame(
        {
            "flag": pd.array([True, None, False], "boolean"),
            "count": pd.array([1, 2, None], "Int8"),
            "exact": [Decimal("1.5"), None, Decimal(2)],
            "typed": ["1e3", " N/A ", " 4 "],
            "swapped": np.array([1, 2, 3], ">i4"),
            "arrow": pd.array([None, 2.5, 3], "float32[pyarrow]"),
            "mixed": [1, "2", 3.5],
        }
    )
    nan = np.nan
    expected = [
        [1, 1, 1.5, 1e3, 1, nan, 1],
        [nan, 2, nan, nan, 2, 2.5, 2],
        [0, nan, 2, 4, 3, 3, 3.5],
    ]
    assert_array_equal(dc.open_samples(table).data, expected)
    assert_array_equal(
        dc.open_samples(pa.table({"a": [1, 2], "b": [3.5, 4]})).data, [[1, 3.5], [2, 4]]
    )


def test_odd_cells_are_named():
    table = customers().set_index("id")
    table.at[700, "embedding"] = np.ones(2, "f4")
    with pytest.raises(dc.InputError, match="Row 700, column 'embedding', has 2 values"):
        fit(table, columns=FEATURES)
    with pytest.raises(dc.InputError, match="Row 'c', column 'x', is '4 kg'"):
        fit(pd.DataFrame({"x": [1, 2, "4 kg", 5], "y": 1}, list("abcd")))


def test_weights_by_column_or_by_index():
    table = pd.DataFrame(ROWS, np.arange(600) * 2, list("abcd")).assign(
        w=GROUPS * 1.5 + np.arange(600) % 4
    )
    expected = fit(ROWS, weights=table.w.to_numpy()).cluster_centers_
    assert_allclose(fit(table, weights="w").cluster_centers_, expected)
    assert_allclose(fit(table[list("abcd")], weights=table.w[::-1]).cluster_centers_, expected)
    with pytest.raises(dc.InputError, match="another index"):
        fit(table, weights=table.w.reset_index(drop=True))


def test_a_table_in_a_notebook():
    table = pd.DataFrame(ROWS * [1, 1e4, 1, 1], np.arange(600)[::-1], list("abcd")).assign(name="x")
    table.iloc[4, 0] = np.nan
    choice = dc.select_k(table, range(2, 6), columns=["a", "b"], standardize=True, nan="omit")
    table["segment"] = choice.labels
    means = table[table.segment >= 0].groupby("segment")[["a", "b"]].mean()
    assert (choice.best_k, "1 row(s)" in repr(choice)) == (3, True)
    assert_allclose(choice.centers, means)
    with pytest.raises(dc.InputError, match="no column 'b'"):
        choice.model.predict(table.rename(columns={"b": "z"}))


def test_a_partitioned_folder_and_a_file_that_lacks_a_column(tmp_path):
    table = pd.DataFrame({"x": [1.5, 2, 3], "year": [2020, 2021, 2020]})
    table.to_parquet(tmp_path / "t", partition_cols=["year"])
    samples = dc.open_samples(tmp_path / "t", columns=["x", "year"])
    assert_array_equal(samples.data, [[1.5, 2020], [3, 2020], [2, 2021]])
    pd.DataFrame({"y": [1.0]}).to_parquet(tmp_path / "t/year=2021/z.parquet")
    with pytest.warns(dc.InputWarning, match=r"z\.parquet, lack 'x', 'y'"):
        samples = dc.open_samples(tmp_path / "t", columns=["x"])
    assert_array_equal(samples.data, [[1.5], [3], [2], [np.nan]])


CLEAN = "id,height,weight\na7,1.5,60\nb8,1.75,\nc9,-2e1,1200.5\nd1,4,8\n"
VALUES = [[1.5, 60], [1.75, np.nan], [-20, 1200.5], [4, 8]]
SAVED_AS = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "capitals": CLEAN.replace("id,height,weight", "ID,HEIGHT,Weight").replace("2e1", "2E1"),
    "byte-order mark": "\ufeff" + CLEAN,
    "empty rows": "\n" + CLEAN.replace("\nb8", "\n\n,,\n  \nb8") + ",,\n\n",
    "title": "People, 2020\n\n" + CLEAN,
    "padded title": "People,,\n,,\n" + CLEAN,
    "spaces": CLEAN.replace(",", " , "),
    "quotes": CLEAN.replace("1.5", '"1.5"').replace("id,", '"id",'),
    "words for missing": CLEAN.replace("1.75,", "1.75,#N/A"),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "aligned": "  " + CLEAN.replace("1.75,", "1.75,NA").replace(",", "   ").replace("\n", " \n "),
    "single spaces": CLEAN.replace(",", " "),
}


def read_text(tmp_path, text, name="t.csv", **reading):
    (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
    return dc.open_samples(tmp_path / name, **reading)


@pytest.mark.filterwarnings("ignore::daskcluster.InputWarning")
@pytest.mark.parametrize("columns", [None, ["height", "weight"]])
@pytest.mark.parametrize("form", SAVED_AS)
def test_a_csv_as_people_save_it(tmp_path, form, columns):
    samples = read_text(tmp_path, SAVED_AS[form], columns=columns)
    assert_array_equal(samples.data, VALUES)
    assert [list(np.asarray(ids)) for _, ids, _ in samples.rows.coords.values()] == [
        ["a7", "b8", "c9", "d1"]
    ]


@pytest.mark.parametrize(
    ("form", "told"), [("empty rows", r"Skipped 2 row"), ("title", "above the table")]
)
def test_skipped_rows_are_told(tmp_path, form, told):
    with pytest.warns(dc.InputWarning, match=told):
        read_text(tmp_path, SAVED_AS[form], id_column="id")


@pytest.mark.parametrize(
    ("text", "message", "settled_by"),
    [
        (
            CLEAN.replace(",", ";").replace(".", ","),
            "Line 2, column 'height', is '1,5'.*--decimal",
            {"decimal": ","},
        ),
        (
            CLEAN.replace("1200.5", '"1,200.5"'),
            "Line 4, column 'weight'.*--thousands",
            {"thousands": ","},
        ),
        (CLEAN.replace("\na7", "\n,m,kg\na7"), "Line 2 .*units.*--skip-rows 1", {"skip_rows": 1}),
        (
            CLEAN.replace("\nb8,1.75,", "\n\nb8,1.75,?"),
            r"Line 4, column 'weight', is '\?'.*--na-values",
            {"na_values": ["?"]},
        ),
        (CLEAN.encode("utf-16"), "--encoding", {"encoding": "utf-16"}),
        (CLEAN.replace("a7", "é").encode("cp1252"), "--encoding", {"encoding": "cp1252"}),
        (CLEAN + "e2,1,2,3\n", "Line 6 .* has 4 cells", None),
        (CLEAN + "Total,-12.75,1268.5\n", "Line 6, the last, is headed 'Total'", None),
        (CLEAN.replace("weight", "height"), "2 columns named 'height'", None),
        ("id,height\n", "empty", None),
        ("", "empty", None),
    ],
)
def test_an_ambiguous_csv_names_the_place_and_the_option(tmp_path, text, message, settled_by):
    with pytest.raises(dc.InputError, match=message):
        read_text(tmp_path, text, id_column="id")
    if settled_by:
        assert_array_equal(read_text(tmp_path, text, id_column="id", **settled_by).data, VALUES)


def test_a_bad_cell_deep_in_the_file(tmp_path, monkeypatch):
    monkeypatch.setattr(csv_reading, "_BLOCK_BYTES", 1)
    text = "a,b\n" + "1.5,2\n\n" * 4000 + "3,oops\n"
    with pytest.raises(dc.InputError, match="Line 8,002, column 'b', is 'oops'"):
        read_text(tmp_path, text)


def test_headers_that_are_absent_or_numbers(tmp_path):
    np.savetxt(tmp_path / "plain.txt", ROWS)
    with pytest.warns(dc.InputWarning, match="Line 1 holds numbers"):
        assert_array_equal(dc.open_samples(tmp_path / "plain.txt").data, ROWS)
    np.savetxt(tmp_path / "named.txt", ROWS, header="a b c d")
    pd.DataFrame(ROWS).to_csv(tmp_path / "numbered.csv", index=False)
    for name in ("named.txt", "numbered.csv"):
        assert_array_equal(dc.open_samples(tmp_path / name).data, ROWS)
    assert read_text(tmp_path, "400,410\n1,2\n", header_line=1).shape == (1, 2)
    assert read_text(tmp_path, "400,410\n1,2\n", header_line=0).shape == (2, 2)
    assert read_text(tmp_path, gzip.compress(b"a,b\n1,2\n"), "T.CSV.GZ").shape == (1, 2)


@pytest.mark.filterwarnings("ignore:Line 1 holds numbers", "ignore:Left out")
def test_a_first_row_of_data_is_never_taken_for_the_header(tmp_path):
    for line in ("?,1.5", "?,?,1.5", "?"):
        text = line + "\n" + f"{','.join(['2.5'] * len(line.split(',')))}\n" * 5
        with pytest.raises(dc.InputError, match=r"Line 1, column '0', is '\?'"):
            read_text(tmp_path, text)
        assert read_text(tmp_path, text, na_values=["?"]).shape[0] == 6
    assert read_text(tmp_path, "1990,1995\n1970,2001\n").shape == (2, 2)
    for text in ("unknown,1.5\n2,3\n4,5\n", "0,1\n1,0\n0,0\n1,1\n", "1,2,4,5,7,9\n3,1,2,1,1,1\n"):
        with pytest.raises(dc.InputError, match=r"Line 1 .* could be the header or data"):
            read_text(tmp_path, text)
    for header in ("id,2019,2020", "id,1,2", "id,1/22/20,1/23/20"):
        samples = read_text(tmp_path, f"{header}\n7,0.5,4\n9,2.5,3\n")
        assert (samples.features.names, samples.shape) == (header.split(",")[1:], (2, 2))


def test_a_separator_that_ends_every_line_makes_no_column(tmp_path):
    samples = read_text(tmp_path, "a,b,\n1.5,2,\n3,4,\n")
    assert (samples.features.names, samples.rows.coords) == (["a", "b"], {})


@pytest.mark.filterwarnings("ignore:Left out")
def test_a_column_that_starts_empty_is_not_lost(tmp_path):
    text = "a,b\n" + "1.5,NA\n" * 1200
    assert read_text(tmp_path, text + "2,word\n").shape == (1201, 1)
    with pytest.raises(dc.InputError, match="'b' is empty in the first rows, but holds numbers"):
        read_text(tmp_path, text + "2,3\n")


def test_a_wide_file(tmp_path):
    table = pd.DataFrame(np.random.default_rng(0).random((3, 16_000))).add_prefix("gene ")
    table.to_csv(tmp_path / "wide.csv", index=False)
    model = dc.KMeans(1, standardize=False).fit(tmp_path / "wide.csv")
    assert_allclose(model.centers.iloc[0], table.mean())
    assert_array_equal(model.predict(table.iloc[:, ::-1]), [0, 0, 0])


def test_text_stays_text_in_a_spreadsheet(tmp_path):
    ids = ["=1+1", "+A1", "-A1", "@x", "\t=1", " =1", "-5", "007", 'a,"b"\nc']
    table = pd.DataFrame({"=who": ids, "x": np.arange(9) * 1.5})
    model = fit(table, id_column="=who")
    model.write_labels(table, tmp_path / "out.csv", id_column="=who")
    with (tmp_path / "out.csv").open(newline="") as file:
        written = [row[0] for row in csv.reader(file)]
    assert written == ["'" + cell for cell in ["=who", *ids[:6]]] + ids[6:]
    model.write_labels(table, tmp_path / "out.parquet")  # the model remembers its id column
    assert list(pd.read_parquet(tmp_path / "out.parquet")["=who"]) == ids


def test_times_in_a_csv_file_have_no_idle_digits(tmp_path):
    times = ["1963-01-15 12:00:00", "1963-01-16 00:00:00", "1963-01-17 00:00:00.050000000"]
    when = {"time": np.array(times, "datetime64[ns]")}
    cube = xr.DataArray([[1.0], [2.5], [9.0]], when, ("time", "x"))
    dc.KMeans(2, random_state=0).fit(cube).write_labels(cube, tmp_path / "out.csv")
    assert list(pd.read_csv(tmp_path / "out.csv")["time"]) == times


@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_convert_keeps_names_ids_and_weights(tmp_path, monkeypatch, ending):
    monkeypatch.setattr(zarr_writing, "_CHUNK_BYTES", 1000)
    table = pd.DataFrame(ROWS, columns=list("abcd")).assign(w=GROUPS + 1.0)
    table["../data"] = [f"{i:04}" for i in range(600)]
    table.loc[3, "b"] = -999
    path = tmp_path / f"t.{ending}"
    getattr(table, f"to_{ending}")(path, index=False)
    reading = {"id_column": "../data", "weights": "w", "na_values": [-999]}
    dc.convert(path, tmp_path / "t.zarr", **reading)
    model, expected = fit(tmp_path / "t.zarr"), fit(path, **reading)
    pd.testing.assert_frame_equal(model.centers, expected.centers)
    assert_array_equal(model.labels_, np.asarray(expected.labels_))
    assert list(next(iter(model.labels_.coords.values())).values) == list(table["../data"])
    assert_array_equal(expected.predict(tmp_path / "t.zarr"), model.labels_)
    assert fit(tmp_path / "t.zarr", columns=["d", "A"]).feature_names_in_.tolist() == ["d", "a"]
    assert sorted(p.name for p in tmp_path.iterdir()) == [path.name, "t.zarr"]


def test_commands_take_tables(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    customers().to_parquet("t.parquet")
    done = run_cli("convert", "t.parquet", "--out", "t.zarr", "--dtype", "float32", "-q")
    assert done.stdout == "Wrote 600 rows of 4 float32 features\n"
    assert "warning: Left out 'id' (an id), 'note' (text)" in done.stderr
    run_cli(
        "select-k", "t.zarr", "--k", "2:4", "--nan", "omit", "--out", "run.zarr", "--table", "a.csv"
    )
    run_cli("predict", "run.zarr", "t.parquet", "--out", "b.parquet")
    for written in (pd.read_csv("a.csv"), pd.read_parquet("b.parquet")):
        assert_array_equal(written.id, customers().id)
        assert recovered(written.label, EXPECTED)
    done = run_cli("predict", "run.zarr", "t.parquet", "--out", "t.parquet", "--overwrite")
    assert (done.returncode, "never replaced" in done.stderr) == (2, True)


def test_a_warning_points_at_the_callers_line():
    with pytest.warns(dc.InputWarning) as caught:
        dc.KMeans(2).fit(pd.DataFrame({"name": list("abc"), "x": [1.0, 2, 4]}))
    assert caught[0].filename == __file__
