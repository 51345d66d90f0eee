"""Tables as plain text, Markdown and LaTeX. Users' names stay text in each."""

import re

from ._tables import Table, TableEntry

_LATEX = {sign: "\\" + sign for sign in "#$%&_{}"} | {sign: f"{{{sign}}}" for sign in "[]*"}
_LATEX |= {
    sign: rf"\text{name}{{}}"
    for sign, name in zip(
        "\\^~<>|`", ["backslash", "asciicircum", "asciitilde", "less", "greater", "bar", "asciigrave"], strict=True
    )
}
_MARKDOWN = {sign: "\\" + sign for sign in "\\`*_[]|~$#!"} | {"<": "&lt;", ">": "&gt;", "&": "&amp;"}


def _line(text: str) -> str:
    return " ".join("".join(sign if sign.isprintable() else " " for sign in text).split())


def as_text(table: Table) -> str:
    rows = [list(map(_line, table.header)), *([_line(cell.text) for cell in row] for row in table.rows)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join([*("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows), _line(table.caption)])


def as_markdown(table: Table) -> str:
    def escaped(text: str) -> str:
        return _line(text).translate(str.maketrans(_MARKDOWN))

    def cell(entry: TableEntry) -> str:
        return f"**{escaped(entry.text)}**" if entry.is_best else escaped(entry.text)

    rows = [map(escaped, table.header), ["---"] * len(table.header), *(map(cell, row) for row in table.rows)]
    return "\n".join([f"Table: {escaped(table.caption)}", "", *(f"| {' | '.join(row)} |" for row in rows)])


def as_latex(table: Table) -> str:
    """It needs no package."""

    def escaped(text: str) -> str:
        return re.sub("-(?=-)", "-{}", _line(text).translate(str.maketrans(_LATEX)))

    def cell(entry: TableEntry) -> str:
        text = escaped(entry.text)
        if entry.is_number:
            text = re.sub(r"(-?[\d.]+)e([-+]\d+)", lambda found: rf"${found[1]}{{\cdot}}10^{{{int(found[2])}}}$", text)
            text = text.replace("–", "--").replace("±", r"$\pm$")
        return rf"{{\bfseries\boldmath {text}}}" if entry.is_best else text

    header, *rows = (
        " & ".join(row) + r" \\" for row in [map(escaped, table.header), *(map(cell, row) for row in table.rows)]
    )
    opening = (
        r"\begin{table}[!ht]\centering\footnotesize\setlength{\tabcolsep}{4pt}\renewcommand{\arraystretch}{1.25}",
        rf"\caption{{{escaped(table.caption)}}}\smallskip\makebox[\textwidth]{{%",
    )
    tabular = rf"\begin{{tabular}}{{l{'r' * (len(table.header) - 1)}}}", r"\hline", header, r"\hline", *rows, r"\hline"
    return "\n".join([*opening, *tabular, r"\end{tabular}}", r"\end{table}"])
