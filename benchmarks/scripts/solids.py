"""How energies in space scale, on one thread: `python benchmarks/scripts/solids.py`."""

import tracemalloc
from itertools import pairwise, product

import numpy as np
from harness import apart, main, report, seconds

import engd_np as engd
from engd_np._elements.landmarks import Landmarks


def on_a_grid(*counts):
    """The seconds, the bytes and the cells of one round of elasticity in a cube, on a grid of so many cells."""
    cube = engd.Box(x=(0, 1), y=(0, 1), z=(0, 1))
    u = engd.Field(cube, shape=(3,))
    strain = (engd.grad(u, *cube.coordinates) + engd.grad(u, *cube.coordinates).T) / 2
    stored = engd.Energy((strain @ strain).trace() + strain.trace() ** 2 + u[2], cube)
    problem = engd.Problem(stored, engd.Residual(u, cube.face(x=0)))
    boxes = np.array(list(product(*(pairwise(np.linspace(0, 1, count + 1)) for count in counts))))
    Landmarks.first_boxes = lambda _: boxes
    tracemalloc.start()
    engd.solve(problem, max_iterations=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return [seconds(lambda: engd.solve(problem, max_iterations=1), 3), peak, len(boxes)]


def scaling():
    """The grids have 6,135 and 63,279 unknowns."""
    time, memory, cells = np.divide(apart(on_a_grid, 9, 9, 10), apart(on_a_grid, 4, 4, 4))
    report(f"ten times the unknowns, on {cells:.0f} times the cells: time", time, 100)
    report(f"ten times the unknowns, on {cells:.0f} times the cells: memory", memory, 25)


def integrating():
    """Heat enters a cube through a round patch, which takes over a thousand cells."""
    cube = engd.Box(x=(0, 1), y=(0, 1), z=(0, 1))
    x, y, z = cube.coordinates
    u = engd.Field(cube)
    slope, patch = engd.grad(u, x, y, z), np.hypot(x - 0.45, y - 0.52) < 0.27
    energies = engd.Energy(slope @ slope / 2, cube), engd.Energy(-1.0 * patch * u, cube.face(z=1))
    tracemalloc.start()
    solution = engd.solve(engd.Problem(*energies, engd.Residual(u, cube.face(z=0))))
    of_solve = tracemalloc.get_traced_memory()[1]
    tracemalloc.reset_peak()
    solution(engd.integral(slope @ slope, cube))
    of_integral = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    report("an integral over the body, over the solve: memory", of_integral / of_solve, 1)


if __name__ == "__main__":
    main(globals(), [scaling, integrating])
