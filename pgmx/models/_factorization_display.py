"""How a label factorization looks in a terminal and in a notebook."""

from collections.abc import Callable, Hashable, Sequence
from html import escape

Groups = Sequence[Sequence[Hashable]]

_TEXT_FACTORS, _TEXT_NAMES = 10, 6
_HTML_FACTORS, _HTML_NAMES = 50, 30


def as_text(factors: Groups, features: Groups | None, n_cut: int) -> str:
    lines = [f"LabelFactorization: {_summary(factors, n_cut)}"]
    for index in _largest(factors, _TEXT_FACTORS):
        line = f"  {index}: {_listed(factors[index], _TEXT_NAMES, repr)}"
        if features is not None:
            line += f" | {_listed(features[index], _TEXT_NAMES // 2, repr)}"
        lines.append(line)
    if len(factors) > _TEXT_FACTORS:
        lines.append(f"  {_rest(factors, _TEXT_FACTORS)}")
    return "\n".join(lines)


def as_html(factors: Groups, features: Groups | None, n_cut: int) -> str:
    def row(tag: str, cells: Sequence[str]) -> str:
        inner = "".join(f'<{tag} style="text-align:left">{escape(cell)}</{tag}>' for cell in cells)
        return f"<tr>{inner}</tr>"

    columns = {"Labels": factors} if features is None else {"Labels": factors, "Features": features}
    rows = [
        row("td", [str(i), *(_listed(groups[i], _HTML_NAMES, str) for groups in columns.values())])
        for i in _largest(factors, _HTML_FACTORS)
    ]
    if len(factors) > _HTML_FACTORS:
        rows.append(row("td", ["", _rest(factors, _HTML_FACTORS)]))
    # The classes stop MathJax from reading the text between two dollar signs as a formula.
    return (
        '<table class="tex2jax_ignore mathjax_ignore">'
        f"<caption>{_summary(factors, n_cut)}</caption>"
        f"<thead>{row('th', ['Factor', *columns])}</thead><tbody>{''.join(rows)}</tbody></table>"
    )


def _summary(factors: Groups, n_cut: int) -> str:
    text = f"{_counted(sum(map(len, factors)), 'label')} in {_counted(len(factors), 'factor')}"
    return f"{text}, {_counted(n_cut, 'edge')} cut" if n_cut else text


def _largest(factors: Groups, most: int) -> list[int]:
    return sorted(sorted(range(len(factors)), key=lambda index: -len(factors[index]))[:most])


def _rest(factors: Groups, n_shown: int) -> str:
    size = sorted(map(len, factors), reverse=True)[n_shown]
    more = _counted(len(factors) - n_shown, "more factor")
    return f"and {more} of at most {_counted(size, 'label')}"


def _listed(names: Sequence[Hashable], most: int, spell: Callable[[Hashable], str]) -> str:
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(map(spell, names[:most])) + rest if names else "no features"


def _counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"
