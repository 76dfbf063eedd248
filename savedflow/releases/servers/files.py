"""The files that Triton reads beside the versions, which follow the version that is served.

A note says whose they are, which tells an edit by hand from an installation that was stopped.
"""

import collections
import contextlib
import json
import logging
from collections.abc import Mapping

from savedflow.serializer.errors import InvalidArgumentError, NotFoundError
from savedflow.serializer.formats import names
from savedflow.serializer.formats.serving import text_protos
from savedflow.serializer.formats.serving.triton_config import Config, is_pinned
from savedflow.serializer.sources.folder import Folder
from savedflow.serializer.sources.models import saved_model_manifest
from savedflow.serializer.storage.backend import is_safe_path
from savedflow.serializer.storage.files import hash_bytes
from savedflow.serializer.storage.location import Location

_CONFIG = names.TRITON_CONFIG
_NOTE = ".savedflow-config"
_logger = logging.getLogger("savedflow")


def stored_files(version: Location) -> dict[str, bytes]:
    """Verified, by their paths beside the versions. Someone else's version has none."""
    manifest, folder = saved_model_manifest(version), Folder(version, {})
    return {
        entry.name.removeprefix(names.SERVER_FILES): folder.open_listed(entry).read()
        for entry in (manifest.files if manifest else ())
        if entry.name.startswith(names.SERVER_FILES)
    }


def files_beside(folder: Location, config: Config) -> dict[str, bytes]:
    """The configuration, and the files that it names."""
    for path in config.files():
        if not (stat := (folder / path).stat()) or stat.is_dir:
            cause = f"it names {folder / path}, which is missing, so Triton would not start"
            raise config.fault(cause, "Put the file there, or remove the setting.")
    return {path: (folder / path).read() for path in config.files()} | {_CONFIG: config.encode()}


class ServerFiles:
    """Those of one model's folder: a base, or a mirror of one."""

    def __init__(self, folder: Location, durable: bool = True) -> None:
        self._folder, self._durable = folder, durable
        self.version: int | None = None
        self._hashes: dict[str, str] = {}
        with contextlib.suppress(NotFoundError, ValueError, LookupError, TypeError):
            note = json.loads((folder / _NOTE).read())
            hashes = dict(note["files"])
            if all(map(is_safe_path, hashes)):
                self.version, self._hashes = int(note["version"]), hashes

    def are_of(self, version: int) -> bool:
        present = all((self._folder / path).stat() for path in self._hashes)
        return self.version == version and present and not self.is_pinned()

    def is_pinned(self) -> bool:
        return is_pinned(self._read(_CONFIG) or b"")

    def edited(self) -> list[Location]:
        """Those that someone has changed since they were installed."""
        found = {path: self._read(path) for path in self._hashes}
        return [self._folder / path for path, data in found.items() if self._is_edit(path, data)]

    def install(self, version: int, files: Mapping[str, bytes]) -> None:
        """An edit outlasts a step forward that brings no other settings, but never a step back."""
        files = {**files, _CONFIG: self._config(files).encode()}
        hashes = {path: hash_bytes(data).hex() for path, data in files.items()}
        is_forward = self.version is not None and self.version <= version
        keeps_edits = is_forward and hashes == self._hashes and self._is_sound()
        for path in sorted(files, key=lambda path: path == _CONFIG):  # it names the others
            if not (keeps_edits and (self._folder / path).stat()):
                self._replace(path, files[path], version)
        self._write(_NOTE, json.dumps({"version": version, "files": hashes}).encode())

    def pin(self, version: int, files: Mapping[str, bytes]) -> None:
        """Make Triton load only that version until the next ``install``, whatever comes or goes."""
        for path in files.keys() - {_CONFIG}:
            if not (self._folder / path).stat():
                self._write(path, files[path])
        self._replace(_CONFIG, self._config(files).pinned(version).encode(), version)

    def _config(self, files: Mapping[str, bytes]) -> Config:
        config = Config.read(files[_CONFIG], str(self._folder / _CONFIG))
        return config.for_folder(self._folder.name)

    def _is_sound(self) -> bool:
        try:
            Config.read(self._read(_CONFIG) or b"", _CONFIG).check()
        except InvalidArgumentError:
            return False
        return True

    def _is_edit(self, path: str, data: bytes | None) -> bool:
        return bool(
            data and hash_bytes(data).hex() != self._hashes.get(path) and not is_pinned(data)
        )

    def _replace(self, path: str, data: bytes, version: int) -> None:
        """What a user wrote is set aside, unless all of it is in the new file."""
        if (old := self._read(path)) == data:
            return
        if old and self._is_edit(path, old) and (path != _CONFIG or _words(old) - _words(data)):
            self._write(aside := f"{path}.edited", old)
            told = "%s is now that of version %s. What was written there by hand is in %s."
            _logger.warning(told, self._folder / path, version, aside)
        self._write(path, data)

    def _read(self, path: str) -> bytes | None:
        try:
            return (self._folder / path).read()
        except NotFoundError:
            return None

    def _write(self, path: str, data: bytes) -> None:
        """Whole or not at all. A rerun, or a rival with the same bytes, takes the same draft."""
        place, draft = self._folder / path, self._folder / f"{_NOTE}-{hash_bytes(data).hex()}"
        if not (place.is_local and place.parent.stat()):
            place.write(data, durable=self._durable)
            return
        draft.write(data, durable=self._durable)
        with contextlib.suppress(NotFoundError):  # the rival has renamed it
            if not draft.rename_to(place):
                place.write(data, durable=self._durable)
                draft.remove()
        if self._durable:
            place.parent.sync()


def _words(data: bytes) -> collections.Counter[str]:
    """Without those that setting a batch size makes a publish take out."""
    text = text_protos.decode(data).replace("max_batch_size: 0", "")
    return collections.Counter(t for t in text_protos.tokens(text) if t not in ("-1", *",:[]{}"))
