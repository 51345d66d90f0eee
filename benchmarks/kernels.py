"""The parts of one iteration, over sizes."""

import engd_np as engd
from engd_np._methods.damping import DampingState

from .common import BACKENDS, NETWORKS, Benchmark

MID_RUN = DampingState(mu=1e-3)
"""The damping of a typical iteration."""


class Kernels(Benchmark):
    params = (list(NETWORKS), BACKENDS)
    param_names = ("network", "backend")

    def setup(self, network, backend):
        super().setup(network, backend)
        self.objective = engd.objective(NETWORKS[network]().problem, backend=backend)._objective
        self.start = self.objective.evaluate(self.objective.theta0)
        model = self.objective.linearise(self.start)
        self.matrix, self.gram, self.damping = model.matrix, model.gram, 1e-3 * model.scales
        self.backend.synchronize()

    def time_tangents(self, *_):
        self.objective.evaluate(self.objective.theta0).tangent_matrix()
        self.backend.synchronize()

    def time_gram(self, *_):
        self.backend.gram(self.matrix)
        self.backend.synchronize()

    def time_cholesky(self, *_):
        self.backend.cholesky(self.gram, self.damping**2)
        self.backend.synchronize()

    def time_qr(self, *_):
        self.backend.merge(self.backend.triangle(self.matrix), self.backend.xp.diag(self.damping))
        self.backend.synchronize()

    def time_iteration(self, *_):
        next(engd.ENGD()._steps(self.objective, self.objective.evaluate(self.objective.theta0), MID_RUN, 0.0))
        self.backend.synchronize()
