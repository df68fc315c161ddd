"""Writing a file so that it is either whole or as it was before."""

import contextlib
import glob
import os
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, TypeAlias

PathLike: TypeAlias = str | os.PathLike[str]

_PARTIAL = ".{}.{}.partial"


@contextlib.contextmanager
def write_atomically(path: PathLike) -> Iterator[BinaryIO]:
    """A file that takes the place of `path`, and is on the disk, once the block ends without an error."""
    if os.path.exists(path) and not os.path.isfile(path):
        with open(path, "wb") as device:  # a rename would replace /dev/null itself
            yield device
        return
    target = Path(os.path.realpath(path))
    partial = target.with_name(_PARTIAL.format(target.name, secrets.token_hex(4)))
    try:
        with _create(partial, like=target) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(partial, target)
    finally:
        partial.unlink(missing_ok=True)
    _sync_folder(target.parent)


def remove_partials(path: PathLike) -> None:
    """Delete what processes left that were killed while they wrote `path`."""
    target = Path(os.path.realpath(path))
    for partial in target.parent.glob(_PARTIAL.format(glob.escape(target.name), "[0-9a-f]" * 8)):
        partial.unlink()


def check_writable(path: PathLike) -> None:
    """For use before long work, so that none is lost to a typing slip."""
    folder = os.path.dirname(os.path.realpath(path))
    if os.path.isdir(path):
        raise ValueError(f"cannot write {os.fspath(path)!r}: it is a folder")
    if os.path.exists(path) and not os.path.isfile(path):
        return
    if not os.path.isdir(folder):
        raise ValueError(f"cannot write {os.fspath(path)!r}: there is no folder {folder!r}")
    if not os.access(folder, os.W_OK):
        raise ValueError(f"cannot write {os.fspath(path)!r}: the folder is read-only")


def _create(partial: Path, like: Path) -> BinaryIO:
    check_writable(like)
    partial.touch(exist_ok=False)
    file = partial.open("wb")
    if like.exists():
        shutil.copymode(like, partial)
    return file


def _sync_folder(folder: Path) -> None:
    """The rename is durable only once the folder is. Windows cannot open a folder."""
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
