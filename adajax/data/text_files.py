"""A text file, compressed or not, as blocks of whole lines."""

import codecs
import contextlib
import io
import os
from collections.abc import Callable, Iterator
from typing import BinaryIO, NamedTuple, TextIO

import numpy as np
from xopen import xopen

BLOCK_CHARACTERS = 1 << 22
HEAD_CHARACTERS = 1 << 20
# Small enough that decoding stays in the cache.
_PIECE_CHARACTERS = 1 << 18


class Block(NamedTuple):
    """Lines in UTF-8, each ended by a line feed."""

    data: bytes
    first_line: int

    def lines(self) -> list[str]:
        return io.StringIO(self.data.decode()).readlines()


class TextFile:
    """Reads blocks and keeps count of the lines."""

    def __init__(self, name: str, raw: BinaryIO, text: TextIO) -> None:
        self._name, self._raw, self._text = name, raw, text
        self._size = os.fstat(raw.fileno()).st_size
        self._next_line = 1

    @property
    def progress(self) -> float:
        return self._raw.tell() / self._size

    def blocks(self, *, small: bool = False) -> Iterator[Block]:
        while (block := self.read(HEAD_CHARACTERS if small else BLOCK_CHARACTERS)).data:
            yield block

    def read(self, characters: int = 0) -> Block:
        """So many characters and the rest of their last line; with none, one line."""
        first_line = self._next_line
        sizes = (
            min(characters - done, _PIECE_CHARACTERS) for done in range(0, characters, _PIECE_CHARACTERS)
        )
        pieces = [self._read_piece(self._text.read, size) for size in sizes]
        data = b"".join([*pieces, self._read_piece(self._text.readline, -1)])
        if data and not data.endswith(b"\n"):
            data += b"\n"
        return Block(data, first_line)

    def _read_piece(self, read: Callable[[int], str], size: int) -> bytes:
        try:
            data = read(size).encode()
        except UnicodeError as error:
            before = error.object.count("\n", 0, error.start) if isinstance(error, UnicodeEncodeError) else 0
            cause = f"not {self._text.encoding.removesuffix('-sig')} text; pass its encoding= if it is text"
            raise self._error(self._next_line + before, cause) from None
        except Exception as error:  # Each decompressor has errors of its own.
            cause = f"the file is cut short or damaged from here on ({error})"
            raise self._error(self._next_line, cause) from None
        self._next_line += count_lines(data)
        return data

    def _error(self, line: int, cause: str) -> ValueError:
        return ValueError(f"{self._name}, line {line}: {cause}")


@contextlib.contextmanager
def open_text(path: str, encoding: str) -> Iterator[TextFile]:
    encoding = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
    # Undecodable bytes pass as surrogates, which fail when encoded, where their line is known.
    with open(path, "rb") as raw, xopen(raw, threads=0, encoding=encoding, errors="surrogateescape") as text:
        yield TextFile(path, raw, text)


def read_head(path: str, encoding: str) -> list[str]:
    with open_text(path, encoding) as file:
        return file.read(HEAD_CHARACTERS).lines()


def may_be_cut(head: list[str]) -> bool:
    return sum(map(len, head)) >= HEAD_CHARACTERS


def count_lines(data: bytes) -> int:
    # Several times faster than bytes.count, and without the GIL.
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))
