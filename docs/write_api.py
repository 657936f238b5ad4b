"""Write api.md from the docstrings of the public names."""

import inspect
import re
from functools import cached_property
from importlib import import_module
from pathlib import Path

MODULES = (
    "estimators causal_discovery models inference classifiers ci_tests structure_score metrics "
    "datasets plotting"
)
PROSE = ("Notes", "References", "Examples")
HEADER = """\
# API reference

These names are public. Everything else, including `pgmx.algorithms`, `pgmx.kernels` and
`pgmx.data`, is internal. `python docs/write_api.py` writes this page from the docstrings.
Each example takes the names of its own package as imported."""


def signature(function):
    """Without annotations, whose text depends on the installed libraries."""
    parameters = inspect.signature(function).parameters.values()
    plain = [p.replace(annotation=p.empty) for p in parameters if p.name != "self"]
    return re.sub(r"<class '.*?(\w+)'>", r"\1", str(inspect.Signature(plain)))


def markdown(docstring):
    text, found = sections(docstring)
    for title, body in found.items():
        text += f"\n\n{title}:\n\n{body if title in PROSE else bullets(body)}"
    text = re.sub(r"^\.\. \[\w+\] |[ ]?\[\w+\]_", "", text, flags=re.MULTILINE)  # Citation marks
    return re.sub(r"^>>> .*(?:\n.+)*", r"```pycon\n\g<0>\n```", text, flags=re.MULTILINE)


def sections(docstring):
    """A numpydoc docstring's opening text, and its sections by their titles."""
    text, *rest = re.split(r"\n\n(\w[\w ]*)\n-{3,}\n", inspect.cleandoc(docstring or ""))
    return text, dict(zip(rest[::2], rest[1::2], strict=True))


def entries(body):
    """The names, type and description of each entry in a section such as Parameters."""
    for entry in re.split(r"\n(?=\S)", body):
        head, _, description = entry.partition("\n")
        names, _, kind = head.partition(" : ")
        yield names, kind, " ".join(description.split())


def bullets(body):
    return "\n".join(
        f"- `{names}`{kind and f' ({kind})'}{description and f': {description}'}"
        for names, kind, description in entries(body)
    )


def members(cls):
    """The documented methods and properties that pgmx defines, each with the class that does."""
    found = {}
    for owner in reversed([base for base in cls.__mro__ if base.__module__.startswith("pgmx")]):
        for name in vars(owner):
            member = getattr(cls, name, None)
            if not name.startswith("_") and is_documented(member):
                found[name] = owner, member
    return found


def is_documented(member):
    if callable(member):  # scikit-learn adds methods of its own to each subclass
        return member.__module__.startswith("pgmx") and member.__doc__
    return isinstance(member, property | cached_property) and member.__doc__


def reference():
    parts, shown = [HEADER], {}
    for module in (import_module(f"pgmx.{name}") for name in MODULES.split()):
        parts += [f"## {module.__name__}", markdown(module.__doc__)]
        for name in sorted(module.__all__, key=lambda name: (name.islower(), name.lower())):
            item = getattr(module, name)
            parts += [f"### {name}", f"`{name}{signature(item)}`", markdown(item.__doc__)]
            shared = {}
            for method, (owner, member) in (
                members(item) if isinstance(item, type) else {}
            ).items():
                if (first := shown.setdefault((owner, method), name)) != name:
                    shared.setdefault(first, []).append(f"`{method}`")
                    continue
                call = signature(member) if callable(member) else ""
                parts += [f"#### {name}.{method}", f"`{method}{call}`", markdown(member.__doc__)]
            parts += [f"As for `{first}`: {', '.join(names)}." for first, names in shared.items()]
    return "\n\n".join(filter(None, parts)) + "\n"


if __name__ == "__main__":
    Path(__file__).with_name("api.md").write_text(reference(), encoding="utf-8")
