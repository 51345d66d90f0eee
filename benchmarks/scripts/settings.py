"""What a setting does to the suite: `python benchmarks/scripts/settings.py Damping.rise=3 Trials.corrections=0`.

Each change is tried by itself, on seed 0 and on one thread, on the problems that read that setting.
"""

import sys
from ast import literal_eval
from contextlib import ExitStack
from unittest.mock import patch

from threadpoolctl import threadpool_limits

import engd_np as engd
from engd_np import _settings
from engd_np.suite import problems


class Watched:
    """A setting that notes when it is read."""

    def __init__(self, value):
        self.value, self.was_read = value, False

    def __get__(self, *_):
        self.was_read = True
        return self.value


def outcome(name):
    case = problems[name]
    solution = case.solve(engd.ENGD())
    return solution.theta.tobytes(), f"{case.error(solution):.1e} in {solution.iterations}"


def main(changes):
    targets = {change: change.partition("=")[0].split(".") for change in changes}
    targets = {change: (getattr(_settings, group), setting) for change, (group, setting) in targets.items()}
    usual, readers = {}, {change: [] for change in changes}
    for name in problems:
        with ExitStack() as stack:
            watched = {
                one: stack.enter_context(patch.object(*one, Watched(getattr(*one)))) for one in {*targets.values()}
            }
            usual[name] = outcome(name)
        for change, target in targets.items():
            readers[change] += [name] * watched[target].was_read
    for change, target in targets.items():
        with patch.object(*target, literal_eval(change.partition("=")[2])):
            changed = {name: found for name in readers[change] if (found := outcome(name)) != usual[name]}
        print(f"{change}: read by {len(readers[change])} problems, and changes {len(changed)}", flush=True)
        for name, (_, text) in changed.items():
            print(f"    {name}: an error of {usual[name][1]} iterations becomes {text}", flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        main(sys.argv[1:])
