"""Map-reduce over row blocks, on whichever Dask scheduler is active."""
