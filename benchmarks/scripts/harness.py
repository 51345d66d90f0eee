"""What the measuring scripts share: clocks, child processes and a table of targets."""

import json
import os
import subprocess
import sys
from pathlib import Path
from statistics import median
from time import perf_counter

import numpy as np
import scipy.linalg

import engd_np as engd


def seconds(function, repeats=5):
    """The median over some calls."""
    times = []
    for _ in range(repeats):
        began = perf_counter()
        function()
        times.append(perf_counter() - began)
    return median(times)


def geqrt_seconds(shape):
    matrix = np.asfortranarray(np.random.default_rng(0).normal(size=shape))
    return seconds(lambda: scipy.linalg.lapack.dgeqrt(32, matrix), 9)


def iteration_seconds(problem, iterations, **options):
    """The time of each iteration of one solve, its reviews included."""
    return np.diff(engd.solve(problem, max_iterations=iterations, tol=0, **options).history["seconds"])


def peak_memory():
    """Of this process, in MiB. Unlike ru_maxrss, it doesn't inherit the parent's."""
    status = Path("/proc/self/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) / 1024


def apart(function, *args, threads=1, launcher=()):
    """Call a function of the running script in a new process, with so many BLAS threads (None: the default)."""
    environment = {name: value for name, value in os.environ.items() if not name.endswith("_NUM_THREADS")}
    if threads:
        environment["OPENBLAS_NUM_THREADS"] = str(threads)
    command = [*launcher, sys.executable, sys.argv[0], "--child", function.__name__, json.dumps(args)]
    output = subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE, text=True).stdout
    return json.loads(output.splitlines()[-1])


def report(work, value, bound, at_least=False):
    met = value >= bound if at_least else value <= bound
    print(
        f"{work:<72}{value:>10.3g}  target {'≥' if at_least else '≤'} {bound:<10g}{'met' if met else 'MISSED'}",
        flush=True,
    )


def main(namespace, sections):
    """Run the sections named on the command line, or all of them."""
    if sys.argv[1:2] == ["--child"]:
        if (result := namespace[sys.argv[2]](*json.loads(sys.argv[3]))) is not None:
            print(json.dumps(result))
        return
    by_name = {section.__name__: section for section in sections}
    if unknown := set(sys.argv[1:]) - set(by_name):
        sys.exit(f"unknown section {min(unknown)!r}; choose from {', '.join(by_name)}")
    for name in sys.argv[1:] or by_name:
        by_name[name]()
