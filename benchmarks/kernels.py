"""The parts of one iteration, over sizes."""

from functools import cache

import engd_np as engd
from engd_np._methods import DampingState
from engd_np.suite._library.paper import poisson_2d, poisson_5d

from .common import BACKENDS, Benchmark
from .iterations import CHOLESKY_DAMPING, QR_DAMPING

NETWORKS = {
    "2-64-1": lambda: poisson_2d((64,), 900, 120),
    "5-64-1": lambda: poisson_5d((64,), 3000, 500),
    "2-20-20-20-1": lambda: poisson_2d((20, 20, 20), 2700, 300),
}
BY_CHOLESKY, BY_QR = DampingState(mu=CHOLESKY_DAMPING), DampingState(mu=QR_DAMPING)
CALLS = 5
"""Of the quickest parts, so that a sample outlasts the clock's own readings."""


@cache
def objective_of(network, backend):
    return engd.objective(NETWORKS[network]().problem, backend=backend)._objective


class Kernels(Benchmark):
    params = (list(NETWORKS), BACKENDS)
    param_names = ("network", "backend")

    def setup(self, network, backend):
        super().setup(network, backend)
        self.objective = objective_of(network, backend)

    def _iterate(self, state):
        next(engd.ENGD()._steps(self.objective, self.objective.evaluate(self.objective.theta0), state, 0.0))
        self.backend.synchronize()

    def time_five_tangent_matrices(self, *_):
        for _ in range(CALLS):
            self.objective.evaluate(self.objective.theta0).tangent_matrix()
        self.backend.synchronize()

    def time_iteration_by_cholesky(self, *_):
        self._iterate(BY_CHOLESKY)

    def time_iteration_by_qr(self, *_):
        self._iterate(BY_QR)
