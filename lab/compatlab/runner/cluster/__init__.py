"""Runs a session's cells on a Dask cluster. Only `address` can be imported without Dask."""
