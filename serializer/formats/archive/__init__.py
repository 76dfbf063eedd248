"""The variables of an archive: one Zarr v3 group, described in ``docs/reference/formats.md``."""
