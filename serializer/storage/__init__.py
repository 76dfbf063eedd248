"""Access to fsspec storage, with retries and the commit log."""
