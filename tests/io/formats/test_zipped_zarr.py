import pickle
import shutil
from pathlib import Path

import pytest
import zarr
from numpy.testing import assert_array_equal

import daskcluster as dc

pytestmark = pytest.mark.usefixtures("here")


@pytest.mark.parametrize("zarr_format", [2, 3])
@pytest.mark.parametrize("folders", [("rows.zarr", "."), (".", "rows.zarr")], ids=["top", "nested"])
def test_rows_are_read_in_place_and_can_go_to_workers(blobs, folders, zarr_format):
    group = zarr.create_group("rows.zarr", zarr_format=zarr_format)
    group.create_array("rows", data=blobs[0], chunks=(100, 4))
    data = dc.open_samples(shutil.make_archive("rows.zarr", "zip", *folders)).data
    assert_array_equal(data, blobs[0])
    assert_array_equal(pickle.loads(pickle.dumps(data)), blobs[0])


def test_damage_is_named(blobs):
    zarr.create_array("rows.zarr", data=blobs[0], chunks=(100, 4))
    Path("rows.zarr/c/2/0").unlink()
    archive = Path(shutil.make_archive("rows.zarr", "zip", "rows.zarr"))
    with pytest.raises(dc.InputError, match="Chunk c/2/0 is absent"):
        dc.KMeans(3).fit(archive)
    archive.write_bytes(archive.read_bytes()[:1000])
    with pytest.raises(dc.InputError, match="not a whole zip archive"):
        dc.open_samples(archive)
