"""Medians and ranges over seeds. A run that failed counts as infinitely far off."""

from dataclasses import dataclass
from math import inf
from statistics import median
from typing import Any

Record = dict[str, Any]


@dataclass(frozen=True)
class Summary:
    runs: list[Record]

    @property
    def errors(self) -> list[float]:
        return sorted(inf if run["l2_error"] is None else run["l2_error"] for run in self.runs)

    @property
    def error(self) -> float:
        return median(self.errors)

    @property
    def successes(self) -> int:
        return sum(run["success"] for run in self.runs)

    def typical(self, name: str) -> float | None:
        values = [run[name] for run in self.runs if run[name] is not None]
        return median(values) if values else None

    def seconds_to(self, tolerance: float) -> float:
        def first(run: Record) -> float:
            pairs = [
                *zip(run["trace"]["seconds"], run["trace"]["error"], strict=True),
                (run["seconds"], run["l2_error"]),
            ]
            return next((seconds for seconds, error in pairs if error is not None and error <= tolerance), inf)

        return median(map(first, self.runs))


def summarise(records: list[Record]) -> dict[str, dict[str, Summary]]:
    """By problem, then by method."""
    table: dict[str, dict[str, Summary]] = {}
    for record in records:
        table.setdefault(record["problem"], {}).setdefault(record["method"], Summary([])).runs.append(record)
    return table


def as_text(records: list[Record]) -> str:
    """The median error and its range, a problem to a row."""
    methods = list(dict.fromkeys(record["method"] for record in records))
    rows = [["problem", *methods]]
    for problem, by_method in summarise(records).items():
        cells = (by_method[method] for method in methods)
        rows.append([problem, *(f"{cell.error:.1e} ({cell.errors[0]:.0e} to {cell.errors[-1]:.0e})" for cell in cells)])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
