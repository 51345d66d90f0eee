"""What the tables of a suite's results say."""

from collections.abc import Iterable
from math import inf
from typing import NamedTuple

from .._counting import KINDS
from ._summary import Ranking, Summary


class TableEntry(NamedTuple):
    text: str
    is_number: bool = False
    """Its exponents may be set as powers of ten. Any other cell stays text."""
    is_best: bool = False


class Table(NamedTuple):
    caption: str
    header: list[str]
    rows: list[list[TableEntry]]


_NOTHING = TableEntry("–", is_number=True)
_SIZES = {"N": "rows", "P": "parameters"}
_MOST_COLUMNS = 6
"""A page holds so many."""


def _number(value: float | None, form: str = ".1e", is_best: bool = False) -> TableEntry:
    if value is None:
        return _NOTHING
    return TableEntry({inf: "none", 0: "0"}.get(value) or format(value, form), True, is_best)


def _range(summary: Summary) -> TableEntry:
    least, most = (_number(extreme(summary.errors()), ".0e").text for extreme in (min, max))
    return TableEntry(least if least == most else f"{least} to {most}", True)


def _table(caption: str, header: Iterable[str], rows: Iterable[list[TableEntry]]) -> Table:
    """Return a table without the columns that hold nothing."""
    columns = [column for column in zip(header, *rows, strict=True) if set(column[1:]) != {_NOTHING}]
    names, *cells = map(list, zip(*columns, strict=True))
    return Table(caption, names, cells)


def overview(comparison: Ranking) -> list[Table]:
    """Return the median errors of the ranked methods, and apart from them the results of the adaptive solver."""
    ranking = [_ranking(comparison)] if comparison.ranked else []
    return ranking + [_of_adaptive(comparison, method) for method in comparison.adaptive]


def _ranking(comparison: Ranking) -> Table:
    caption = "Median relative L2 error. On each problem, all methods minimise one objective, from one start."
    problems, methods = list(comparison.table), comparison.ranked
    rows = [
        [_number(row[one].error, is_best=comparison.is_best(name, one)) if one in row else _NOTHING for one in methods]
        for name, row in comparison.table.items()
    ]
    corner, down, across = "problem", problems, methods
    if len(methods) > max(len(problems), _MOST_COLUMNS):
        corner, down, across, rows = "method", methods, problems, list(map(list, zip(*rows, strict=True)))
    return _table(caption, [corner, *across], ([TableEntry(name), *row] for name, row in zip(down, rows, strict=True)))


def _of_adaptive(comparison: Ranking, method: str) -> Table:
    summaries = {problem: row[method] for problem, row in comparison.table.items() if method in row}
    caption = f"The adaptive solver, {method}. It may choose its own model, points and weights, so it is not ranked."
    header = ["problem", "L2 error", "range", "published", "seconds", "verdict, s", "P", "success"]
    rows = [
        [
            *(
                TableEntry(problem),
                _number(summary.error),
                _range(summary),
                _number(summary.typical("published_error")),
            ),
            *(_number(summary.typical(name), ".3g") for name in ("seconds", "verdict_seconds")),
            *(_number(summary.typical("parameters"), ".0f"), _successes(summary)),
        ]
        for problem, summary in summaries.items()
    ]
    return _table(caption + _sources(summaries.values()), header, rows)


def _successes(summary: Summary) -> TableEntry:
    return TableEntry(f"{sum(run['success'] for run in summary.runs)} of {len(summary.runs)}", True)


def _sources(summaries: Iterable[Summary]) -> str:
    sources = dict.fromkeys(filter(None, (run["published_source"] for summary in summaries for run in summary.runs)))
    return f" Published, and not run here: {'; '.join(sources)}." if sources else ""


def _models(summaries: Iterable[Summary]) -> str:
    runs = [run for summary in summaries for run in summary.runs if run["model"]]
    sizes = (", ".join(f"{name} = {run[key]:,}" for name, key in _SIZES.items() if run[key]) for run in runs)
    return " or ".join(dict.fromkeys(f"{run['model']} ({size})" for run, size in zip(runs, sizes, strict=True)))


def of_problem(comparison: Ranking, problem: str) -> list[Table]:
    """Return each method's errors, and what they cost."""
    row = comparison.table[problem]
    methods = [method for method in (*comparison.ranked, *comparison.adaptive) if method in row]
    errors, costs = [], []
    for method in methods:
        summary, label = row[method], TableEntry(comparison.label(method))
        errors.append(
            [
                *(label, _number(summary.error, is_best=comparison.is_best(problem, method)), _range(summary)),
                *(_number(summary.typical_error(name)) for name in ("h1_error", "max_error", "loss")),
                _number(summary.typical("published_error")),
            ]
        )
        costs.append(
            [
                *(label, *(_number(summary.typical(name), ".3g") for name in ("seconds", "cpu_seconds"))),
                *(_number(summary.typical(name), ".0f") for name in ("iterations", *KINDS)),
                *(
                    TableEntry("{:.2f} ± {:.2f}".format(*summary.order), True) if summary.order else _NOTHING,
                    _successes(summary),
                ),
            ]
        )
    shared = _models(row[method] for method in methods if method in comparison.ranked)
    caption = f"{problem}: median relative errors."
    if shared:
        caption += f" The shared objective has {shared}."
    for method in methods:
        if method in comparison.adaptive and (models := _models([row[method]])):
            caption += f" {comparison.label(method)} ended on {models}."
    header = ["method", "seconds", "CPU", "iterations", *KINDS, "order", "success"]
    return [
        _table(
            caption + _sources(row.values()), ["method", "L2", "range", "H1", "maximum", "loss", "published"], errors
        ),
        _table(f"{problem}: median costs.", header, costs),
    ]
