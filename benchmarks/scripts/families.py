"""Count how the solver fares on random problems and on the suite's, in every wording.

    python benchmarks/scripts/families.py                        # the families, on the seeds 0 to 9
    python benchmarks/scripts/families.py --seeds 100 120 layer  # one of them, on fresh seeds
    python benchmarks/scripts/families.py suite --seeds 0 1      # the suite's problems

Each run that isn't solved, or that misses its problem's error in `targets.py`, is listed as it comes.
`Trial(source, seed, rewriting).posed()` gives its problem.
"""

import argparse
import sys
from collections import Counter
from math import inf
from pathlib import Path
from statistics import median

import joblib
from targets import ERRORS

import engd_np as engd
from engd_np import suite

sys.path.insert(0, str(Path(__file__).parents[2]))

from benchmarks.families import FAMILIES, REWRITINGS, SOLVABLE, Outcome, attempt, in_one_wording, trials

LEAST_TIMED = 0.5
"""In a shorter run, the imports may be most of the time."""


def suite_problems():
    """Return those whose errors the solver sets. In PINNacle's inverse problems, the noise of the data does."""
    return [
        name
        for name, case in suite.problems.items()
        if isinstance(case.problem, engd.Problem) and not {"inverse", "pinnacle"} <= set(case.tags)
    ]


def misses_target(result):
    """Tell whether it is a problem of the suite that has an error to reach, and didn't reach it."""
    return result.error > ERRORS.get(result.trial.source, inf)


def print_counts(title, groups):
    """Print a table in Markdown, with a row for each group of results."""
    columns = [title, "runs", *Outcome, "above their target", "median error of the solved", "worst"]
    print(f"\n| {' | '.join(columns)} |\n{'|---' * len(columns)}|")
    for name, results in groups.items():
        counts = Counter(result.outcome for result in results)
        errors = [result.error for result in results if result.outcome is Outcome.solved]
        cells = [
            name,
            len(results),
            *(counts[outcome] for outcome in Outcome),
            sum(map(misses_target, results)),
            f"{median(errors):.0e}" if errors else "",
            f"{max(errors):.0e}" if errors else "",
        ]
        print(f"| {' | '.join(map(str, cells))} |")


def print_slowdowns(results):
    """List the runs that take over twice as long as their problem does as written, and long enough to be timed."""
    as_written = {result.trial[:2]: result.seconds for result in results if result.trial.rewriting == "as-written"}
    for result in results:
        usual = as_written.get(result.trial[:2], result.seconds)
        if result.seconds > max(2 * usual, LEAST_TIMED):
            print(*result.trial, f"took {result.seconds:.1f} s, for {usual:.1f} s as written")


def grouped(results, part):
    names = dict.fromkeys(getattr(result.trial, part) for result in results)
    return {name: [result for result in results if getattr(result.trial, part) == name] for name in names}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sources", nargs="*", default=list(SOLVABLE), help="families, problems of the suite, or suite")
    parser.add_argument("--seeds", nargs=2, type=int, default=(0, 10), metavar=("FIRST", "STOP"))
    parser.add_argument("--rewritings", nargs="+", default=list(REWRITINGS), choices=REWRITINGS, metavar="NAME")
    parser.add_argument("--one-wording", action="store_true", help="draw one for each problem, in the place of all")
    parser.add_argument("--max-time", type=float, metavar="SECONDS", help="for each run")
    parser.add_argument("--jobs", type=int, default=1, help="make so many runs at once, each on one thread")
    arguments = parser.parse_args()
    sources = [name for word in arguments.sources for name in (suite_problems() if word == "suite" else [word])]
    if unknown := set(sources) - set(FAMILIES) - set(suite.problems):
        parser.error(f"{min(unknown)!r} is no problem of the suite, and none of {', '.join(FAMILIES)}")

    choose = in_one_wording if arguments.one_wording else trials
    results, chosen = [], choose(sources, range(*arguments.seeds), arguments.rewritings)
    with joblib.parallel_config("loky", inner_max_num_threads=1):
        runs = (joblib.delayed(attempt)(trial, max_time=arguments.max_time) for trial in chosen)
        for result in joblib.Parallel(arguments.jobs, return_as="generator", batch_size=1)(runs):
            results.append(result)
            if result.outcome is not Outcome.solved or misses_target(result):
                figures = f"error {result.error:.0e} after {result.seconds:.1f} s"
                print(*result.trial, f"[{result.outcome}] {figures}: {result.message[:150]}", flush=True)
    print_slowdowns(results)
    print_counts("problem", grouped(results, "source") | {"all": results})
    print_counts("wording", grouped(results, "rewriting"))


if __name__ == "__main__":
    main()
