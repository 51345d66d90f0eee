"""The fastest of a solver's settings that reaches an error."""

from math import inf
from time import perf_counter

_REPEATS = 3
_ENOUGH_SECONDS = 3.0


def least_time(call, enough_seconds):
    """Return the least time of up to three calls, and the result. Once they have taken so long, no more are made."""
    times = []
    while len(times) < _REPEATS and sum(times) < enough_seconds:
        began = perf_counter()
        result = call()
        times.append(perf_counter() - began)
    return min(times), result


def timed(find_error, setting):
    """Return the time of one setting, with its error and that setting."""
    return *least_time(lambda: find_error(*setting), _ENOUGH_SECONDS), setting


def fastest(find_error, settings, limit):
    """Return the same for the fastest setting within the limit. If there is none, the time is infinite."""
    runs = [timed(find_error, setting) for setting in settings]
    return min((run for run in runs if run[1] <= limit), default=(inf, min(run[1] for run in runs), None))
