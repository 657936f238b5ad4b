"""How a label factorization looks in a terminal and in a notebook."""

from collections.abc import Callable, Hashable, Sequence
from html import escape
from numbers import Real
from typing import Any

Groups = Sequence[Sequence[Hashable]]
Edge = tuple[Hashable, Hashable, dict[str, Any]]

EFFECT = "effect_size", "effect_low", "effect_high"
_TEXT_FACTORS, _TEXT_NAMES = 10, 6
_HTML_FACTORS, _HTML_ITEMS = 50, 30  # items are the names in a cell, and the edges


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
    columns = {"Labels": factors} if features is None else {"Labels": factors, "Features": features}
    rows = [
        [str(i), *(_listed(groups[i], _HTML_ITEMS, str) for groups in columns.values())]
        for i in _largest(factors, _HTML_FACTORS)
    ]
    if len(factors) > _HTML_FACTORS:
        rows.append(["", _rest(factors, _HTML_FACTORS)])
    return _html_table(_summary(factors, n_cut), ["Factor", *columns], rows)


def edges_as_html(edges: Sequence[Edge]) -> str:
    """A table of the first edges, if they have an effect size or a strength to show."""
    rows = [_edge_cells(edge) for edge in edges[:_HTML_ITEMS]]
    heads = list(dict.fromkeys(head for row in rows for head in row))
    if not {"Effect size", "Share of resamples"} & set(heads):
        return ""
    caption = _counted(len(edges), "edge")
    if len(edges) > _HTML_ITEMS:
        caption = f"The {_HTML_ITEMS} best supported of {caption}"
    return _html_table(caption, heads, [[row.get(head, "") for head in heads] for row in rows])


def _edge_cells(edge: Edge) -> dict[str, str]:
    u, v, found = edge
    cells = {"Edge": f"{u} — {v}{' (cut)' if found.get('cut') else ''}"}
    if found.keys() >= set(EFFECT):
        size, low, high = (f"{found[key]:.2f}" for key in EFFECT)
        cells |= {"Effect size": size, "95% interval": f"{low} to {high}"}
        cells["Measure"] = str(found.get("effect_measure", ""))
    for head, key in (("p-value", "p_value"), ("Adjusted", "adjusted_p_value")):
        if key in found:
            cells[head] = f"{found[key]:.2g}" if found[key] else "< 1e-300"
    if isinstance(found.get("strength"), Real):
        cells["Share of resamples"] = f"{found['strength']:.2f}"
    return cells


def _html_table(caption: str, heads: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    def row(tag: str, cells: Sequence[str]) -> str:
        inner = "".join(f'<{tag} style="text-align:left">{escape(cell)}</{tag}>' for cell in cells)
        return f"<tr>{inner}</tr>"

    # The classes stop MathJax from reading the text between two dollar signs as a formula.
    return (
        f'<table class="tex2jax_ignore mathjax_ignore"><caption>{caption}</caption>'
        f"<thead>{row('th', heads)}</thead>"
        f"<tbody>{''.join(row('td', cells) for cells in rows)}</tbody></table>"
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
