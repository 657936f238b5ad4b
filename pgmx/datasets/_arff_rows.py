"""Read an ARFF file line by line into one matrix of floats, sparse if any row is."""

import re
from array import array
from collections.abc import Iterable, Iterator
from contextlib import suppress
from operator import call
from typing import NamedTuple

import numpy as np
from scipy import sparse

from pgmx.datasets._arff_syntax import (
    Attribute,
    parse_attribute,
    split_fields,
    split_weight,
    split_words,
    strip_comment,
    unquote,
)


class Contents(NamedTuple):
    relation: str
    attributes: list[Attribute]
    values: np.ndarray | sparse.csc_matrix


def read_contents(lines: Iterable[str], source: str, encoding: str) -> Contents:
    """Parse a whole file. An error names `source` and the line."""
    relation, attributes = "", {}
    rows = None
    number = 0
    for number, line in enumerate(lines, start=1):
        # A file opened by the caller may still have its byte order mark.
        text = strip_comment(line.removeprefix("\ufeff"))
        if not text:
            continue
        try:
            if not text.isascii() and re.search("[\udc80-\udcff]", text):  # bytes that were escaped
                raise ValueError(f"this is not {encoding} text; pass encoding=")
            if rows is not None:
                rows.add(text)
                continue
            keyword, rest = [*text.split(maxsplit=1), ""][:2]
            if keyword.lower() == "@relation":
                relation = unquote(rest)
            elif keyword.lower() == "@attribute":
                attribute = parse_attribute(rest)
                if attribute.name in attributes:
                    raise ValueError(f"the attribute {attribute.name!r} is declared twice")
                attributes[attribute.name] = attribute
            elif text.lower() == "@data" and attributes:
                rows = _Rows(list(attributes.values()))
            else:
                expected = "@attribute or @data" if attributes else "@relation or @attribute"
                raise ValueError(f"expected {expected}, not {text[:60]!r}")
        except ValueError as error:
            raise ValueError(f"{source}, line {number}: {error}") from None
    if number == 0:
        raise ValueError(f"{source} is empty")
    if rows is None:
        raise ValueError(f"{source}, line {number}: the file ends before @data")
    return Contents(relation, rows.attributes, rows.matrix())


class _Rows:
    """The flat buffers of a CSR matrix. Columns are listed only once a row is sparse."""

    def __init__(self, attributes: list[Attribute]) -> None:
        self.attributes, self._is_sparse = attributes, False
        self._readers = [attribute.quick_reader() for attribute in attributes]
        self._all_columns = array("i", range(len(attributes)))
        self._values, self._columns, self._row_ends = array("d"), array("i"), array("q", [0])

    def add(self, text: str) -> None:
        text, weight = split_weight(text)
        if float(weight) != 1:
            raise ValueError(f"the row has the weight {weight}; weights are not supported")
        if text.startswith("{"):
            if not self._is_sparse:
                self._is_sparse, self._columns = True, self._all_columns * (len(self._row_ends) - 1)
            self._add_sparse(text.rstrip(", \t"))
        else:
            self._values.extend(self._read_dense(text))
            if self._is_sparse:
                self._columns.extend(self._all_columns)
        self._row_ends.append(len(self._values))

    def matrix(self) -> np.ndarray | sparse.csc_matrix:
        shape = len(self._row_ends) - 1, len(self.attributes)
        if not self._is_sparse:
            return np.frombuffer(self._values).reshape(shape)
        matrix = sparse.csr_matrix((self._values, self._columns, self._row_ends), shape)
        matrix.eliminate_zeros()
        return matrix.tocsc()

    def _read_dense(self, text: str) -> list[float]:
        # The quick readers know no quotes, and `float` would take 1_0 for 10.
        fields = text.split(",")
        if _has_no_quotes(text) and "_" not in text and len(fields) == len(self.attributes):
            with suppress(KeyError, ValueError):
                return list(map(call, self._readers, map(str.strip, fields)))
        fields = split_fields(text)
        # Spaces may separate values. Weka also skips an empty field, but that is likelier an error.
        if len(fields) != len(self.attributes) and all(fields):
            words = split_words(text)
            fields = words if len(words) == len(self.attributes) else fields
        if len(fields) != len(self.attributes):
            raise ValueError(
                f"expected {len(self.attributes)} values separated by commas, found {len(fields)}"
            )
        return list(map(Attribute.read, self.attributes, fields))

    def _add_sparse(self, text: str) -> None:
        if not text.endswith("}"):
            raise ValueError("the sparse row has no closing }")
        plain, body = _has_no_quotes(text), text[1:-1].strip().rstrip(",")
        entries = body.split(",") if plain and body else split_fields(body, at_tabs=False)
        row = {}
        for parts in _pairs(entries):
            if len(parts) != 2 or not parts[0].isdecimal():
                raise ValueError(f"expected a column number and a value, not {' '.join(parts)!r}")
            column = int(parts[0])
            if column >= len(self.attributes):
                raise ValueError(f"column {column} is past the last, {len(self.attributes) - 1}")
            if column in row:
                raise ValueError(f"column {column} is given twice")
            row[column] = self.attributes[column].read(parts[1])
        self._columns.extend(row)
        self._values.extend(row.values())


def _pairs(entries: list[str]) -> Iterator[list[str]]:
    """Each column number with its value. Spaces alone may separate one pair from the next."""
    for entry in entries:
        parts = entry.split()
        if len(parts) == 2:
            yield parts
            continue
        words = split_words(entry)
        if words and len(words) % 2 == 0 and all(map(str.isdecimal, words[::2])):
            yield from (words[start : start + 2] for start in range(0, len(words), 2))
        else:
            yield entry.strip().split(maxsplit=1)


def _has_no_quotes(text: str) -> bool:
    return "'" not in text and '"' not in text
