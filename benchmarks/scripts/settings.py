"""What the package's constants do to the suite and to the families.

    python benchmarks/scripts/settings.py _methods.damping._RISE=3    # list the problems that a change moves
    python benchmarks/scripts/settings.py --inert _cells _time        # list the constants there that move nothing

Each solve runs on one thread in a process of its own, so that no cache outlives a change. It needs `fork`.
"""

import argparse
import ast
import multiprocessing
import pkgutil
import sys
import warnings
import zlib
from importlib import import_module
from pathlib import Path
from time import process_time
from typing import NamedTuple

from threadpoolctl import threadpool_limits

import engd_np as engd
from engd_np import suite

sys.path.insert(0, str(Path(__file__).parents[2]))

from benchmarks.families import SOLVABLE, problem_of

MODULES = {
    info.name.removeprefix("engd_np."): import_module(info.name)
    for info in pkgutil.walk_packages(engd.__path__, "engd_np.")
    if not any(word in info.name for word in ("suite", "__main__", "device"))
}
PATIENCE, LEAST_SECONDS = 3, 2
"""A changed solve gets so many times the usual seconds, and so many more."""


class Outcome(NamedTuple):
    checksum: int
    words: str
    seconds: float


def is_numeric(value):
    if isinstance(value, dict | tuple):
        return bool(value) and all(map(is_numeric, value.values() if isinstance(value, dict) else value))
    return type(value) in (int, float)


def scaled(value, factor):
    if isinstance(value, dict):
        return {key: scaled(item, factor) for key, item in value.items()}
    if isinstance(value, tuple):
        items = [scaled(item, factor) for item in value]
        return type(value)(*items) if hasattr(value, "_fields") else tuple(items)
    return max(round(value * factor), 1) if isinstance(value, int) else value * factor


def constants(packages):
    """Return the numeric constants that these packages define, by their full names."""
    found = {}
    for name, module in MODULES.items():
        if name.partition(".")[0] in packages:
            for statement in ast.parse(Path(module.__file__).read_text(encoding="utf-8")).body:
                targets = statement.targets if isinstance(statement, ast.Assign) else []
                for node in (node for target in targets for node in ast.walk(target) if isinstance(node, ast.Name)):
                    if node.id.isupper() and is_numeric(getattr(module, node.id)):
                        found[f"{name}.{node.id}"] = getattr(module, node.id)
    return found


def apply(changes):
    """Set each constant in its own module, and in those that have imported it."""
    for full_name, value in changes.items():
        home, _, name = full_name.rpartition(".")
        old = getattr(MODULES[home], name)
        for module in [MODULES[home]] if name.startswith("_") else MODULES.values():
            if getattr(module, name, None) is old:
                setattr(module, name, value)


def solve_and_send(case, changes, connection):
    apply(changes)
    began = process_time()
    try:
        solution = case.solve(engd.ENGD())
        checksum = zlib.crc32(solution.theta.tobytes() + solution.message.encode())
        seconds = process_time() - began
        words = f"{case.error(solution):.1e} in {solution.iterations} iterations, success={solution.success}"
    except Exception as error:
        checksum, words, seconds = 0, repr(error), process_time() - began
    connection.send(Outcome(checksum, words, seconds))


def outcome(case, changes, seconds=None):
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=solve_and_send, args=(case, changes, sender))
    process.start()
    found = receiver.recv() if receiver.poll(seconds) else Outcome(0, f"over {seconds:.0f} s", seconds)
    process.kill()
    process.join()
    return found


def outcome_beside(usual, case, changes):
    return outcome(case, changes, PATIENCE * usual.seconds + LEAST_SECONDS)


def moving(case, usual, changes):
    """Return the changes that move a solve. All are tried at once, and then by halves."""
    if not changes or outcome_beside(usual, case, changes).checksum == usual.checksum:
        return []
    items = list(changes.items())
    if len(items) == 1:
        return list(changes)
    halves = items[: len(items) // 2], items[len(items) // 2 :]
    return [name for half in halves for name in moving(case, usual, dict(half))]


def list_inert(cases, packages):
    inert = constants(packages)
    print(f"{len(inert)} constants", flush=True)
    usual = {name: outcome(case, {}) for name, case in cases.items()}
    for name in sorted(cases, key=lambda name: usual[name].seconds):
        for factor in (0.5, 2):
            changes = {constant: scaled(value, factor) for constant, value in inert.items()}
            for constant in moving(cases[name], usual[name], changes):
                print(f"{constant} × {factor} moves {name}", flush=True)
                del inert[constant]
    print(f"{len(inert)} move none of {len(cases)} problems, halved or doubled:", *inert, sep="\n    ")


def list_moved(cases, assignments):
    changes = {name: ast.literal_eval(value) for name, _, value in (one.partition("=") for one in assignments)}
    for name, case in cases.items():
        usual = outcome(case, {})
        changed = outcome_beside(usual, case, changes)
        if changed.checksum != usual.checksum:
            ratio = changed.seconds / usual.seconds
            print(f"{name}: {usual.words} becomes {changed.words}, in {ratio:.2f} times as long", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("changes", nargs="*", metavar="NAME=VALUE", help="they are made together")
    parser.add_argument("--inert", nargs="+", default=[], metavar="PACKAGE")
    parser.add_argument("--problems", nargs="*", default=list(suite.problems), metavar="NAME", help="of the suite")
    parser.add_argument("--seeds", nargs=2, type=int, default=(0, 3), metavar=("FIRST", "STOP"), help="of the families")
    arguments = parser.parse_args()
    cases = {name: suite.problems[name] for name in arguments.problems}
    cases |= {f"{name} {seed}": problem_of(name, seed) for name in SOLVABLE for seed in range(*arguments.seeds)}
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        if arguments.inert:
            list_inert(cases, arguments.inert)
        else:
            list_moved(cases, arguments.changes)


if __name__ == "__main__":
    main()
