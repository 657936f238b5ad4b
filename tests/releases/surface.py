"""The public surface of pgmx, as data. Run this file at a release to store that release's."""

import inspect
import json
import re
import sys
from importlib import import_module
from pathlib import Path

PACKAGES = (
    "estimators causal_discovery models inference classifiers ci_tests structure_score metrics "
    "datasets plotting"
)
EXAMPLE = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)


def parameters(function):
    """Each argument's name, kind, and whether it is required."""
    found = inspect.signature(function).parameters.values()
    optional = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
    return [[p.name, p.kind.name, p.default is p.empty and p.kind not in optional] for p in found]


def public_surface():
    """Each public name with its arguments, or with None if it is not called."""
    surface = {}
    for package in PACKAGES.split():
        module = import_module(f"pgmx.{package}")
        for name in module.__all__:
            item = getattr(module, name)
            surface[f"{package}.{name}"] = parameters(item)
            own = [base for base in getattr(item, "__mro__", ()) if "pgmx" in base.__module__]
            for member in sorted({m for base in own for m in vars(base) if m[0] != "_"}):
                value = getattr(item, member, None)
                surface[f"{package}.{name}.{member}"] = (
                    parameters(value) if callable(value) else None
                )
    return surface


def manual_examples(root):
    """The Python blocks of each page that has any, joined."""
    pages = sorted([root / "README.md", *root.glob("docs/**/*.md")])
    blocks = {p.relative_to(root).as_posix(): EXAMPLE.findall(p.read_text("utf-8")) for p in pages}
    return {page: "\n".join(found) for page, found in blocks.items() if found}


if __name__ == "__main__":
    release = {"surface": public_surface(), "examples": manual_examples(Path.cwd())}
    Path(sys.argv[1]).write_text(json.dumps(release) + "\n", encoding="utf-8")
