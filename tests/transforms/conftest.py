from support.matching import desk  # noqa: F401
