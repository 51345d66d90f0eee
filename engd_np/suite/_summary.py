"""Medians and ranges over seeds, and profiles over problems. A run that failed counts as infinitely far off."""

from dataclasses import dataclass
from math import inf
from statistics import median
from typing import Any

import numpy as np

from ._results import Record


@dataclass(frozen=True)
class Summary:
    """The runs of one method on one problem."""

    runs: list[Record]

    def errors(self, name: str = "l2_error") -> list[float]:
        return sorted(inf if run[name] is None else run[name] for run in self.runs)

    @property
    def error(self) -> float:
        return median(self.errors())

    def typical_error(self, name: str) -> float | None:
        """None where that norm can't be measured."""
        measured = [run for run in self.runs if run[name] is not None or run["l2_error"] is None]
        return median(Summary(measured).errors(name)) if any(run[name] is not None for run in measured) else None

    def typical(self, name: str) -> float | None:
        values = [run[name] for run in self.runs if run[name] is not None]
        return median(values) if values else None

    @property
    def order(self) -> tuple[float, float] | None:
        """If most seeds show one. Its uncertainty is its standard error, or half its range over them if larger."""
        runs = [run for run in self.runs if run["order_uncertainty"] is not None]
        if 2 * len(runs) <= len(self.runs):
            return None
        orders = [run["order"] for run in runs]
        return median(orders), max(median(run["order_uncertainty"] for run in runs), (max(orders) - min(orders)) / 2)

    def cost_to(self, tolerance: float, unit: str = "seconds") -> float:
        """The median of the seconds or the passes after which the error is within a tolerance."""

        def first(run: Record) -> float:
            costs = run["trace"][unit]
            end = run["seconds"] if unit == "seconds" else next(reversed(costs), None)
            pairs: list[tuple[Any, Any]] = [*zip(costs, run["trace"]["error"], strict=True), (end, run["l2_error"])]
            return next((cost for cost, error in pairs if None not in (cost, error) and error <= tolerance), inf)

        return median(map(first, self.runs))


class Ranking:
    """Summaries by problem and then by method. The methods that adapt stand apart from those that are ranked."""

    def __init__(self, records: list[Record]) -> None:
        self.table: dict[str, dict[str, Summary]] = {}
        for record in records:
            self.table.setdefault(record["problem"], {}).setdefault(record["method"], Summary([])).runs.append(record)
        self.adaptive = list(dict.fromkeys(record["method"] for record in records if record["adaptive"]))
        methods = dict.fromkeys(record["method"] for record in records)
        self.ranked = [method for method in methods if method not in self.adaptive]

    def label(self, method: str) -> str:
        return f"{method} (adaptive)" if method in self.adaptive else method

    def is_best(self, problem: str, method: str) -> bool:
        """To the two digits that tables show."""
        errors = {name: float(f"{cell.error:.1e}") for name, cell in self.table[problem].items() if name in self.ranked}
        return len(errors) > 1 and errors.get(method, inf) == min(errors.values()) < inf

    def _costs(self, tolerance: float, unit: str) -> np.ndarray:
        """Problems × ranked methods."""
        rows = self.table.values()
        return np.array(
            [[row[one].cost_to(tolerance, unit) if one in row else inf for one in self.ranked] for row in rows]
        )

    def performance_ratios(self, tolerance: float) -> np.ndarray:
        """Each time to a tolerance over the least on its problem (Dolan and Moré, 2002)."""
        times = self._costs(tolerance, "seconds")
        least = times.min(axis=1, keepdims=True)
        with np.errstate(all="ignore"):
            return np.where(np.isinf(times), inf, np.where(times == least, 1.0, times / least))

    def budgets(self, tolerance: float) -> np.ndarray:
        """The passes to a tolerance, in units of P + 1 (Moré and Wild, 2009)."""
        sizes = [
            max((row[one].typical("parameters") or 0 for one in self.ranked if one in row), default=0)
            for row in self.table.values()
        ]
        return np.asarray(self._costs(tolerance, "passes") / (np.array(sizes)[:, None] + 1))
