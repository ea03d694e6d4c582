"""Input, output and checkpoints on moto's S3 server."""

import json
import os
import socket
import subprocess
import uuid
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import s3fs
import xarray as xr
import zarr
from helpers import labels_in, make_blobs, read_until, recovered, run_cli, start_cli, wait_until
from numpy.testing import assert_array_equal

import daskcluster as dc
from daskcluster.io.paths import public
from daskcluster.io.stores import publishing

SECRET = "a-secret-that-must-not-show"
ROWS, GROUPS = make_blobs()


@pytest.fixture(scope="module")
def storage():
    with socket.socket() as spare:
        spare.bind(("127.0.0.1", 0))
        port = spare.getsockname()[1]

    def answers():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    settings = {"ACCESS_KEY_ID": "test", "SECRET_ACCESS_KEY": SECRET, "DEFAULT_REGION": "us-east-1"}
    settings |= {"ENDPOINT_URL": f"http://127.0.0.1:{port}", "EC2_METADATA_DISABLED": "true"}
    command = ["moto_server", "-H", "127.0.0.1", "-p", str(port)]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with pytest.MonkeyPatch.context() as patch, subprocess.Popen(command, **quiet) as server:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        for name, value in settings.items():
            patch.setenv(f"AWS_{name}", value)
        s3fs.S3FileSystem.clear_instance_cache()
        try:
            wait_until(answers)
            yield s3fs.S3FileSystem(use_listings_cache=False)
        finally:
            server.kill()


@pytest.fixture
def bucket(storage):
    storage.mkdir(name := f"s3://{uuid.uuid4().hex}")
    zarr.create_array(f"{name}/rows.zarr", data=ROWS, chunks=(100, 4))
    return name


def test_a_whole_job_on_workers_leaks_no_secret(bucket, storage):
    job = ["select-k", f"{bucket}/rows.zarr", "--k", "2:5", "--checkpoint", f"{bucket}/ck"]
    job += ["--out", f"{bucket}/run.zarr", "--table", f"{bucket}/run.parquet", "--json"]
    with start_cli(*job) as killed:
        read_until(killed, "writing")
        killed.kill()
    done = run_cli(*job, "--workers", 2)
    assert "carrying on" in done.stderr
    assert json.loads(done.stdout)["best_k"] == 3, done.stderr
    assert recovered(labels_in(f"{bucket}/run.zarr"), GROUPS)
    assert recovered(pd.read_parquet(f"{bucket}/run.parquet").label, GROUPS)
    stored = storage.cat(storage.find(bucket))
    assert not [name for name in stored if "partial" in name]
    assert SECRET.encode() not in b"".join([*stored.values(), (done.stderr + done.stdout).encode()])


def test_every_writer_and_a_folder_of_parquet(bucket, storage):
    for part, rows in enumerate(np.split(ROWS, 2)):
        pd.DataFrame(rows, columns=list("abcd")).to_parquet(
            f"{bucket}/table.parquet/{part}.parquet"
        )
    assert_array_equal(dc.convert(f"{bucket}/table.parquet", f"{bucket}/copy.zarr").data, ROWS)
    dc.write_kernel(ROWS, f"{bucket}/kernel.zarr", chunks=400)
    model = dc.KernelKMeans(3, kernel="precomputed", n_landmarks=99, checkpoint=f"{bucket}/ck")
    assert recovered(model.set_params(random_state=0).fit_predict(f"{bucket}/kernel.zarr"), GROUPS)
    model.save(f"{bucket}/model.zarr")
    dc.write_report(f"{bucket}/model.zarr", f"{bucket}/report.html")
    assert b"KernelKMeans" in storage.cat(f"{bucket}/report.html")


@pytest.mark.parametrize("n_steps", range(1, 5))
def test_a_replacement_cut_short_never_opens_and_is_completed(bucket, monkeypatch, n_steps):
    path = f"{bucket}/run.zarr"
    copy = publishing._copy_store
    old, new = (dc.KMeans(k, standardize=k == 2, random_state=0).fit(ROWS) for k in (2, 3))
    old.write_labels(ROWS, path)

    def copy_a_little(draft, target, _):
        copy(draft, target, iter(range(n_steps - 1)).__next__)

    with monkeypatch.context() as patch:
        patch.setattr(publishing, "_COPIES_AT_ONCE", 2)
        patch.setattr(publishing, "_copy_store", copy_a_little)
        with pytest.raises(RuntimeError):
            new.write_labels(ROWS, path, overwrite=True)
    for node in (path, f"{path}/labels"):
        with pytest.raises(FileNotFoundError):
            zarr.open(node, mode="r")
    with pytest.raises(FileExistsError, match="overwrite"):
        old.save(path)
    assert_array_equal(dc.load(path).labels_, new.labels_)
    assert "feature_mean" not in zarr.open(path, mode="r", use_consolidated=False)


def test_a_growing_folder_with_folder_markers(bucket, storage):
    path = f"{bucket}/table.parquet"
    table = pd.DataFrame(ROWS, columns=list("abcd"))
    for marker in ("/", "/year=1/", "/year=1_$folder$"):
        storage.call_s3("put_object", Bucket=bucket[5:], Key=f"table.parquet{marker}", Body=b"")
    for part in range(2):
        storage.pipe(f"{path}/year=1/{part}.parquet", table.to_parquet())
        assert dc.open_samples(path, columns=list("abcd")).shape == (600 * (part + 1), 4)


@pytest.mark.parametrize("kind", ["NETCDF4", "NETCDF3_CLASSIC"])
def test_netcdf_with_storage_options(bucket, storage, tmp_path, kind):
    xr.DataArray(ROWS, name="rows").to_netcdf(tmp_path / "rows.nc", format=kind)
    storage.put(str(tmp_path / "rows.nc"), f"{bucket}/rows.nc")
    options = {"endpoint_url": os.environ["AWS_ENDPOINT_URL"]}
    assert_array_equal(dc.open_samples(f"{bucket}/rows.nc", storage_options=options).data, ROWS)


def test_rival_jobs_leave_one_whole_output(bucket):
    models = [dc.KMeans(k, random_state=0).fit(ROWS) for k in (2, 3, 4)]
    path = f"{bucket}/run.zarr"
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda model: model.write_labels(ROWS, path, overwrite=True), models))
    winner = dc.load(path)
    assert_array_equal(winner.labels_, models[winner.n_clusters - 2].labels_)


def test_mistakes(bucket, storage):
    model = dc.KMeans(3, random_state=0).fit(ROWS)
    with pytest.raises(dc.InputError, match="bucket does not exist"):
        model.save("s3://mistyped/run.zarr")
    assert not storage.exists("mistyped")
    for path in (f"{bucket}/rows.zarr", bucket):
        with pytest.raises(FileExistsError, match="never replaced"):
            model.save(path, overwrite=True)
    with pytest.raises(FileExistsError, match="overlaps"):
        model.write_labels(f"{bucket}/rows.zarr", f"{bucket}/rows.zarr/labels")
    done = run_cli(
        "kmeans", f"{bucket}/rows.zarr", "--k", 3, "--out", f"s3://me:{SECRET}@b/run.zarr"
    )
    assert (done.returncode, SECRET in done.stderr) == (2, False)


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        (
            "cannot open https://me:word@host/a.zarr?sig=x now",
            "cannot open https://host/a.zarr now",
        ),
        ("abfss://box@account.example/a?sig=x", "abfss://box@account.example/a"),
        ("s3://key:sec/ret@bucket/a", "s3://bucket/a"),
        ("s3://bucket/me@example/a and what?", "s3://bucket/me@example/a and what?"),
    ],
)
def test_messages_lose_their_credentials(text, shown):
    assert public(text) == shown
