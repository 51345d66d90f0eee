"""The observed order of convergence."""

import engd_np as engd
from engd_np.suite import convergence_order, problems

from .common import BACKENDS, Benchmark, tracked

THEORY = {"ENGD": 2, "GD": 1}


class Order(Benchmark):
    params = (["rosenbrock", "decay", "poisson-likelihood", "polynomial-ritz"], list(THEORY), BACKENDS)
    param_names = ("problem", "method", "backend")

    def track_order(self, name, method, backend):
        case, errors = problems[name], []
        case.solve(
            getattr(engd, method)(),
            backend=backend,
            tol=0,
            max_iterations=150,
            callback=lambda state: errors.append(case.error(state)),
        )
        return tracked(convergence_order(errors).order)

    def track_shortfall(self, name, method, backend):
        """The theory's order over the observed one. To asv smaller is better, so this is what flags a loss."""
        return tracked(THEORY[method] / self.track_order(name, method, backend), floor=1.0)

    track_order.unit, track_shortfall.unit = "order", "ratio"
