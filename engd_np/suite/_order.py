"""The observed order of convergence."""

from math import nan, sqrt
from typing import Any, NamedTuple

import numpy as np

from .._backend import EPS


class _Fit(NamedTuple):
    order: float
    """p in e_{k+1} ≈ C·e_k^p. NaN if there are too few steps."""
    steps: int
    """How many steps the estimate rests on."""
    rate: float
    """The mean of e_{k+1}/e_k over them, which is the rate if p is 1."""
    message: str


class Order(_Fit):
    """It unpacks into the four entries above."""

    uncertainty: float = nan
    """The standard error of the order. NaN with under three steps, as any line fits two."""

    def __float__(self) -> float:
        return self.order


def convergence_order(errors: Any, *, floor: float | None = None) -> Order:
    """Fit log e_{k+1} = p·log e_k + c between the start-up phase and the round-off floor.

    Start-up is the first half of the steps and the first fifth of the digits gained, but three steps are kept. A
    repeated error is a step not taken.

    Args:
        errors: One for each iteration.
        floor: Errors at or below it are left out. By default it is 50 ε times the largest error, or ten times the
            level at which the errors come to rest.

    Returns:
        The `order` p with its `uncertainty`, the `steps` that it rests on, their mean `rate` and a `message`. With too
        few steps, the order is NaN.

    Examples:
        >>> round(engd.suite.convergence_order([0.5, 1e-1, 1e-2, 1e-4, 1e-8, 1e-16, 2e-16]).order, 6)
        2.0
    """
    values = np.asarray(errors, dtype=float)
    if values.ndim != 1 or not np.isfinite(values).all() or (values < 0).any():
        raise ValueError("errors must be a sequence of finite numbers, none of them negative")
    if floor is None:
        largest, least = values.max(initial=0), values.min(initial=np.inf)
        has_rested = np.sum(values <= 10 * least) > 1 and largest > 1e4 * least
        floor = max(50 * EPS * largest, 10 * least if has_rested else 0)
    values = values[np.logical_and.accumulate(values > floor)]
    logs = np.log(values[np.diff(values, prepend=np.inf) != 0])
    if len(logs) > 2:
        logs = logs[-max(4, len(logs) // 2) :]
        early = np.flatnonzero(logs[1:] > logs[-1] + 0.8 * (np.log(values.max()) - logs[-1]))
        logs = logs[min(early.max(initial=-1) + 1, max(len(logs) - 4, 0)) :]
    steps = max(len(logs) - 1, 0)
    if steps < 2 or logs[-1] >= logs[0]:
        return Order(nan, steps, nan, "too few steps of convergence between start-up and round-off to tell the order")
    order, intercept = np.polyfit(logs[:-1], logs[1:], 1).tolist()
    misses = logs[1:] - order * logs[:-1] - intercept
    uncertainty = sqrt(misses @ misses / (steps - 2) / (steps * logs[:-1].var())) if steps > 2 else nan
    message = f"order {order:.2f}{f' ± {uncertainty:.2f}' * (steps > 2)} from {steps} steps"
    found = Order(order, steps, float(np.exp((logs[-1] - logs[0]) / steps)), message)
    found.uncertainty = uncertainty
    return found
