"""Run the notebooks in examples/, and store them with their outputs."""

import re
import sys
from pathlib import Path

import nbformat
from nbclient import NotebookClient

NOTEBOOKS = sorted(Path(__file__).parents[1].glob("examples/*.ipynb"))


def run(path):
    """The notebook with fresh outputs. Of stderr it keeps the notices, without their paths."""
    notebook = nbformat.read(path, as_version=4)
    NotebookClient(notebook, record_timing=False, coalesce_streams=True).execute()
    notebook.metadata.pop("widgets", None)
    notebook.metadata.language_info = {"name": "python"}
    for cell in notebook.cells:
        if cell.cell_type == "code":
            for output in cell.outputs:
                if output.get("name") == "stderr":
                    output.text = "".join(
                        re.findall(r"(?:Data|Model|Approximation)Warning: .*\n", output.text)
                    )
            cell.outputs = [output for output in cell.outputs if is_worth_keeping(output)]
    return notebook


def is_worth_keeping(output):
    is_bar = "application/vnd.jupyter.widget-view+json" in output.get("data", {})
    return not is_bar and output.get("text") != ""


if __name__ == "__main__":
    for path in sys.argv[1:] or NOTEBOOKS:
        nbformat.write(run(path), path)
