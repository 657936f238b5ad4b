"""Multi-label ARFF files, as Mulan and MEKA write them, into DataFrames."""

import bz2
import gzip
import io
import os
import re
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from numbers import Integral
from pathlib import Path
from typing import IO, Any
from xml.etree import ElementTree

import numpy as np
import pandas as pd
from scipy.sparse import csc_matrix

from pgmx.data.arguments import check_count
from pgmx.data.cells.columns import are_whole
from pgmx.data.names import check_known
from pgmx.datasets._arff_rows import Contents, read_contents
from pgmx.datasets._arff_syntax import Attribute

_Source = str | os.PathLike[str] | IO[Any]

# Dense labels and categoricals are easier to work with, so they are sparse only past this size.
_MAX_DENSE_CELLS = 10_000_000
_BINARY = {"0": 0, "1": 1, "0.0": 0, "1.0": 1}


def load_arff(
    source: _Source,
    labels: _Source | Iterable[str] | int | None = None,
    *,
    sparse: bool | None = None,
    encoding: str = "utf-8",
    max_unpacked_bytes: int = 2 * 10**9,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    r"""Read a multi-label ARFF file.

    Parameters
    ----------
    source : path or open file
        The ARFF file. A path that ends in ``.gz`` or ``.bz2`` is unpacked. An open file may be
        text or binary, and is left open.
    labels : path, open file, list of str or int, optional
        Which attributes are labels: a Mulan XML file, their names, or a number as in MEKA's
        ``-C`` (the first n, or the last n if negative). By default, the XML file of the same
        name beside `source` (``scene.xml`` also serves ``scene-train.arff``), or else the
        ``-C`` in the relation name.
    sparse : bool, optional
        Whether the numeric and 0/1 features are sparse columns. By default they are if the
        file has sparse rows. Labels, and the other nominal features of a sparse file, follow
        only where they would pass ten million cells.
    encoding : str, default "utf-8"
        The encoding of a path or a binary file.
    max_unpacked_bytes : int, default 2 billion
        A compressed file that holds more is refused before any of it is kept in memory.

    Returns
    -------
    X, Y : pandas.DataFrame
        Features and labels. Numeric attributes give floats, ``{0,1}`` gives integers, other
        nominal attributes give categoricals in their declared order, and dates give datetimes.

    Raises
    ------
    ValueError
        If the file is malformed, with the line number, or if the labels cannot be told.

    Examples
    --------
    >>> from io import StringIO
    >>> lines = [
    ...     "@relation 'songs: -C 2'",
    ...     "@attribute happy {0,1}",
    ...     "@attribute calm {0,1}",
    ...     "@attribute tempo numeric",
    ...     "@data",
    ...     "1,0,128",
    ...     "0,1,?",
    ... ]
    >>> X, Y = load_arff(StringIO("\n".join(lines)))
    >>> X["tempo"].tolist()
    [128.0, nan]
    >>> Y
       happy  calm
    0      1     0
    1      0     1
    """
    check_count(max_unpacked_bytes, "max_unpacked_bytes")
    path = _path_of(source)
    described = path.name if path else "the ARFF file"
    with _text_lines(source, encoding, max_unpacked_bytes) as lines:
        contents = read_contents(lines, described, encoding)

    names = [attribute.name for attribute in contents.attributes]
    if labels is None:
        labels = _xml_beside(path) or _label_count(contents.relation, described)
    label_names = _label_names(labels, names)
    position = {name: index for index, name in enumerate(names)}
    label_columns = [position.pop(name) for name in label_names]

    sparse = isinstance(contents.values, csc_matrix) if sparse is None else sparse
    many_labels = contents.values.shape[0] * len(label_columns) > _MAX_DENSE_CELLS
    return (
        _frame(contents, position.values(), sparse=sparse, are_labels=False),
        _frame(contents, label_columns, sparse=sparse and many_labels, are_labels=True),
    )


def _path_of(source: _Source) -> Path | None:
    name = source if isinstance(source, str | os.PathLike) else getattr(source, "name", None)
    return Path(name).expanduser() if name and isinstance(name, str | os.PathLike) else None


@contextmanager
def _text_lines(source: _Source, encoding: str, max_bytes: int) -> Iterator[Iterable[str]]:
    """Lines in which bytes that do not decode are escaped, so the error can name their line."""
    if isinstance(source, str | os.PathLike):
        path = Path(source).expanduser()
        unpack: Any = {".gz": gzip.open, ".bz2": bz2.open}.get(path.suffix.lower())
        with (unpack or open)(path, "rb") as file:
            if unpack:
                _check_unpacked_size(file, path.name, max_bytes)
            yield io.TextIOWrapper(file, encoding=encoding, errors="surrogateescape")
    elif not hasattr(source, "read"):
        raise TypeError(f"source must be a path or an open file, not {type(source).__name__}")
    elif isinstance(source.read(0), str):
        yield source
    else:
        text = io.TextIOWrapper(source, encoding=encoding, errors="surrogateescape")
        try:
            yield text
        finally:
            text.detach()


def _check_unpacked_size(file: IO[bytes], name: str, max_bytes: int) -> None:
    try:
        size = file.seek(max_bytes + 1)  # This unpacks piece by piece, and stops at the end.
    except (OSError, EOFError, zlib.error) as error:
        raise ValueError(f"{name} cannot be unpacked: {error}") from None
    if size > max_bytes:
        raise ValueError(f"{name} holds over {max_bytes:,} bytes; raise max_unpacked_bytes=")
    file.seek(0)


def _xml_beside(path: Path | None) -> Path | None:
    if path is None:
        return None
    stem = re.sub(r"\.arff(\.\w+)?$", "", path.name, flags=re.IGNORECASE)
    whole_set = re.sub(r"[-_.](train|test)\d*$", "", stem, flags=re.IGNORECASE)
    candidates = (path.with_name(f"{name}.xml") for name in (stem, whole_set))
    return next((candidate for candidate in candidates if candidate.is_file()), None)


def _label_count(relation: str, described: str) -> int:
    fix = "pass labels= an XML file, a list of names or a number"
    match = re.search(r"(?:^|[\s:])-[Cc]\s*(-?\d+)", relation.partition("weka.filters")[0])
    if not match:
        raise ValueError(f"{described} has no XML file beside it and no -C in its relation; {fix}")
    if re.search(r"attribute\.(Remove|Reorder)\b", relation[match.end() :]):
        raise ValueError(
            f"the relation of {described} says -C {match[1]}, but also that Weka has removed or "
            f"moved attributes since, so those may not be the labels; {fix}"
        )
    return int(match[1])


def _label_names(labels: Any, names: list[str]) -> list[str]:
    if isinstance(labels, Integral):
        count = int(labels)
        if not 0 < abs(count) <= len(names):
            raise ValueError(f"cannot take {abs(count)} labels from {len(names)} attributes")
        return names[:count] if count > 0 else names[count:]
    if isinstance(labels, str) and labels in names:
        return [labels]
    if isinstance(labels, str | os.PathLike) or hasattr(labels, "read"):
        listed = _read_xml(labels)
        check_known(listed, names, "label")
        return sorted(set(listed), key={name: i for i, name in enumerate(names)}.__getitem__)
    listed = list(labels)
    check_known(listed, names, "label")
    if repeated := [name for name, count in Counter(listed).items() if count > 1]:
        raise ValueError(f"labels lists {repeated} more than once")
    return listed


def _read_xml(source: _Source) -> list[str]:
    path = _path_of(source)
    described = path.name if path else "the label file"
    try:
        tree = ElementTree.parse(source if hasattr(source, "read") or path is None else path)
    except ElementTree.ParseError as error:
        raise ValueError(f"{described} is not well-formed XML: {error}") from None
    listed = [element.get("name", "") for element in tree.iterfind(".//{*}label")]
    if not listed or "" in listed:
        raise ValueError(f'{described} should list the labels as <label name="...">')
    return listed


def _frame(
    contents: Contents, columns: Iterable[int], *, sparse: bool, are_labels: bool
) -> pd.DataFrame:
    attributes, values = {j: contents.attributes[j] for j in columns}, contents.values
    n_nominal = sum(None in _as_binary(attribute) for attribute in attributes.values())
    sparse_nominal = sparse and n_nominal * values.shape[0] > _MAX_DENSE_CELLS
    return pd.DataFrame(
        {
            attribute.name: _column(attribute, values, j, sparse, sparse_nominal, are_labels)
            for j, attribute in attributes.items()
        },
        index=pd.RangeIndex(values.shape[0]),
        copy=False,
    )


def _as_binary(attribute: Attribute) -> list[int | None]:
    """The declared values as 0 and 1, with None for any other."""
    return [_BINARY.get(value or "") for value in attribute.codes]


def _column(
    attribute: Attribute, matrix: Any, j: int, sparse: bool, sparse_nominal: bool, is_label: bool
) -> Any:
    if isinstance(matrix, csc_matrix):
        stored = slice(*matrix.indptr[j : j + 2])
        rows, cells = matrix.indices[stored], matrix.data[stored]
    else:
        rows = np.flatnonzero(matrix[:, j])
        cells = matrix[rows, j]
    cells = attribute.settle(cells) if attribute.readings else cells
    numbers = _as_binary(attribute)
    is_number = attribute.kind == "numeric" or numbers in ([0], [0, 1])
    if is_label or attribute.kind == "nominal":
        cells = cells.astype(np.int64) if are_whole(cells) else cells
    if sparse and is_number:
        column = csc_matrix((cells, rows, [0, len(rows)]), shape=(matrix.shape[0], 1))
        return pd.arrays.SparseArray.from_spmatrix(column)
    values = np.zeros(matrix.shape[0], cells.dtype)
    values[rows] = cells
    if numbers in ([1], [1, 0]):  # what a sparse row leaves out is then a 1
        return pd.arrays.SparseArray(1 - values, fill_value=0) if sparse else 1 - values
    if is_number:
        return values
    if attribute.dates:
        return pd.to_datetime(values, unit="ms", utc=attribute.dates.has_zone)
    return _nominal_column(
        attribute, np.where(np.isnan(values), -1, values).astype(np.int64), sparse_nominal
    )


def _nominal_column(attribute: Attribute, codes: np.ndarray, sparse: bool) -> Any:
    """A nominal or string column. pandas has no sparse categoricals, so those hold objects."""
    words: list[Any] = list(attribute.codes)
    states = [np.nan, *words[1:]] if attribute.kind == "string" else _categories(words)
    if attribute.kind == "nominal" and not sparse:
        return pd.Categorical.from_codes(codes, states)
    cells = np.array([*states, np.nan], dtype=object)[codes]
    dtype = pd.SparseDtype(object, states[0])
    return pd.arrays.SparseArray(cells, dtype=dtype) if sparse else cells


def _categories(values: list[str]) -> list[str] | list[int]:
    """Return integers where nothing is lost: a code like 007 stays text."""
    if all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", value) for value in values):
        return [int(value) for value in values]
    return values
