"""The fastest of a solver's settings that reaches an error."""

from math import inf
from time import perf_counter

_REPEATS = 3
_ENOUGH_SECONDS = 3.0


def timed(find_error, setting):
    """Return the least time of up to three calls, with the error and the setting."""
    times = []
    while len(times) < _REPEATS and sum(times) < _ENOUGH_SECONDS:
        began = perf_counter()
        error = find_error(*setting)
        times.append(perf_counter() - began)
    return min(times), error, setting


def fastest(find_error, settings, limit):
    """Return the same for the fastest setting within the limit. If there is none, the time is infinite."""
    runs = [timed(find_error, setting) for setting in settings]
    return min((run for run in runs if run[1] <= limit), default=(inf, min(run[1] for run in runs), None))
