"""Converting large tables, against Arrow reading them and Zarr writing the same store."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
from datasets import overlapping_groups
from harness import main

BARE = """
import sys, numpy as np, pyarrow.csv, pyarrow.parquet, zarr
from zarr.codecs import BloscCodec, Crc32cCodec
source, out = sys.argv[1:]
if source.endswith("csv"):
    batches = pyarrow.csv.open_csv(source, pyarrow.csv.ReadOptions(block_size=2**24))
else:
    batches = pyarrow.parquet.ParquetFile(source, pre_buffer=False).iter_batches(2**16)
codecs = BloscCodec(cname="lz4", clevel=1, shuffle="shuffle"), Crc32cCodec()
stored = zarr.create_array(out, shape=(0, 16), chunks=(2**16, 16), dtype="f8", compressors=codecs)
waiting = np.empty((0, 16))
for batch in batches:
    rows = batch.to_tensor().to_numpy()
    waiting = np.concatenate([waiting, rows]) if len(waiting) else rows
    whole = len(waiting) // 2**16 * 2**16
    if whole:
        stored.append(waiting[:whole])
    waiting = waiting[whole:]
stored.append(waiting)
"""
PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def measure(*arguments):
    """Return a Python command's seconds and peak gigabytes."""
    start = time.perf_counter()
    peak = subprocess.check_output([sys.executable, "-c", PEAK, sys.executable, *arguments])
    return time.perf_counter() - start, int(peak) * 1024 / 1e9


def compare(ending, writer_type, n_rows):
    for n_parts in (4, 40):
        with tempfile.TemporaryDirectory() as folder:
            source, names = f"{folder}/rows.{ending}", [f"x{i}" for i in range(16)]
            with writer_type(source, pa.schema(dict.fromkeys(names, pa.float64()))) as writer:
                for part in range(n_parts):
                    rows = overlapping_groups(n_rows // 40, 16, 9, part=part, dtype=np.float64)
                    writer.write_table(pa.table(list(rows.T.copy()), names))
            ours, peak = measure(
                "-m", "daskcluster", "convert", source, "-q", "--out", f"{folder}/a"
            )
            bare, _ = measure("-c", BARE, source, f"{folder}/b")
            size = Path(source).stat().st_size / 1e9
        print(f"{size:.1f} GB {ending}: {ours:.1f} s, {ours / bare:.2f}x bare; peak {peak:.2f} GB")


def csv():
    compare("csv", pyarrow.csv.CSVWriter, 6_600_000)


def parquet():
    compare("parquet", pyarrow.parquet.ParquetWriter, 15_000_000)


if __name__ == "__main__":
    main(csv, parquet)
