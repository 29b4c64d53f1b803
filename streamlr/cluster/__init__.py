"""Running on an existing Dask cluster with shared storage."""
