"""Whole solves, on networks, cells and windows: time, memory, error and iterations."""

import subprocess
import sys
from functools import cache
from typing import ClassVar

import engd_np as engd
from engd_np.suite import problems
from engd_np.suite._library.paper import heat_1d, poisson_2d, poisson_5d

from . import designs
from .common import BACKENDS, ROUND_OFF, Benchmark, iterations_to, tracked

TOLERANCES = {
    "ENGD: poisson-2d": (lambda: poisson_2d((64,), 900, 120), 2.4e-7),
    "ENGD: heat-1d": (lambda: heat_1d((64,), 900, 40), 1e-5),
    "ENGD: ritz-1d": (lambda: problems["ritz-1d"], 5e-8),
    "ENGD: polynomial-ritz": (lambda: problems["polynomial-ritz"], 1e-6),
    "GD: poisson-2d": (lambda: poisson_2d((64,), 900, 120), 1e-1),
    "GD: ritz-1d": (lambda: problems["ritz-1d"], 1e-2),
    "GD: polynomial-ritz": (lambda: problems["polynomial-ritz"], 1e-6),
}


@cache
def _to_tolerance(name, backend):
    (build, tolerance), method = TOLERANCES[name], getattr(engd, name.partition(":")[0])()
    return (case := build()), method, iterations_to(case, method, tolerance, backend=backend)


class ToTolerance(Benchmark):
    params = (list(TOLERANCES), BACKENDS)
    param_names = ("method and problem", "backend")

    def setup(self, name, backend):
        super().setup(name, backend)
        self.case, self.method, self.iterations = _to_tolerance(name, backend)

    def time_solve(self, _, backend):
        self.case.solve(self.method, backend=backend, max_iterations=self.iterations)

    def track_iterations(self, *_):
        return tracked(self.iterations)

    track_iterations.unit = "iterations"


class WithNoOptions(Benchmark):
    """The first three go on cells, and the others in windows of time."""

    params = (["liouville", "outflow", "minimal-surface", "robertson", "wave-1d"], BACKENDS)
    param_names = ("problem", "backend")

    def setup(self, name, backend):
        super().setup(name, backend)
        self.case = problems[name]

    def time_solve(self, _, backend):
        self.case.solve(engd.ENGD(), backend=backend)

    def track_parameters(self, _, backend):
        return tracked(len(self.case.solve(engd.ENGD(), backend=backend).theta))

    def track_error(self, _, backend):
        return tracked(self.case.error(self.case.solve(engd.ENGD(), backend=backend)), ROUND_OFF)

    track_parameters.unit, track_error.unit = "parameters", "relative L2 error"


class ManyDimensions(Benchmark):
    """The library's own network, which grows."""

    params = (["density-6", "fokker-planck-9", "poisson-100"], BACKENDS)
    param_names = ("problem", "backend")

    def setup(self, name, backend):
        super().setup(name, backend)
        self.case = problems[name]

    def time_solve(self, _, backend):
        self.case.solve(engd.ENGD(), backend=backend, tol=1e-6)

    def track_error(self, _, backend):
        return tracked(self.case.error(self.case.solve(engd.ENGD(), backend=backend, tol=1e-6)), ROUND_OFF)

    track_error.unit = "relative L2 error"


class FinalError(Benchmark):
    """Of networks, after 200 iterations on one objective."""

    params = (["poisson-2d", "heat-1d", "ritz-1d"], ["ENGD", "GD"], BACKENDS)
    param_names = ("problem", "method", "backend")

    def track_error(self, name, method, backend):
        case, options = problems[name], {"backend": backend, "adapt": False, "tol": 0, "max_iterations": 200}
        return tracked(case.error(case.solve(getattr(engd, method)(), **options)), ROUND_OFF)

    track_error.unit = "relative L2 error"


@cache
def _short_of_round_off(name, backend):
    return (case := problems[name]), case.solve(engd.ENGD(), backend=backend, tol=1e-5)


class Estimate(Benchmark):
    """The error estimate of a network, of cells and of windows."""

    params = (["poisson-2d", "l-shape", "wave-1d"], BACKENDS)
    param_names = ("problem", "backend")

    def track_miss(self, name, backend):
        """The factor between the estimated error and the true one, either way."""
        case, solution = _short_of_round_off(name, backend)
        ratio = solution.error() / case.error(solution)
        return tracked(max(ratio, 1 / ratio))

    track_miss.unit = "ratio"


class Verdict(Benchmark):
    params, param_names = BACKENDS, ("backend",)

    def setup(self, backend):
        super().setup(backend)
        self.case, self.solution = _short_of_round_off("poisson-2d", backend)

    def time_estimate_of_a_network(self, backend):
        self.case.solve(engd.ENGD(), backend=backend, start=self.solution, max_iterations=0).error()


class Scale(Benchmark):
    cases: ClassVar = {
        "100,000 points": lambda: poisson_2d((125,), 100_000, 1000),
        "10,000 parameters": lambda: poisson_5d((80, 80, 32), 800, 200, dimension=10),
    }
    params = (list(cases), BACKENDS)
    param_names = ("size", "backend")

    def peakmem_one_iteration_solve(self, size, backend):
        self.cases[size]().solve(engd.ENGD(), backend=backend, max_iterations=1)


class Designs(Benchmark):
    params, param_names = BACKENDS, ("backend",)

    def time_a_branch_through_two_folds(self, backend):
        problem, _, load = designs.combustion()
        engd.follow(problem, load, 6, backend=backend)

    def time_a_family_with_four_knobs(self, backend):
        engd.solve(designs.harvest()[0], backend=backend, tol=1e-5)

    def time_an_unknown_conductivity(self, backend):
        engd.solve(designs.hidden_conductivity(9).problem, backend=backend)


class Footprint:
    def peakmem_poisson_2d(self):
        problems["poisson-2d"].solve(engd.ENGD())

    def track_imported_modules(self):
        """They set the time of `import engd_np`, which itself is too noisy to track."""
        program = "import sys, engd_np; print(len(sys.modules))"
        return tracked(int(subprocess.check_output([sys.executable, "-c", program])))

    track_imported_modules.unit = "modules"
