"""Small tables in HTML, by which results show themselves in a notebook."""

import re
from collections.abc import Iterable, Sequence
from html import escape

_NO_FORMULAS = "tex2jax_ignore mathjax_ignore"
"""These classes keep MathJax, in its versions 2 and 3, from reading the dollar signs in users' names."""
_LEFT = 'style="text-align: left"'


def split_line(line: str, terms: Sequence[str]) -> tuple[str, str]:
    """Return what a line of a printed solution is about, and what it says. It starts with a term or some unknowns."""
    for term in sorted(terms, key=len, reverse=True):
        if line.startswith(f"{term}  "):
            return term, line.removeprefix(term).strip()
    parts = re.fullmatch(r"(.*)(?:: | = )(.*)", line, re.DOTALL)
    return (parts[1], parts[2]) if parts else ("", line)


def table(title: str, success: bool, rows: Iterable[tuple[str, str]], message: str) -> str:
    """Return a table with a heading and a text in each row."""
    cells = [("success", str(success)), *rows, ("message", message)]
    body = "".join(f"<tr><th {_LEFT}>{escape(name)}</th><td {_LEFT}>{escape(text)}</td></tr>" for name, text in cells)
    return f'<table class="{_NO_FORMULAS}"><caption {_LEFT}>{escape(title)}</caption>{body}</table>'
