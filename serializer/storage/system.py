"""Where Linux, macOS and Windows differ. No other module asks which of them it runs on."""

import contextlib
import errno
import mmap
import os
import re
import sys
from pathlib import Path, PureWindowsPath

# How a mounted bucket, or a move between devices, refuses a link, a rename or a sync.
UNSUPPORTED = frozenset(
    {errno.EPERM, errno.ENOTSUP, errno.EOPNOTSUPP, errno.ENOSYS, errno.EXDEV, errno.EINVAL}
)
# Windows' own error codes
_ACCESS_DENIED, _SHARING_VIOLATION, _LOCK_VIOLATION, _INVALID_NAME = 5, 32, 33, 123
_FICLONE = 0x40049409  # Linux's request, which fcntl names only from Python 3.12
_DRIVE = re.compile(r"/?([A-Za-z]:)[/\\]+")
_NOT_IN_WINDOWS_NAMES = re.compile(r'[<>:"|?*\x00-\x1f]|[. ]\Z')
_WINDOWS_DEVICE = re.compile(r"(con|prn|aux|nul|com[1-9]|lpt[1-9])(\.|\Z)", re.IGNORECASE)

paths = os.path  # the rules for spelling a path


def _has_drives() -> bool:
    return paths.sep == "\\"


def plain_drive(text: str) -> str:
    """``C://models`` is no URL on Windows, and ``/C:/models`` is what a file URL leaves."""
    drive = _DRIVE.match(text) if _has_drives() else None
    return f"{drive[1]}/{text[drive.end() :]}" if drive else text


def absolute(path: str) -> str:
    """Absolute paths are spelt with forward slashes everywhere, as URLs are."""
    return paths.abspath(paths.expanduser(path)).replace(paths.sep, "/")


def real(path: str) -> str:
    return paths.realpath(path).replace(paths.sep, "/")


def parent(path: str) -> str:
    return paths.dirname(path)


def lies_within(path: Path, folder: Path) -> bool:
    """Asks the disk, which may take names that differ in letter case for the same."""
    return any(is_alias(place, folder) for place in (path, *path.parents))


def is_alias(first: Path, second: Path) -> bool:
    """Whether both name one thing, and differ at most in letter case."""
    with contextlib.suppress(OSError):
        return str(first).casefold() == str(second).casefold() and first.samefile(second)
    return False


def check_new_path(path: Path) -> None:
    """Windows would store some names under another, or write to a device or a hidden stream."""
    if _has_drives():
        for name in (spelt := PureWindowsPath(path)).parts[bool(spelt.anchor) :]:
            if _NOT_IN_WINDOWS_NAMES.search(name) or _WINDOWS_DEVICE.match(name):
                raise OSError(errno.EINVAL, f"Windows does not allow the name {name!r}")


def is_missing(error: BaseException) -> bool:
    """Windows has a code of its own for a path that cannot exist."""
    impossible = getattr(error, "winerror", None) == _INVALID_NAME
    return impossible or isinstance(error, FileNotFoundError | NotADirectoryError)


def is_in_use(error: BaseException) -> bool:
    """Windows does not remove a file that is open, as a virus scanner keeps it for a moment."""
    return getattr(error, "winerror", None) in (_SHARING_VIOLATION, _LOCK_VIOLATION)


def can_hold_files() -> bool:
    """On Windows an open file would keep its owner from deleting or replacing it."""
    return hasattr(os, "preadv")


def read_at(descriptor: int, offset: int, buffer: memoryview) -> int:
    """Only where files can be held."""
    if sys.platform == "win32":
        raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS))
    return os.preadv(descriptor, [buffer], offset)


def most_maps() -> int:
    """At once; each takes a descriptor. Windows cannot rename or delete a mapped file."""
    if sys.platform == "win32" or not can_hold_files():
        return 0
    return os.sysconf("SC_OPEN_MAX") // 4


def release_pages(mapped: mmap.mmap, offset: int, size: int) -> None:
    """They stay in the system's cache, but no longer count as this process's."""
    if sys.platform != "win32":
        mapped.madvise(mmap.MADV_DONTNEED, offset, size)


def release_heap() -> None:
    """glibc keeps the buffers that each thread has freed, unless it is asked to give them back."""
    if sys.platform == "linux":
        import ctypes

        with contextlib.suppress(AttributeError):  # another C library
            ctypes.CDLL(None).malloc_trim(ctypes.c_size_t(0))


def clone(source: int, target: int) -> None:
    """Make an open file share another's blocks until either changes, as Btrfs and XFS can."""
    if sys.platform != "linux":
        raise OSError(errno.ENOTSUP, os.strerror(errno.ENOTSUP))
    import fcntl

    fcntl.ioctl(target, _FICLONE, source)


def can_clone(folder: Path) -> bool:
    """Tried on files without a name, so that nothing is ever seen or left in the folder."""
    if sys.platform == "linux":
        with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
            files = []
            for _ in range(2):
                files.append(os.open(folder, os.O_TMPFILE | os.O_RDWR, 0o600))
                stack.callback(os.close, files[-1])
            clone(*files)
            return True
    return False


def flush(descriptor: int) -> None:
    """Make what was written survive a power cut."""
    if sys.platform == "darwin":  # there, fsync leaves it in the drive's cache
        import fcntl

        try:
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
        except OSError as error:
            if error.errno not in UNSUPPORTED | {errno.ENOTTY}:
                raise
    os.fsync(descriptor)


def sync(path: Path) -> None:
    """Flush a file, or a folder's entries, where the file system can."""
    try:
        _flush_opened(path, os.O_RDONLY)
    except OSError as error:
        if error.errno in (errno.EACCES, errno.EBADF) and path.is_dir():
            return  # Windows cannot open a folder
        if error.errno == errno.EBADF:  # nor flush what is open only for reading
            _flush_opened(path, os.O_RDWR)
        elif error.errno not in UNSUPPORTED:
            raise


def _flush_opened(path: Path, flags: int) -> None:
    descriptor = os.open(path, flags)
    try:
        flush(descriptor)
    finally:
        os.close(descriptor)


def rename(source: Path, target: Path) -> bool:
    """Move a file over a file, or a folder over an empty one. ``False`` if that is refused."""
    try:
        if source.is_dir():
            _rename_folder(source, target)
        else:
            os.replace(source, target)
    except OSError as error:
        # Cloud Storage FUSE says EMFILE for a folder, and Windows denies one with an open file.
        refused = error.errno in UNSUPPORTED | {errno.EBUSY, errno.EMFILE}
        in_use = is_in_use(error) or getattr(error, "winerror", None) == _ACCESS_DENIED
        if refused or (in_use and source.is_dir()):
            return False
        raise
    return True


def _rename_folder(source: Path, target: Path) -> None:
    try:
        os.rename(source, target)
    except FileExistsError:  # Windows replaces nothing
        source.lstat()  # a rival may have moved it there, which makes it missing
        os.rmdir(target)
        os.rename(source, target)
