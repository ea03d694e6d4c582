"""Input from a web server that fails, forbids, and wants signatures."""

import http.server
import threading
from collections import Counter
from functools import partial
from urllib.parse import urlsplit

import fsspec
import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr
from fsspec.implementations.memory import MemoryFileSystem
from helpers import make_blobs, run_cli
from numpy.testing import assert_array_equal

import daskcluster as dc
from daskcluster.io import remote
from daskcluster.io.options import ReadOptions
from daskcluster.io.origin import Origin

ROWS = make_blobs()[0]
NAMES = ["rows.zarr", "group.zarr", "rows.csv.gz", "rows.parquet", "rows.nc", "rows.npy"]


class Handler(http.server.SimpleHTTPRequestHandler):
    def send_head(self):
        self.server.requests[self.command, self.path] += 1
        count = self.server.requests[self.command, self.path]
        if status := self.server.refusal(urlsplit(self.path), count):
            return self.send_error(status)
        return super().send_head()

    def send_error(self, status, *_):
        super().send_error(self.server.absent_status if status == 404 else status)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setattr(remote, "_PAUSES", (0.01, 0.01))
    table = pd.DataFrame(ROWS, columns=list("abcd"))
    zarr.create_array(tmp_path / "rows.zarr", data=ROWS, chunks=(100, 4), fill_value=np.nan)
    dc.convert(ROWS, tmp_path / "group.zarr")
    table.to_csv(tmp_path / "rows.csv.gz", index=False)
    table.to_parquet(tmp_path / "rows.parquet")
    xr.DataArray(ROWS).to_netcdf(tmp_path / "rows.nc")
    np.save(tmp_path / "rows.npy", ROWS)
    handler = partial(Handler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.requests, server.absent_status, server.refusal = Counter(), 404, lambda *_: None
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def values_at(url):
    return np.asarray(dc.open_samples(url).data)


@pytest.mark.parametrize("name", NAMES)
def test_a_passing_fault_is_retried_and_a_signature_is_sent(server, name):
    server.refusal = lambda url, count: 403 if url.query != "sig=a%2Bb" else 503 * (count == 1)
    server.absent_status = 403
    assert_array_equal(values_at(f"{server.url}/{name}?sig=a%2Bb"), ROWS)
    with pytest.raises(dc.InputError, match="is forbidden"):
        values_at(f"{server.url}/{name}?sig=other")


@pytest.mark.parametrize("name", NAMES)
def test_a_lasting_fault_is_the_systems(server, name):
    server.refusal = lambda url, _: (
        503 * (not url.path.endswith("zarr.json") and "/." not in url.path)
    )
    with pytest.raises(OSError, match=r"server failed 3 times .*status 503") as error:
        values_at(f"{server.url}/{name}")
    assert not isinstance(error.value, FileNotFoundError)
    assert max(server.requests.values()) == 3


def test_a_lasting_fault_is_status_1(server, tmp_path):
    server.refusal = lambda url, _: 503 * ("/c/" in url.path)
    done = run_cli("kmeans", f"{server.url}/rows.zarr", "--k", 3, "--out", tmp_path / "run.zarr")
    assert (done.returncode, "server failed" in done.stderr) == (1, True)


def test_a_forbidden_chunk_is_absent_only_while_the_metadata_is_allowed(server, tmp_path):
    (tmp_path / "rows.zarr/c/5/0").unlink()
    server.absent_status = 403
    rows = dc.open_samples(f"{server.url}/rows.zarr").data
    assert_array_equal(rows, np.vstack([ROWS[:500], np.full((100, 4), np.nan)]))
    server.refusal = lambda *_: 403
    with pytest.raises(dc.InputError, match="is forbidden"):
        rows.compute()


def test_an_absent_store_is_named_without_its_password(server):
    with pytest.raises(dc.InputError, match=r"http://127.0.0.1:\d+/absent is not") as error:
        dc.open_samples(server.url.replace("//", "//me:secret@") + "/absent")
    assert "secret" not in str(error.value)


def test_a_name_is_never_taken_for_a_pattern(tmp_path):
    np.savez(tmp_path / "rows[1].npz", ROWS)
    np.savez(tmp_path / "rows1.npz", ROWS + 1)
    assert_array_equal(values_at(tmp_path / "rows[1].npz"), ROWS)


@pytest.mark.parametrize("fact", ["etag", "last_modified", "other"])
def test_a_listing_tells_versions_apart_or_says_that_it_cannot(fact):
    class Versioned(MemoryFileSystem):
        protocol, version = "versioned", 1

        def find(self, path, **_):
            return {f"{path}/part": {"size": 9, fact: self.version}}

    fsspec.register_implementation("versioned", Versioned, clobber=True)
    origin = Origin("versioned://box/rows", ReadOptions())
    before, Versioned.version = origin.listing(), 2
    assert before is None if fact == "other" else before != origin.listing()
