"""Delimited lines split by the standard library, which is slow but knows each record's line."""

import csv
from collections.abc import Iterable, Iterator
from typing import NamedTuple


class Record(NamedTuple):
    line: int
    last_line: int
    fields: list[str]

    @property
    def filled(self) -> list[str]:
        return [field for field in self.fields if field]


class Dialect(NamedTuple):
    separator: str
    quoted: bool

    def records(self, lines: Iterable[str], first_line: int = 1, *, strict: bool = True) -> Iterator[Record]:
        """Every record, empty ones included. A `csv.Error` carries the line as its second argument."""
        if not self.quoted:
            for number, text in enumerate(lines, first_line):
                yield Record(number, number, [field.strip() for field in text.split(self.separator)])
            return
        reader = csv.reader(
            lines, delimiter=self.separator, skipinitialspace=self.separator != " ", strict=strict
        )
        line = first_line
        try:
            for fields in reader:
                yield Record(line, first_line + reader.line_num - 1, [field.strip() for field in fields])
                line = first_line + reader.line_num
        except csv.Error as error:
            raise csv.Error(str(error), line) from None
