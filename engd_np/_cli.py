"""The command line: arguments and printing."""

import argparse
import io
import json
import os
import sys
from collections.abc import Sequence
from time import perf_counter
from typing import NoReturn

from . import __version__, suite
from .suite._markup import as_text
from .suite._names import as_case, as_named_method
from .suite._results import finite
from .suite._runner import DEFAULT_METHODS, DEFAULT_PROBLEMS
from .suite._summary import Ranking
from .suite._tables import overview

_USUAL = {"problems": DEFAULT_PROBLEMS, "methods": DEFAULT_METHODS, "seeds": 3}
_PAPER = {
    "problems": ["paper"],
    "methods": ["gd", "adam", "bfgs", "engd-paper", "engd-fixed", "engd"],
    "seeds": 3,
    "max_time": 3.0,
}
_PINNACLE = {"problems": ["pinnacle"], "methods": ["engd"], "seeds": 3, "max_time": 180.0}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"engd-np: error: {message}\n")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="engd-np", description="Energy natural gradient descent: solver and benchmark suite.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="{list,solve,bench}")
    commands.add_parser("list", help="list the built-in problems").set_defaults(command=_list)
    methods = f"{', '.join(suite.methods)} or module:attribute"

    solve = commands.add_parser("solve", help="solve one problem")
    solve.set_defaults(command=_solve)
    solve.add_argument("name", help="a built-in problem, or module:attribute")
    solve.add_argument("--method", default="engd", help=methods)
    solve.add_argument("--seed", type=int, default=0)
    solve.add_argument("--tol", type=float)
    solve.add_argument("--json", action="store_true", help="print one JSON object")

    bench = commands.add_parser("bench", help="run each method on each problem and seed, and compare them")
    bench.set_defaults(command=_bench)
    bench.add_argument("--out", metavar="DIR", help="for the report, figures and results; runs that it holds are kept")
    bench.add_argument("--problems", nargs="+", metavar="NAME", help="names, tags, all, or module:attribute")
    bench.add_argument("--methods", nargs="+", metavar="NAME", help=f"all, {methods}")
    bench.add_argument("--seeds", type=int, metavar="N", help="use the seeds 0 to N - 1")
    bench.add_argument("--max-passes", type=int, metavar="N", help="a budget that the machine's load doesn't change")
    bench.add_argument("--jobs", type=int, metavar="N", help="make so many runs at once, each on one thread")
    presets = bench.add_mutually_exclusive_group()
    for flag, preset, text in (
        ("--paper", _PAPER, "the paper's problems and methods, with ENGD() added"),
        ("--pinnacle", _PINNACLE, "ENGD() on PINNacle's cases, beside the published errors"),
    ):
        presets.add_argument(flag, action="store_const", dest="preset", const=preset, default=_USUAL, help=text)

    for command in (solve, bench):
        command.add_argument("--max-iterations", type=int, metavar="N")
        command.add_argument("--max-time", type=float, metavar="SECONDS")
        command.add_argument("--backend", default="numpy", help="numpy or cupy")
    return parser


def _given(arguments: argparse.Namespace, *names: str) -> dict[str, object]:
    return {name: value for name in names if (value := getattr(arguments, name)) is not None}


def _list(_: argparse.Namespace) -> None:
    width = max(map(len, suite.problems))
    for name, case in suite.problems.items():
        print(f"{name:<{width}}  {case.description} [{', '.join(case.tags)}]")


def _solve(arguments: argparse.Namespace) -> None:
    case, method = as_case(arguments.name), as_named_method(arguments.method)
    began = perf_counter()
    solution = case.solve(method, **_given(arguments, "seed", "tol", "max_iterations", "max_time", "backend"))  # type: ignore[arg-type]
    seconds = perf_counter() - began
    error = None if case.truth is None else case.error(solution)
    if not arguments.json:
        print(solution if error is None else f"{solution}\nRelative L2 error on fresh points: {error:.2e}")
        return
    summary = {"problem": arguments.name} | _given(arguments, "method", "seed", "backend")
    summary |= {name: getattr(solution, name) for name in ("status", "success", "message", "iterations")}
    summary |= {
        "energy": finite(solution.energy),
        "seconds": seconds,
        "l2_error": None if error is None else finite(error),
    }
    print(json.dumps(summary))


def _bench(arguments: argparse.Namespace) -> None:
    names = "problems", "methods", "seeds", "max_iterations", "max_time", "max_passes", "backend", "out", "jobs"
    options = arguments.preset | _given(arguments, *names)
    if arguments.max_passes is not None:  # it takes the place of a preset's time
        options["max_time"] = arguments.max_time
    tags = {name: {"all", *case.tags} for name, case in suite.problems.items()}
    options["problems"] = [
        name
        for word in options["problems"]
        for name in ([word] if word in tags else [name for name in tags if word in tags[name]] or [word])
    ]
    options["methods"] = [name for word in options["methods"] for name in (suite.methods if word == "all" else [word])]
    for table in overview(Ranking(suite.run(**options))):
        print(as_text(table), end="\n\n")
    if arguments.out is None:
        print("With --out DIR, it also keeps the results, and writes a report with figures.")
    else:
        print(f"The report is {arguments.out}/report.html, and its figures are in {arguments.out}/figures")


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):  # names and messages may hold what its encoding lacks
        sys.stdout.reconfigure(errors="backslashreplace")
    arguments = _parser().parse_args(argv)
    try:
        arguments.command(arguments)
        sys.stdout.flush()
    except BrokenPipeError:  # the reader has had enough, as `head` soon has
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python's own last flush would complain
        return 141  # as a shell reports an end by SIGPIPE
    except KeyboardInterrupt:
        print("engd-np: interrupted; the same command resumes a suite", file=sys.stderr)
        return 130
    except Exception as error:
        print("engd-np: error:", *(str(error) or type(error).__name__).split(), file=sys.stderr)
        return 1
    return 0
