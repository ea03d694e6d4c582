"""Imports point down the layers of docs/architecture.md."""

import ast
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "daskcluster"
LAYERS = {"errors": 0, "_version": 0, "blocks": 1, "solvers": 2, "engine": 3, "io": 4}
LAYERS |= {"plots": 6, "report": 6, "cli": 7, "__main__": 7, "__init__": 7}
METHODS = 5
NO_FILES_OR_DASK = {"dask", "distributed", "fsspec", "sklearn", "xarray", "zarr"}


def imported_by(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


@pytest.mark.parametrize("part", sorted(path.stem for path in PACKAGE.glob("[a-z]*")))
def test_imports_point_down(part):
    layer, paths = (
        LAYERS.get(part, METHODS),
        [*PACKAGE.glob(f"{part}.py"), *PACKAGE.glob(f"{part}/*.py")],
    )
    assert paths
    for path in paths:
        for library, *names in imported_by(path):
            if library == "daskcluster" and names and (part, names[0]) != ("choice", "plots"):
                assert LAYERS.get(names[0], METHODS) <= layer, f"{path.name} imports {names[0]}"
            assert part not in ("blocks", "solvers") or library not in NO_FILES_OR_DASK
