"""The lengths of the steps of a continuation: the solver's own, and those of `follow`."""

from math import ceil
from typing import NamedTuple


class Strides(NamedTuple):
    """Their limits, in the measure of the path that is followed."""

    shortest: float
    """If no longer step succeeds, the path has ended."""
    longest: float
    most_gain: float
    """A step is at most so much longer than the last."""

    def after_success(self, stride: float, was_easy: bool) -> float:
        longer = stride + min(stride, self.most_gain) if was_easy else stride
        return min(longer, self.longest)

    def after_failure(self, stride: float) -> float | None:
        """Return None if it would be too short."""
        return stride / 2 if stride / 2 >= self.shortest else None


def steps_over(distance: float, stride: float) -> int:
    """Return into how many equal steps the rest of a path is cut, so that the last is no sliver."""
    return max(ceil(distance / stride), 1)
