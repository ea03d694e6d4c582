"""Functions of one block of rows in memory. They know nothing of Dask or files."""
