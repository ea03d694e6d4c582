"""Functions of one in-memory block of rows. They know nothing of Dask or of files."""
