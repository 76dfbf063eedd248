"""A file that travels with the model."""

import os
from typing import Any

import numpy as np

from savedflow.engine.tracing import state
from savedflow.engine.tracing.builder import is_tracing
from savedflow.engine.tracing.session import Capture
from savedflow.serializer.dtypes import Array, DType
from savedflow.serializer.errors import NotFoundError
from savedflow.serializer.graph.specs import TensorSpec
from savedflow.serializer.snapshot import FetchedModel
from savedflow.serializer.storage.backend import is_safe_path
from savedflow.serializer.storage.files import LocalFolder, missing
from savedflow.serializer.storage.location import Location, LocationLike, StorageOptions

PATH = TensorSpec([], DType.string)


class Asset:
    """A file or folder, at any fsspec location, that is copied into the saved model.

    A loaded model's asset is that copy, so the model works after the original is gone:

        model.vocabulary = Asset("s3://data/vocab.txt")
        save(model, "model")
        open(load("model").vocabulary.asset_path).read()
    """

    def __init__(self, path: LocationLike, storage_options: StorageOptions | None = None) -> None:
        self.location = Location.of(path, storage_options)
        self.saved_path = f"assets/{self.location.name}"
        self._folder: LocalFolder | None = None  # a local copy lasts as long as its folder

    @classmethod
    def fetched(cls, model: FetchedModel, path: str) -> "Asset":
        """The asset that ``model`` holds under the relative ``path``."""
        if not (model.folder.path / path).exists():
            raise missing(f"{model.origin}/{path}", "the model's graph lists it as an asset")
        asset = cls(model.folder.path / path)
        asset.saved_path, asset._folder = path, model.folder
        return asset

    def __repr__(self) -> str:
        return f"Asset({str(self.location)!r})"

    def __deepcopy__(self, memo: dict[int, Any]) -> "Asset":
        return self

    def __fspath__(self) -> str:
        """A local path. A remote asset is downloaded when this is first asked for."""
        if self.location.is_local:
            return self.location.url
        if self._folder is None:
            folder = LocalFolder()
            for suffix, data in self.contents().items():
                target = folder.path / (self.saved_path + suffix)
                target.parent.mkdir(parents=True, exist_ok=True)
                target.write_bytes(data)
            self._folder = folder
        return str(self._folder.path / self.saved_path)

    @property
    def asset_path(self) -> Any:
        """A local path as ``str``; in traced code, the path that the loader will give."""
        return self.read_value() if is_tracing() else os.fspath(self)

    def read_value(self) -> Any:
        return state.capture(self, PATH, None if is_tracing() else self.captured()[1])

    def captured(self) -> tuple[Capture, Array]:
        return Capture(self, PATH), np.array(os.fsencode(self), dtype=object)

    def contents(self) -> dict[str, bytes]:
        """The bytes of each file, by what follows the asset's own path: nothing, for one file."""
        stat = self.location.stat()
        if stat is None:
            raise NotFoundError(f"The asset {self.location} does not exist. Check its path.")
        if not stat.is_dir:
            return {"": self.location.read()}
        names = sorted(filter(is_safe_path, self.location.walk()))
        return {f"/{name}": (self.location / name).read() for name in names}
