"""Hold the verdict and the error estimate against the truth, on the families of problems, stopped at random budgets.

    python benchmarks/scripts/verdicts.py --seeds 0 40 --jobs 2         # all families but the three of solids
    python benchmarks/scripts/verdicts.py hidden --seeds 0 20 --whole   # one of them, with no budget but the time

Each run that is misjudged, or whose estimate is off by more than a factor of 3, is listed as it comes.
"""

import argparse
import sys
from pathlib import Path

import joblib
import numpy as np
from harness import report

sys.path.insert(0, str(Path(__file__).parents[2]))

from benchmarks.families import FAMILIES
from benchmarks.families.solids import SOLIDS
from benchmarks.families.stopping import MOST_SECONDS, RIGHT, WRONG, stopped


def is_within(run):
    return 1 / 3 < run.estimate / run.error < 3


def remark(run):
    if run.is_false_success:
        return "false success"
    if run.is_right and not run.success:
        return "false failure"
    return "estimate" if run.is_measurable and not is_within(run) else ""


def print_families(runs):
    print("\n| family | runs | successes | false successes | right | of those, no success | measurable | within 3 |")
    print("|---" * 8 + "|")
    for family in dict.fromkeys(run.family for run in runs):
        some = [run for run in runs if run.family == family]
        counts = [
            len(some),
            sum(run.success for run in some),
            sum(run.is_false_success for run in some),
            sum(run.is_right for run in some),
            sum(run.is_right and not run.success for run in some),
            sum(run.is_measurable for run in some),
            sum(run.is_measurable and is_within(run) for run in some),
        ]
        print(f"| {family} | {' | '.join(map(str, counts))} |")


def report_targets(runs):
    right, measurable = [run for run in runs if run.is_right], [run for run in runs if run.is_measurable]
    report(f"of {len(runs)} runs, successes with an error above {WRONG:g}", sum(r.is_false_success for r in runs), 0)
    failed = np.mean([not run.success for run in right] or 0)
    report(f"of {len(right)} that ended with an error under {RIGHT:g}, the share without success", failed, 0.01)
    lacking = sum(np.isnan(run.estimate) for run in measurable)
    within = f"of {len(measurable)} errors above round-off ({lacking} without an estimate), the share within 3"
    report(within, np.mean(list(map(is_within, measurable)) or 1), 0.9, at_least=True)
    least = min((run.estimate / run.error for run in measurable if run.success), default=1)
    report("the least estimate of a success over its true error", least, 0.1, at_least=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("families", nargs="*", default=[family for family in FAMILIES if family not in SOLIDS])
    parser.add_argument("--seeds", nargs=2, type=int, default=(0, 10), metavar=("FIRST", "STOP"))
    parser.add_argument("--whole", action="store_true", help="draw no budgets")
    parser.add_argument("--all", action="store_true", help="list every run")
    parser.add_argument("--jobs", type=int, default=1, help="make so many runs at once, each on one thread")
    arguments = parser.parse_args()
    if unknown := set(arguments.families) - set(FAMILIES):
        parser.error(f"{min(unknown)!r} is none of {', '.join(FAMILIES)}")

    budget, runs = {"max_time": MOST_SECONDS} if arguments.whole else None, []
    members = [(family, seed) for family in arguments.families for seed in range(*arguments.seeds)]
    with joblib.parallel_config("loky", inner_max_num_threads=1):
        jobs = (joblib.delayed(stopped)(*member, budget) for member in members)
        for run in joblib.Parallel(arguments.jobs, return_as="generator", batch_size=1)(jobs):
            runs.append(run)
            if remark(run) or arguments.all:
                budgets = ", ".join(f"{name}={value:.2g}" for name, value in run.budget.items())
                figures = f"error {run.error:.1e}, estimate {run.estimate:.1e}, {run.seconds:.1f} s"
                print(f"{run.family} {run.seed} ({budgets}) [{remark(run)}] {figures}: {run.message[:170]}", flush=True)
    print_families(runs)
    report_targets(runs)


if __name__ == "__main__":
    main()
