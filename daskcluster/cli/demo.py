"""The main job from end to end, on real data that needs no download."""

import shlex
import tempfile
from pathlib import Path

import click

from daskcluster.cli.clustering import select_k


@click.command()
@click.option(
    "--out",
    "folder",
    type=click.Path(path_type=Path),
    help="A new folder for the data and the run.  [default: a temporary one]",
)
def demo(folder: Path | None) -> None:
    """Choose k for 178 Italian wines, which come from three cultivars."""
    import zarr
    from sklearn.datasets import load_wine

    folder = folder or Path(tempfile.mkdtemp(prefix="daskcluster-demo-"))
    data = folder / "wine.zarr"
    run = folder / "run.zarr"
    if data.exists() or run.exists():
        raise FileExistsError(f"{folder} already holds a demo. Choose another folder.")
    zarr.create_array(data, data=load_wine().data, chunks=(50, 13))

    arguments = [str(data), "--k", "1:8", "--standardize", "--out", str(run)]
    click.echo("13 chemical measurements of 178 wines (M. Forina et al., UCI; CC BY 4.0)")
    click.echo(f"$ daskcluster select-k {shlex.join(arguments)}")
    select_k(arguments, standalone_mode=False)
