"""Paths and URLs."""

import re
from os import PathLike, fspath
from pathlib import Path

from daskcluster.errors import InputError

AnyPath = str | PathLike[str]
_COMPRESSIONS = (".gz", ".bz2", ".xz", ".zst")
_MAP_FORMATS = {".tif": "GeoTIFF", ".tiff": "GeoTIFF", ".nc": "netCDF", ".nc4": "netCDF"}
_OTHER_FORMATS = """
    .arrow .bmp .cdf .csv .dat .data .db .doc .docx .dta .feather .geojson .gif .gpkg .grib .h5
    .h5ad .hdf .hdf5 .htm .html .joblib .jpeg .jpg .json .jsonl .mat .md .nc .nc4 .npy .npz .ods
    .onnx .orc .parq .parquet .pdf .pickle .pkl .png .pq .pt .rds .sav .shp .sqlite .svg .tab .tar
    .tif .tiff .tsv .txt .webp .xls .xlsx .xml .yaml .zarr .zip
"""


class FileSet(str):
    """Several files that are one input. As text it is what messages call them."""

    files: list[str]


def is_url(path: AnyPath) -> bool:
    return "://" in fspath(path)


def public(text: AnyPath) -> str:
    """Return a path or a message without the password or the signature of any URL in it."""
    container = r"((?:abfs|wasb)s?://[\w-]+@|://)"  # Azure's names stand where a user's would
    password = r"(?:[^/\s:]*:(?!\d+/)[^@\s]*@|[^/\s]*@)?"  # it may hold a slash; a port is none
    return re.sub(rf"{container}{password}([^?\s]*)(?:\?[^\s'\"]*)?", r"\1\2", fspath(text))


def existing(path: AnyPath) -> str:
    """Return a URL as it is, or a path in full, so that it holds in any worker's directory."""
    if isinstance(path, FileSet):
        return path
    if is_url(path):
        import fsspec

        protocol = fspath(path).partition("://")[0].rpartition("::")[2]
        try:
            fsspec.get_filesystem_class(protocol)
        except (ImportError, ValueError) as error:
            raise InputError(
                f"Cannot open {public(path)}: {str(error).rstrip('.')}. The s3 and http extras of "
                "daskcluster install what those URLs need."
            ) from None
        return fspath(path)
    if not Path(path).expanduser().exists():
        raise FileNotFoundError(f"{path} does not exist. Check the path.")
    return str(Path(path).expanduser().absolute())


def suffix(path: AnyPath) -> str:
    """Return the lower-case ending that tells the format, looking past one for compression."""
    name = Path(public(path).lower())
    return (name.with_suffix("") if name.suffix in _COMPRESSIONS else name).suffix


def is_zipped_zarr(path: AnyPath) -> bool:
    return fspath(path).lower().endswith(".zarr.zip") and not is_url(path)


def check_ending(path: AnyPath, kind: str, *own_endings: str) -> None:
    """Refuse an output whose name promises another format than it would have."""
    ending = Path(public(path)).suffix.lower()
    if ending in (*_COMPRESSIONS, *_OTHER_FORMATS.split()) and ending not in own_endings:
        raise InputError(
            f"{public(path)} would be {kind}, not a {ending} file. End it in {own_endings[0]}. "
            "Labels can also be written as .parquet, .csv, .tsv, .tif or .nc."
        )


def table_format(path: AnyPath) -> str | None:
    """Return the kind of table that an output's name asks for, if any."""
    kind = Path(path).suffix.lower().lstrip(".")
    return kind if kind in ("parquet", "csv", "tsv") else None


def map_format(path: AnyPath) -> str | None:
    """Return the kind of map that an output's name asks for, if any."""
    return _MAP_FORMATS.get(Path(path).suffix.lower())
