"""The parity tests on a GPU, then CPU against GPU: `python benchmarks/scripts/gpu.py [FILE]`.

It runs from a clone, with nothing of the project installed. For a machine that has CuPy, NumPy, SciPy and pip but no
package index, first fetch what else it may lack, and take the folder `wheels` along:

    python benchmarks/scripts/gpu.py --fetch 3.12    # that machine's Python; it must be on the same kind of system

FILE (gpu.json) is rewritten after the tests and after each figure. Work that would start after six minutes is left out.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from time import perf_counter

ROOT = Path(__file__).resolve().parents[2]
WHEELS = ROOT / "wheels"
NEEDED = {
    "autograd": "autograd>=1.9.1,<1.10",
    "psutil": "psutil",
    "shapely": "shapely",
    "threadpoolctl": "threadpoolctl",
    "tqdm": "tqdm",
    "hypothesis": "hypothesis",
    "sortedcontainers": "sortedcontainers",
    "pytest": "pytest",
    "iniconfig": "iniconfig",
    "packaging": "packaging",
    "pluggy": "pluggy",
    "pygments": "pygments",
    "xdist": "pytest-xdist",
    "execnet": "execnet",
}
"""By module: all that the package and the parity tests import, beside CuPy, NumPy and SciPy."""
SIZES = [(64, 1000), (1000, 20_000), (125, 2500), (250, 5000), (500, 10_000)]
"""Widths and points: a small size, which shows a fault at once, and then the target's."""
SOLVES = ["poisson-2d", "helmholtz-net", "poisson-5d", "corner", "cube", "cavity-1000", "burgers", "quench"]
"""They are on networks, on cells and in windows of time, from small to large."""
SECONDS_FOR_TESTS, SECONDS_IN_ALL = 270, 360


def pip(*arguments):
    subprocess.run([sys.executable, "-m", "pip", *map(str, arguments), "--quiet", "--no-deps"], check=True)


def fetch(python_version):
    pip("download", "--only-binary=:all:", "--python-version", python_version, "--dest", WHEELS, *NEEDED.values())


def make_importable(folder):
    """Put the clone on the path, and beside it a folder into which the lacking packages are unpacked."""
    if lacking := [requirement for module, requirement in NEEDED.items() if not find_spec(module)]:
        if not WHEELS.is_dir():
            sys.exit(f"This machine lacks {', '.join(lacking)}. Install them, or see --help on bringing them along.")
        pip("install", "--no-index", "--find-links", WHEELS, "--target", folder, *lacking)
    sys.path[:0] = [str(ROOT), folder]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(ROOT), folder, os.environ.get("PYTHONPATH")]))


def parity(*options):
    command = [sys.executable, "-m", "pytest", "-q", "-m", "gpu", "--require-gpu", "-n", "4", *options]
    try:
        failed = subprocess.call([*command, "tests/test_parity.py"], cwd=ROOT, timeout=SECONDS_FOR_TESTS)
    except subprocess.TimeoutExpired:
        return "timed out"
    return "failed" if failed else "passed"


def iteration(width, points):
    from benchmarks.iterations import measure

    cpu, gpu = (measure(width, points, name) for name in ("numpy", "cupy"))
    for factorisation, seconds in gpu.items():
        whole = seconds["iteration"]
        print(
            f"{4 * width + 1:>5} parameters, {points:>6} points, by {factorisation}: {whole * 1e3:.1f} ms an "
            f"iteration, {whole / seconds['linear algebra']:.2f} times its linear algebra, "
            f"{cpu[factorisation]['iteration'] / whole:.1f} times faster than NumPy",
            flush=True,
        )
    return {"parameters": 4 * width + 1, "points": points, "numpy": cpu, "cupy": gpu}


def whole_solve(name):
    """The GPU solves twice, as its first run compiles kernels. `repeats` says whether the two agree to the bit."""
    from threadpoolctl import threadpool_limits

    import engd_np as engd
    from engd_np.suite import problems

    case = problems[name]

    def timed(backend, threads=None):
        began = perf_counter()
        with threadpool_limits(threads):
            solution = engd.solve(case.problem, backend=backend)
        seconds = perf_counter() - began
        return solution, {"seconds": seconds, "error": case.error(solution), "success": solution.success}

    (first, _), (second, on_gpu) = timed("cupy"), timed("cupy")
    found = {"problem": name, "one thread": timed("numpy", 1)[1], "all threads": timed("numpy")[1], "cupy": on_gpu}
    found["repeats"] = first.theta.tobytes() == second.theta.tobytes()
    print(found, flush=True)
    return found


def run(path, is_rehearsal):
    """Return what went wrong, if anything did."""
    if is_rehearsal:
        sys.path.append(str(ROOT / "tests"))
        import cupy_on_cpu

        cupy_on_cpu.install()

    from engd_np._backend import get_backend
    from engd_np._backend.device import BackendUnavailableError
    from engd_np.suite._results import machine

    began = perf_counter()
    try:
        cupy = get_backend("cupy").xp
    except BackendUnavailableError as error:
        return str(error)
    card = cupy.cuda.runtime.getDeviceProperties(cupy.cuda.runtime.getDevice())["name"].decode()
    outcome = parity("--cupy-on-cpu", "-k", "first_iterates") if is_rehearsal else parity()
    print(f"{card}: the parity tests {outcome}")
    results = {"card": card, "cupy": cupy.__version__, "host": machine(), "parity": outcome, "figures": []}
    path.write_text(json.dumps(results, indent=1))

    sizes, names = (SIZES[:1], ["beam"]) if is_rehearsal else (SIZES, SOLVES)
    for work in [*(partial(iteration, *size) for size in sizes), *(partial(whole_solve, name) for name in names)]:
        if perf_counter() - began > SECONDS_IN_ALL:
            break
        results["figures"].append(work())
        path.write_text(json.dumps(results, indent=1))
    return None if outcome == "passed" else f"the parity tests {outcome}"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("file", nargs="?", type=Path, default=Path("gpu.json"))
    parser.add_argument("--fetch", metavar="PYTHON", help="only download wheels, for this version of Python")
    parser.add_argument("--rehearse", action="store_true", help="try a small part with no GPU; its times mean nothing")
    arguments = parser.parse_args()
    if arguments.fetch:
        return fetch(arguments.fetch)
    with tempfile.TemporaryDirectory() as folder:
        make_importable(folder)
        return run(arguments.file, arguments.rehearse)


if __name__ == "__main__":
    sys.exit(main())
