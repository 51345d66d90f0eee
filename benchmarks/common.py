from math import isnan

from engd_np._backend import get_backend
from engd_np.suite._library.paper import poisson_2d, poisson_5d

BACKENDS = ["numpy", "cupy"]
NETWORKS = {
    "2-32-1": lambda: poisson_2d((32,), 400, 80),
    "2-64-1": lambda: poisson_2d((64,), 900, 120),
    "5-64-1": lambda: poisson_5d((64,), 3000, 500),
    "2-20-20-20-1": lambda: poisson_2d((20, 20, 20), 2700, 300),
}


class Benchmark:
    """The backend is each benchmark's last parameter."""

    timeout = 180
    rounds, repeat, warmup_time = 1, (3, 10, 2.0), 0.05

    def setup(self, *parameters):
        try:
            self.backend = get_backend(parameters[-1])
        except RuntimeError as error:
            raise NotImplementedError(str(error)) from error  # asv's way to skip


def tracked(value, floor=0.0):
    """asv would take NaN for a skip, and round-off noise for a change."""
    if isnan(value):
        raise ValueError("the tracked value is NaN")
    return float(max(value, floor))
