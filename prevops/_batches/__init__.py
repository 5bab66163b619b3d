"""Find, scan and rewrite batches: files, object stores, SQL and Dask."""
