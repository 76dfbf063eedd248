"""Each library's way to write arrays into a new folder and to read them back."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from suite.measuring import sync

_COLUMNS = 1024
_CHUNK_ROWS = 4096  # 16 MiB, as in an archive


def random_arrays(count: int, size: int) -> list[np.ndarray]:
    """The same in every process. ``size`` is each one's bytes."""
    rng = np.random.default_rng(0)
    return [rng.random((size // 4 // _COLUMNS, _COLUMNS), "float32") for _ in range(count)]


def digest(arrays: Iterable[Any]) -> list[str]:
    return [xxhash.xxh3_128_hexdigest(np.ascontiguousarray(array)) for array in arrays]


class Store:
    """Holds the arrays as the library's users would."""

    def __init__(self, arrays: list[np.ndarray]) -> None:
        self.arrays, self.names = arrays, [str(number) for number in range(len(arrays))]

    def write(self, folder: Path) -> None:
        raise NotImplementedError

    def write_durably(self, folder: Path) -> None:
        self.write(folder)
        sync(folder)

    def forget(self) -> None:
        """Drop the values, so that they can come only from ``read``."""
        self.arrays = []

    def read(self, folder: Path) -> list[Any]:
        raise NotImplementedError


class Savedflow(Store):
    def __init__(self, arrays: list[np.ndarray], **options: Any) -> None:
        import savedflow

        self.sf, self.options, self.model = savedflow, options, savedflow.Module()
        self.model.weights = [savedflow.Variable(array) for array in arrays]

    def write(self, folder: Path | str) -> None:
        self.sf.save(self.model, folder, durable=False, **self.options)

    def write_durably(self, folder: Path) -> None:
        self.sf.save(self.model, folder, **self.options)

    def forget(self) -> None:
        self.model.weights = []

    def read(self, folder: Path | str) -> list[Any]:
        return list(self.sf.load(folder, **self.options).weights)


class TensorFlow(Store):
    """A checkpoint is read into variables that exist already."""

    def __init__(self, arrays: list[np.ndarray]) -> None:
        import tensorflow as tf

        self.names = [str(number) for number in range(len(arrays))]
        self.variables = [tf.Variable(array) for array in arrays]
        self.checkpoint = tf.train.Checkpoint(weights=self.variables)

    def write(self, folder: Path) -> None:
        self.checkpoint.write(str(folder / "checkpoint"))

    def forget(self) -> None:
        for variable in self.variables:
            variable.assign(np.zeros(variable.shape, "float32"))

    def read(self, folder: Path) -> list[Any]:
        self.checkpoint.read(str(folder / "checkpoint"))
        return self.variables


class TensorFlowReader(TensorFlow):
    """Reads into new arrays, as the others do. Variables would free their old ones meanwhile."""

    def forget(self) -> None:
        self.variables = self.checkpoint.weights = []

    def read(self, folder: Path) -> list[Any]:
        import tensorflow as tf

        reader = tf.train.load_checkpoint(str(folder / "checkpoint"))
        return [reader.get_tensor(f"weights/{n}/.ATTRIBUTES/VARIABLE_VALUE") for n in self.names]


class Safetensors(Store):
    def write(self, folder: Path) -> None:
        from safetensors.numpy import save_file

        folder.mkdir()
        save_file(dict(zip(self.names, self.arrays, strict=True)), folder / "model.safetensors")

    def read(self, folder: Path) -> list[Any]:
        from safetensors.numpy import load_file

        found = load_file(folder / "model.safetensors")
        return [found[name] for name in self.names]


class PlainFiles(Store):
    """One thread, and no checksum."""

    def write(self, folder: Path) -> None:
        folder.mkdir()
        for name, array in zip(self.names, self.arrays, strict=True):
            (folder / name).write_bytes(array.data)

    def read(self, folder: Path) -> list[Any]:
        return [np.fromfile(folder / name, "float32") for name in self.names]


class Zarr(Store):
    """The chunks and codecs of an archive, through the zarr library."""

    def write(self, folder: Path) -> None:
        import zarr

        for name, array in zip(self.names, self.arrays, strict=True):
            zarr.create_array(
                folder / name,
                data=array,
                chunks=(min(_CHUNK_ROWS, len(array)), _COLUMNS),
                compressors=[zarr.codecs.Crc32cCodec()],
                config={"write_empty_chunks": True},
            )

    def read(self, folder: Path) -> list[Any]:
        import zarr

        return [zarr.open_array(folder / name, mode="r")[...] for name in self.names]


class Tensorstore(Store):
    """The chunks and codecs of an archive, with every array in flight at once."""

    def _open(self, path: Path, metadata: dict[str, Any] | None = None) -> Any:
        import tensorstore

        spec = {"driver": "zarr3", "kvstore": path.as_uri(), "context": {"file_io_sync": False}}
        if metadata:
            spec |= {"metadata": metadata, "create": True}
        return tensorstore.open(spec).result()

    def write(self, folder: Path) -> None:
        writes = []
        for name, array in zip(self.names, self.arrays, strict=True):
            chunks = {"chunk_shape": [min(_CHUNK_ROWS, len(array)), _COLUMNS]}
            metadata = {
                "shape": array.shape,
                "data_type": "float32",
                "chunk_grid": {"name": "regular", "configuration": chunks},
                "codecs": [{"name": "bytes"}, {"name": "crc32c"}],
            }
            stored = self._open(folder / name, metadata)
            writes.append(stored.write(array, can_reference_source_data_indefinitely=True))
        for write in writes:
            write.result()

    def read(self, folder: Path) -> list[Any]:
        reads = [self._open(folder / name).read() for name in self.names]
        return [read.result() for read in reads]
