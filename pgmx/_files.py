"""Write files so that a failure leaves the old one whole."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A path to write to, with the same file name, which replaces `path` if the block succeeds."""
    target = Path(path).expanduser()
    if target.exists() and not target.is_file():  # A pipe or a device cannot be replaced.
        yield target
        return
    name, target = target.name, target.resolve()  # A link stays a link.
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: there is no folder {target.parent}.")
    if not os.access(target if target.exists() else target.parent, os.W_OK):
        raise PermissionError(f"Cannot write {path}: it is read-only.")
    with TemporaryDirectory(prefix=".pgmx-", dir=target.parent) as folder:
        draft = Path(folder, name)
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())  # Some file systems report a full disk only here.
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)


def write_text(path: str | os.PathLike[str], text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8")
