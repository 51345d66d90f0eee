"""Whole solves: time, memory, error and iterations."""

from typing import ClassVar

import engd_np as engd
from engd_np.suite import problems
from engd_np.suite._library.paper import heat_1d, poisson_2d, poisson_5d

from .common import BACKENDS, Benchmark, tracked


class ToTolerance(Benchmark):
    cases: ClassVar = {
        "poisson-2d": (lambda: poisson_2d((64,), 900, 120), 2.4e-7),
        "heat-1d": (lambda: heat_1d((64,), 900, 40), 1e-5),
        "poisson-2d, own choice": (lambda: poisson_2d(None), 2.4e-7),
        "heat-1d, own choice": (lambda: heat_1d(None), 1e-5),
        "ritz-1d": (lambda: problems["ritz-1d"], 5e-8),
        "outflow": (lambda: problems["outflow"], 1e-7),
        "corner": (lambda: problems["corner"], 1e-5),
    }
    params = (list(cases), BACKENDS)
    param_names = ("problem", "backend")

    def setup(self, name, backend):
        super().setup(name, backend)
        build, tolerance = self.cases[name]
        self.case = build()
        solution = self.case.solve(
            engd.ENGD(), backend=backend, callback=lambda state: self.case.error(state) <= tolerance
        )
        if not self.case.error(solution) <= tolerance:
            raise RuntimeError(f"{name} never reached {tolerance}")
        self.iterations = solution.iterations

    def time_solve(self, _, backend):
        self.case.solve(engd.ENGD(), backend=backend, max_iterations=self.iterations)

    def track_iterations(self, *_):
        return tracked(self.iterations)

    track_iterations.unit = "iterations"


class FinalError(Benchmark):
    params = (
        ["poisson-2d", "heat-1d", "ritz-1d", "beam", "reaction-rate", "minimal-surface"],
        ["ENGD", "GD"],
        BACKENDS,
    )
    param_names = ("problem", "method", "backend")

    def track_error(self, name, method, backend):
        case = problems[name]
        return tracked(
            case.error(case.solve(getattr(engd, method)(), backend=backend, max_iterations=200)), floor=1e-11
        )

    track_error.unit = "relative L2 error"


class Scale(Benchmark):
    cases: ClassVar = {
        "10,000 points": lambda: poisson_2d((125,), 10_000, 100),
        "100,000 points": lambda: poisson_2d((125,), 100_000, 1000),
        "10,000 parameters": lambda: poisson_5d((80, 80, 32), 800, 200, dimension=10),
    }
    params = (list(cases), BACKENDS)
    param_names = ("size", "backend")
    number, repeat, warmup_time = 1, 2, 0

    def time_one_iteration_solve(self, size, backend):
        self.cases[size]().solve(engd.ENGD(), backend=backend, max_iterations=1)

    def peakmem_one_iteration_solve(self, size, backend):
        self.time_one_iteration_solve(size, backend)


class Footprint:
    def peakmem_poisson_2d(self):
        problems["poisson-2d"].solve(engd.ENGD())

    def timeraw_import(self):
        return "import engd_np"
