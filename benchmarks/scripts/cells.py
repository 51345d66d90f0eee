"""The targets on cells, on one thread: `python benchmarks/scripts/cells.py [section ...]`."""

import tracemalloc
from itertools import product

import numpy as np
from harness import apart, main, report, seconds
from outcomes import against_targets, outcome  # noqa: F401  (a child process calls it)
from targets import STEADY

import engd_np as engd
from engd_np._cells.boxes import divided, mesh_of
from engd_np._cells.survey import Surveyor
from engd_np.suite._library.paper import poisson_2d


def steady():
    against_targets(STEADY)


def on_a_grid(across, along):
    """The seconds and the bytes of a whole solve that is made to start on so many cells of degree 12."""
    case = poisson_2d(None, None, None)
    cuts = {axis: np.linspace(0, 1, count + 1)[1:-1].tolist() for axis, count in enumerate((across, along))}
    cells = list(product(divided(((0, 1), (0, 1)), cuts), [(12, 12)]))
    Surveyor.first_mesh = lambda self, _: mesh_of(self._domain, cells)
    tracemalloc.start()
    solution = engd.solve(case.problem)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(solution._fields.models[0].mesh) == across * along
    assert case.error(solution) < 1e-12
    return [seconds(lambda: engd.solve(case.problem), 3), peak]


def scaling():
    for few, many in (((4, 4), (10, 16)), ((10, 10), (25, 40))):
        time, memory = np.divide(apart(on_a_grid, *many), apart(on_a_grid, *few))
        report(f"Poisson on {np.prod(many)} cells over {np.prod(few)}: time", time, 40)
        report(f"Poisson on {np.prod(many)} cells over {np.prod(few)}: memory", memory, 15)


if __name__ == "__main__":
    main(globals(), [steady, scaling])
