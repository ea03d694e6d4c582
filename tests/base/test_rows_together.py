"""Labels belong to their rows: through shuffles, changed inputs, and scores."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xarray as xr
import zarr
from helpers import command, invoke, labels_in, make_blobs, recovered, run_cli
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import adjusted_rand_score, silhouette_score

import daskcluster as dc
from daskcluster.engine import dataset

pytestmark = pytest.mark.filterwarnings("ignore::daskcluster.InputWarning")
ROWS, GROUPS = make_blobs()
FEATURES = list("abcd")
IDS = np.random.default_rng(0).permutation(600) * 3
TABLE = pd.DataFrame(ROWS, columns=FEATURES).assign(id=IDS)
TRUTH = pd.Series(GROUPS, pd.Index(IDS, name="id"), name="label")


def lazy(table):
    return dd.from_pandas(table, npartitions=4)


def merged(extra=()):
    left = TABLE.assign(truth=GROUPS, w=1.0 + GROUPS**4)[["id", "a", "b", *extra]]
    return lazy(left).merge(lazy(TABLE[["id", "c", "d"]][::-1].reset_index(drop=True)), on="id")


SHUFFLES = {
    "merge": merged,
    "set_index": lambda: lazy(TABLE).set_index("id"),
    "groupby": lambda: lazy(TABLE).groupby("id").mean(split_out=4),
    "small groupby": lambda: lazy(TABLE).groupby("id").mean(),
    "drop_duplicates": lambda: lazy(pd.concat([TABLE] * 2, ignore_index=True)).drop_duplicates(),
    "sort_values": lambda: lazy(TABLE).sort_values("b"),
}


@pytest.fixture(params=["threads", "workers"])
def anywhere(request, connect):
    with dask.config.set(num_workers=4) if request.param == "threads" else connect():
        yield


@pytest.mark.parametrize("shuffle", SHUFFLES)
def test_a_shuffled_table_keeps_each_label_with_its_id(shuffle, anywhere, tmp_path):
    table = SHUFFLES[shuffle]()
    model = dc.KMeans(3, random_state=0).fit(table)
    model.write_labels(table, tmp_path / "out.parquet")
    model.write_labels(table, tmp_path / "out.zarr")
    for labelled in (
        pd.read_parquet(tmp_path / "out.parquet"),
        xr.open_zarr(tmp_path / "out.zarr").labels.to_dataframe("label"),
        table.assign(label=model.labels_).compute().reset_index(),
        table.assign(label=model.predict(table)).reset_index()[["id", "label"]].compute(),
    ):
        assert sorted(labelled.id) == sorted(IDS)
        assert recovered(labelled.label, TRUTH[labelled.id])
    assert_array_equal(np.bincount(np.asarray(model.labels_)), model.cluster_sizes_)


@pytest.mark.parametrize("n_landmarks", [None, 100])
def test_landmark_labels_line_up_with_a_merged_table(n_landmarks):
    table = merged()
    model = dc.KernelKMeans(3, n_landmarks=n_landmarks, random_state=0).fit(table)
    labelled = table.assign(label=model.labels_).compute()
    assert recovered(labelled.label, TRUTH[labelled.id])


def test_a_streamed_shuffle_gives_one_answer(monkeypatch, connect):
    def fit():
        rows = dc.open_samples(merged(["w"]), weights="w")
        return dc.KMeans(20, init="k-means||", max_iter=3, random_state=0).fit(rows)

    with dask.config.set(scheduler="synchronous"):
        expected = fit()
    monkeypatch.setattr(dataset, "_ROWS_SHARE", 0)
    for scheduler in (lambda: dask.config.set(num_workers=4), connect):
        with scheduler():
            assert_allclose(fit().cluster_centers_, expected.cluster_centers_)


def test_columns_of_a_shuffled_table_stay_with_its_rows(anywhere):
    table = merged(["w", "truth"])
    rows = table[FEATURES]
    model = dc.KMeans(1).fit(rows, sample_weight=table.w)
    assert_allclose(model.cluster_centers_[0], np.average(ROWS, 0, 1.0 + GROUPS**4))
    labels = dc.KMeans(3, random_state=0).fit(rows).labels_
    assert dc.metrics.adjusted_rand_score(table.truth, labels) == 1
    expected = silhouette_score(ROWS, GROUPS)
    assert dc.metrics.silhouette_score(rows, labels) == pytest.approx(expected)


def test_nothing_goes_by_position_in_a_shuffled_table(tmp_path):
    table = merged()[FEATURES]
    model = dc.KMeans(3, random_state=0).fit(table)
    uses = [
        lambda rows: model.write_labels(rows, tmp_path / "out.csv"),
        lambda rows: dc.convert(rows, tmp_path / "out.zarr"),
        lambda rows: dc.KMeans(3).fit(rows, sample_weight=np.ones(600)),
        lambda rows: dc.metrics.silhouette_score(rows, GROUPS),
        lambda rows: dc.metrics.rand_score(GROUPS, model.predict(rows)),
        model.transform,
        dc.kernel_matrix,
    ]
    for use in uses:
        with pytest.raises(dc.InputError, match="cannot go by position"):
            use(table)
        use(table.persist())
    by_id = SHUFFLES["set_index"]()
    assert_allclose(model.transform(by_id), model.transform(by_id.compute()))


def test_partitions_of_other_types_than_the_first():
    parts = [pd.DataFrame({"x": np.int16([1, 2, 5])}), pd.DataFrame({"x": [1e9 + 0.5]})]
    table = dd.from_delayed(list(map(dask.delayed, parts)), verify_meta=False)
    assert_array_equal(dc.open_samples(table).data, [[1], [2], [5], [1e9 + 0.5]])


def test_a_range_of_ids_counts_only_where_its_length_fits(tmp_path):
    table = TABLE[FEATURES].set_axis(pd.RangeIndex(1000, 1600, name="customer_id"))
    table.to_parquet(tmp_path / "whole.parquet", row_group_size=70)
    ids = dc.open_samples(tmp_path / "whole.parquet").rows.coords["customer_id"][1]
    assert_array_equal(ids, table.index)
    table.assign(part=GROUPS).to_parquet(tmp_path / "parts", partition_cols=["part"])
    pq.write_table(pa.Table.from_pandas(table).slice(100), tmp_path / "slice.parquet")
    for name in ("parts", "slice.parquet"):
        assert pd.read_parquet(next((tmp_path / name).glob("*/*"), tmp_path / name)).index[0] == 0
        with pytest.warns(dc.InputWarning, match="'customer_id' was not stored"):
            assert dc.open_samples(tmp_path / name).rows.coords == {}


@pytest.mark.parametrize("out", ["out.csv", "out.zarr"])
def test_a_finished_job_writes_corrected_ids(here, out):
    job = ["kmeans", "t.csv", "--k", 3, "--columns", "a,b,c,d", "--checkpoint", "ck"]
    job += ["--out", out, "--overwrite"]
    for ids, column in [(IDS, "id"), (IDS + 1, "id"), (IDS + 1, "other")]:
        TABLE.assign(id=ids, other=-ids).to_csv("t.csv", index=False)
        assert "already written" not in invoke(*job, "--id-column", column).stderr
        written = pd.read_csv(out) if out == "out.csv" else xr.open_zarr(out)
        assert_array_equal(np.asarray(written[column]).astype(int), pd.read_csv("t.csv")[column])
    assert "already written" in run_cli(*job, "--id-column", "other").stderr


@pytest.mark.parametrize(
    "model",
    [
        dc.KMeans(3),
        dc.KMeans(3, metric="cosine", nan="omit"),
        dc.KMeans(3, metric="cosine", standardize=True),
    ],
    ids=repr,
)
@pytest.mark.parametrize("kind", ["npy", "parquet", "zarr", "dask"])
def test_fitted_labels_notice_that_the_input_changed(tmp_path, model, kind):
    path = tmp_path / f"rows.{kind}"

    def save(rows):
        if kind == "npy":
            np.save(path, rows)
        elif kind == "parquet":
            pd.DataFrame(rows, columns=FEATURES).to_parquet(path)
        else:
            zarr.create_array(path, data=rows, chunks=(70, 4), overwrite=True)

    save(rows := ROWS.astype("f4"))
    model.fit(da.from_zarr(str(path)) if kind == "dask" else path)
    save(rows)
    assert_array_equal(np.bincount(np.asarray(model.labels_)), model.cluster_sizes_)
    save(rows[[1, 0, *range(2, 600)]])
    with pytest.raises(dc.InputError, match="changed since the fit"):
        np.asarray(model.labels_)


def test_scores_match_rows_by_id(here):
    TABLE.to_parquet("t.parquet")
    invoke("kmeans", "t.parquet", "--k", 3, "--out", "run.zarr", "--table", "run.csv")
    mixed = TABLE.assign(kind=np.array(list("xyz"))[GROUPS]).sample(frac=1, random_state=1)
    mixed.to_csv("mixed.csv", index=False)
    TRUTH.sort_index().to_csv("truth.csv")
    TRUTH.sort_index().rename_axis("Customer ID").to_frame().to_parquet("truth.parquet")
    silhouette = pytest.approx(silhouette_score(ROWS, GROUPS))
    for truth in (["--truth", "truth.csv"], ["--truth-column", "kind"]):
        scores = command("score", "run.zarr", "mixed.csv", *truth)
        assert (scores["adjusted_rand"], scores["silhouette"]) == (1, silhouette)
    model = dc.KMeans(3, random_state=0).fit("t.parquet")
    for labels in ("run.zarr", "run.csv", dc.load("run.zarr").labels_, model.labels_):
        for truth in ("truth.csv", "truth.parquet", TRUTH.sort_index()):
            assert dc.metrics.adjusted_rand_score(truth, labels) == 1
        for rows in ("mixed.csv", mixed, mixed.set_index("id")):
            assert dc.metrics.silhouette_score(rows, labels) == silhouette
    with pytest.raises(dc.InputError, match="1 of 600 rows have no label"):
        dc.metrics.rand_score(TRUTH[1:], "run.zarr")
    with pytest.raises(dc.InputError, match="occurs twice"):
        dc.metrics.rand_score(pd.concat([TRUTH] * 2), "run.zarr")


def test_a_sorted_table_of_labels_is_matched_by_its_row_numbers(tmp_path):
    dc.KMeans(3, random_state=0).fit(ROWS).write_labels(ROWS, tmp_path / "out.csv")
    pd.read_csv(tmp_path / "out.csv").sort_values("label").to_csv(tmp_path / "s.csv", index=False)
    assert dc.metrics.adjusted_rand_score(tmp_path / "s.csv", GROUPS) == 1
    assert dc.metrics.adjusted_rand_score(GROUPS, tmp_path / "s.csv") == 1


@pytest.mark.parametrize("method", ["kmeans", "subspace"])
def test_without_ids_other_data_is_noticed(here, method):
    np.save("rows.npy", ROWS)
    np.save("turned.npy", ROWS[::-1])
    invoke(method, "rows.npy", "--k", 3, "--out", "run.zarr")
    scores = command("score", "run.zarr", "rows.npy")
    assert scores["silhouette"] == pytest.approx(silhouette_score(ROWS, labels_in("run.zarr")))
    with pytest.raises(dc.InputError, match="not the data that RUN labelled"):
        command("score", "run.zarr", "turned.npy")


def test_a_true_class_of_minus_one_counts(here):
    np.save("rows.npy", np.where(np.arange(600)[:, None] < 60, np.nan, ROWS))
    np.save("truth.npy", truth := np.where(GROUPS == 0, 1, -1))
    invoke("kmeans", "rows.npy", "--k", 3, "--nan", "omit", "--out", "run.zarr")
    expected = adjusted_rand_score(truth[60:], GROUPS[60:])
    lines = invoke("score", "run.zarr", "--truth", "truth.npy").stdout
    assert "10.00% of the rows have label -1" in lines
    assert dc.metrics.adjusted_rand_score(truth, "run.zarr") == pytest.approx(expected)


def test_weights_and_starting_centres_go_by_name(tmp_path):
    TABLE.to_parquet(tmp_path / "t.parquet")
    model = dc.KMeans(1).fit(tmp_path / "t.parquet", sample_weight=1.0 + TRUTH.sort_index() ** 4)
    assert_allclose(model.cluster_centers_[0], np.average(ROWS, 0, 1.0 + GROUPS**4))
    model = dc.KMeans(3, random_state=0).fit(TABLE)
    refitted = dc.KMeans(3, init=model.centers[FEATURES[::-1]], max_iter=1).fit(TABLE)
    assert_array_equal(refitted.labels_, model.labels_)


def test_some_columns_and_rows_of_a_parquet_folder(tmp_path):
    lazy(TABLE).to_parquet(tmp_path)
    table = dd.read_parquet(tmp_path)
    table = table[table.id > 300]
    labels = dc.KMeans(3, random_state=0).fit(table[["a", "b"]], sample_weight=table.id).labels_
    labelled = table.assign(label=labels).compute()
    assert recovered(labelled.label, TRUTH[labelled.id])
    expected = silhouette_score(labelled[["a", "b"]], labelled.label)
    assert dc.metrics.silhouette_score(table[["a", "b"]], labels) == pytest.approx(expected)


def test_labels_outlast_the_client_that_fitted_them(connect):
    with connect():
        model = dc.KernelKMeans(3, n_landmarks=99, random_state=0).fit(da.from_array(ROWS, 100))
    assert recovered(model.labels_, GROUPS)


def test_dates_as_ids_match_the_same_dates_in_a_csv_file(tmp_path):
    days = pd.date_range("2024-01-01", periods=6, name="day", unit="ns")
    labels = pd.Series([0, 0, 1, 1, 1, 2], days, name="label")
    labels[::-1].to_csv(tmp_path / "truth.csv")
    assert dc.metrics.clustering_error(tmp_path / "truth.csv", labels) == 0
