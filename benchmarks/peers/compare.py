"""Time the peers beside engd_np, each run in a process of its own. `benchmarks/peers/run` starts this.

A peer's settings are searched on seed 0, and the best ones then run on all seeds.
"""

import argparse
import json
import multiprocessing
from math import inf
from pathlib import Path
from statistics import median
from time import perf_counter

import contenders
import numpy as np

TARGETS = {"poisson-2d": 2.4e-7, "heat-1d": 1e-5}
LEVELS = sorted({*TARGETS.values(), *(10.0**-digits for digits in range(2, 12))}, reverse=True)
CALLS = 5
"""Our time is a mean, as one full garbage collection can outlast a whole call."""
SETTINGS = {
    "scimba": [
        *(
            {"points": points, "matrix_regularization": size, "linesearch": "armijo", "nb_max_steps": 40}
            for size in (1e-9, 1e-12)
            for points in ("gauss", "random", "resampled")
        ),
        {"points": "gauss", "optimizer": "ANaGRAM"},
    ],
    "randngd": [{"spread": size, "damping": rule} for size in (0.3, 1.0) for rule in ("eigenvalue", "marquardt")],
    "deepxde": [{"adam_steps": 500}],
}


def peer(name, problem, seed, settings, limit):
    """The seconds of set-up, and the seconds after it to each level of error."""
    points = np.random.default_rng(1).random((2000, 2))
    exact, began = contenders.truth(problem, points), perf_counter()
    steps = getattr(contenders, name)(problem, seed, **settings)
    next(steps)
    setup, spent, least, times = perf_counter() - began, 0.0, inf, {}
    while spent < limit and least > TARGETS[problem]:
        began = perf_counter()
        network = next(steps)
        spent += perf_counter() - began
        least = min(least, np.linalg.norm(network(points) - exact) / np.linalg.norm(exact))
        times = {level: spent for level in LEVELS if least <= level} | times
    return {"setup": setup, "least": float(least), "times": [times.get(level, inf) for level in LEVELS]}


def our_case(problem, fixed):
    from engd_np.suite._library.paper import heat_1d, poisson_2d

    build, boundary = (poisson_2d, 120) if problem == "poisson-2d" else (heat_1d, 40)
    return build((64,), 900, boundary) if fixed else build(None)


def ours(problem, seed, fixed):
    """The whole `solve` call, with as many iterations as each level takes."""
    import engd_np as engd

    case, errors = our_case(problem, fixed), []
    engd.solve(case.problem, seed=seed, max_iterations=150, callback=lambda state: errors.append(case.error(state)))
    times = []
    for level in LEVELS:
        needed = next((count for count, error in enumerate(errors, 1) if error <= level), None)
        began = perf_counter()
        for _ in range(CALLS):
            solution = engd.solve(case.problem, seed=seed, max_iterations=needed or 0)
        seconds = (perf_counter() - began) / CALLS
        times.append(seconds if case.error(solution) <= level else inf)
    return {"setup": 0.0, "least": min(errors), "times": times}


def yardstick(name, problem, seed, limit):
    import yardsticks

    target = TARGETS[problem]
    if name == "scikit-fem":
        seconds = yardsticks.finite_elements(problem, target)
    else:
        seconds = yardsticks.scipy_on_our_jacobian(our_case(problem, True), seed, target, limit)
    return {"setup": 0.0, "least": None, "times": [seconds if level == target else inf for level in LEVELS]}


def apart(function, *args):
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function, args)


def plot(results, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 3.9), layout="constrained")
    for panel, (problem, rows) in zip(figure.subplots(1, 2, sharey=True), results.items(), strict=True):
        for index, (name, runs) in enumerate(rows.items()):
            times = np.median([run["times"] for run in runs], axis=0)
            panel.loglog(LEVELS, times, "o-", color=f"C{index}", markersize=4, label=name)
        panel.set(title=problem, xlabel="relative L2 error", xlim=(3e-2, 3e-12))
        panel.grid(alpha=0.25)
    figure.axes[0].set(ylabel="median seconds, without the peers' set-up")
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=4, frameon=False)
    figure.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("peers"))
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--limit", type=float, default=7.0, help="seconds for each run of a peer")
    options = parser.parse_args()
    seeds, results = range(options.seeds), {}
    for problem, target in TARGETS.items():
        at = LEVELS.index(target)
        rows = results[problem] = {
            name: [apart(ours, problem, seed, fixed) for seed in seeds]
            for name, fixed in (("engd_np, 2-64-1", True), ("engd_np, own choice", False))
        }
        for name, candidates in SETTINGS.items():
            tried = [
                apart(peer, name, problem, 0, settings, options.limit) | {"settings": settings}
                for settings in candidates
            ]
            best = min(tried, key=lambda run: (run["times"][at], run["least"]))
            # A peer that stays far from the target is run once.
            others = seeds[1:] if best["least"] < 30 * target else []
            rows[name] = [
                best,
                *(apart(peer, name, problem, seed, best["settings"], options.limit) for seed in others),
            ]
        rows["SciPy least_squares"] = [apart(yardstick, "scipy", problem, seed, options.limit) for seed in seeds]
        rows["scikit-fem"] = [apart(yardstick, "scikit-fem", problem, 0, options.limit)]
        print(f"{problem} to {target:g}: median seconds, with set-up, seeds that got there, least error, settings")
        for name, runs in rows.items():
            times = [run["times"][at] for run in runs]
            whole = median(run["times"][at] + run["setup"] for run in runs)
            least = "" if runs[0]["least"] is None else f"{median(run['least'] for run in runs):.1e}"
            reached = f"{sum(time < inf for time in times)}/{len(runs)}"
            print(
                f"  {name:<22}{median(times):8.3f}{whole:8.3f}  {reached}  {least}  {runs[0].get('settings', '')}",
                flush=True,
            )
    options.out.mkdir(exist_ok=True)
    (options.out / "peers.json").write_text(json.dumps({"levels": LEVELS, "results": results}))
    plot(results, options.out / "work-precision.png")


if __name__ == "__main__":
    main()
