"""The time of one iteration on a network, beside that of its linear algebra alone, on either backend."""

from statistics import median
from time import perf_counter

import engd_np as engd
from engd_np._backend import get_backend
from engd_np._methods import DampingState
from engd_np.suite._library.paper import poisson_2d

CHOLESKY_DAMPING, QR_DAMPING = 1e-3, 1e-8
"""Those of an early iteration and of a late one. Four factorisations in five of a solve are by QR."""


def _seconds(backend, work):
    """The median of three calls, after one that warms up."""
    times = []
    for _ in range(4):
        backend.synchronize()
        began = perf_counter()
        work()
        backend.synchronize()
        times.append(perf_counter() - began)
    return median(times[1:])


def measure(width, points, backend_name):
    """Return the seconds of an `iteration` and of its `linear algebra`, for each of `Cholesky` and `QR`."""
    backend = get_backend(backend_name)
    objective = engd.objective(poisson_2d((width,), points, points // 50).problem, backend=backend_name)._objective
    start = objective.evaluate(objective.theta0)
    matrix, scales = start.tangent_matrix(), objective.linearise(start).scales

    def by_cholesky():
        backend.cholesky_solve(backend.cholesky(backend.gram(matrix), (CHOLESKY_DAMPING * scales) ** 2), scales)

    def by_qr():
        backend.cholesky_solve(backend.merge(backend.triangle(matrix), backend.xp.diag(QR_DAMPING * scales)), scales)

    def timed(damping, linear_algebra):
        def iteration():
            next(engd.ENGD()._steps(objective, start, DampingState(mu=damping), 0.0))

        return {"iteration": _seconds(backend, iteration), "linear algebra": _seconds(backend, linear_algebra)}

    return {"Cholesky": timed(CHOLESKY_DAMPING, by_cholesky), "QR": timed(QR_DAMPING, by_qr)}
