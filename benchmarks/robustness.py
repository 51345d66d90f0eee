"""How many runs on the families of random problems, in all their wordings, are not solved."""

from collections import Counter

from .common import tracked
from .families import SOLVABLE, Outcome, attempt, trials

SOURCES = [name for name in SOLVABLE if name != "wedge"]
"""Corners would take most of the time."""
SEEDS = 1, 3
"""Two take about two minutes."""
MOST_ITERATIONS = 150
"""It cuts the runs short that are lost. Unlike a `max_time`, it leaves the counts the same on a busy machine."""


class Families:
    """To asv smaller is better, so the solved runs are tracked by those that are left."""

    params = ["unsolved", *(outcome.value for outcome in Outcome if outcome is not Outcome.solved)]  # noqa: RUF012
    param_names = ("outcome",)
    timeout = 900

    def setup_cache(self):
        results = [attempt(trial, max_iterations=MOST_ITERATIONS) for trial in trials(SOURCES, SEEDS)]
        counts = Counter(result.outcome.value for result in results)
        return {**counts, "unsolved": len(results) - counts[Outcome.solved.value]}

    def track_runs(self, counts, outcome):
        return tracked(counts.get(outcome, 0))

    track_runs.unit = "runs"
