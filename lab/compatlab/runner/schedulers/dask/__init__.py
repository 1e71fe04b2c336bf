"""Runs cells on a Dask cluster. Only `address` can be imported without Dask."""
