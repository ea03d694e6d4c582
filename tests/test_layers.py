"""Imports point down the layers of docs/architecture.md, and never go round."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "daskcluster"
LAYERS = {"errors": 0, "_version": 0, "compute": 1, "engine": 2, "io": 3, "base": 4}
LAYERS |= {"methods": 5, "metrics": 5, "plots": 6, "cli": 7, "__main__": 7}
UPWARDS = {("methods.select_k.choice", "plots")}
NO_FILES_OR_DASK = {"dask", "distributed", "fsspec", "sklearn", "xarray", "zarr"}
FILES = {
    ".".join(path.relative_to(PACKAGE).with_suffix("").parts).removesuffix(".__init__"): path
    for path in PACKAGE.rglob("*.py")
    if path != PACKAGE / "__init__.py"
}


def imported_by(module):
    """Yield each import in full, those inside functions too."""
    for node in ast.walk(ast.parse(FILES[module].read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def ours_imported_by(module):
    ours = (name for name in imported_by(module) if name.startswith("daskcluster."))
    names = (name.removeprefix("daskcluster.") for name in ours)
    return {name if name in FILES else name.rpartition(".")[0] for name in names}


def layer_of(module):
    return LAYERS[module.partition(".")[0]]


@pytest.mark.parametrize("part", LAYERS)
def test_imports_point_down(part):
    modules = [module for module in FILES if module.partition(".")[0] == part]
    assert modules
    for module in modules:
        for other in ours_imported_by(module):
            assert layer_of(other) <= layer_of(module) or (module, other) in UPWARDS, module
        libraries = {name.partition(".")[0] for name in imported_by(module)}
        assert part != "compute" or not libraries & NO_FILES_OR_DASK, module


def test_every_module_has_a_layer_and_no_imports_go_round():
    assert {module.partition(".")[0] for module in FILES} == set(LAYERS)
    graph = {module: ours_imported_by(module) for module in FILES}
    assert set(TopologicalSorter(graph).static_order()) == set(FILES)
