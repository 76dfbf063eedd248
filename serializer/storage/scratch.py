"""Local copies of what cannot be read by range."""

import shutil
import tempfile
import threading
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any

from savedflow.serializer.errors import StorageError
from savedflow.serializer.storage.disk import Disk


class LocalFolder:
    """A temporary folder that lasts as long as anything refers to this object."""

    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="savedflow-"))
        weakref.finalize(self, shutil.rmtree, self.path, ignore_errors=True)


class Copies:
    """Files in a temporary folder. Their names there are ours, whatever their keys are."""

    def __init__(self) -> None:
        self._folder = LocalFolder()
        self._files: dict[str, Disk] = {}
        self._lock = threading.Lock()

    def __getitem__(self, key: str) -> Disk:
        return self._files[key]

    def get(self, key: str, size: int, source: Callable[[], Any]) -> Disk:
        """The copy, which the first call makes. ``size`` is what the source claims."""
        with self._lock:
            if key not in self._files:
                if size > shutil.disk_usage(self._folder.path).free:
                    raise StorageError(
                        f"{key} needs {size:,} bytes in {tempfile.gettempdir()}, which has fewer "
                        "free. Set TMPDIR to a larger disk."
                    )
                path = self._folder.path / str(len(self._files))
                with source() as stream, path.open("wb") as copy:
                    shutil.copyfileobj(stream, copy)
                self._files[key] = Disk(path)
            return self._files[key]
