"""Run the manual's examples. A text block right after one gets what that example prints."""

import io
import re
import sys
from contextlib import chdir, redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

ROOT = Path(__file__).resolve().parents[1]
PAGES = sorted([ROOT / "README.md", *ROOT.glob("docs/**/*.md")])
EXAMPLE = re.compile(
    r"^(```python\n((?:(?!```).*\n)*)```\n)(\n```text\n(?:(?!```).*\n)*```\n)?", re.MULTILINE
)


def with_outputs(page):
    """The page's text, with fresh outputs. Its examples share their names, in order."""
    names = {}

    def run(example):
        with redirect_stdout(io.StringIO()) as printed:
            exec(compile(example[2], page.name, "exec"), names)
        lines = "".join(f"{line.rstrip()}\n" for line in printed.getvalue().splitlines())
        return f"{example[1]}\n```text\n{lines}```\n" if example[3] else example[0]

    width = pd.option_context("display.width", 100, "display.max_columns", None)
    with TemporaryDirectory() as folder, chdir(folder), width:
        return EXAMPLE.sub(run, page.read_text(encoding="utf-8"))


if __name__ == "__main__":
    for page in [Path(name).resolve() for name in sys.argv[1:]] or PAGES:
        page.write_text(with_outputs(page), encoding="utf-8")
