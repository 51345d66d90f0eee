"""Energies whose data jump along curves that are no boundaries of solids, against exact solutions."""

import numpy as np
import pytest
from numpy import log, pi, sin

import engd_np as engd
from engd_np import Ball, Box, Energy, Field, Problem, Residual, grad, integral, laplacian

SQUARE, CUBE = Box(x=(0, 1), y=(0, 1)), Box(x=(0, 1), y=(0, 1), z=(0, 1))
X, Y, Z = CUBE.coordinates
WAVE = X - 0.45 + 0.1 * sin(3 * Y)
BESIDE_A_FACE = X - 0.4982 + 0.0003 * sin(3 * Y)
"""Its zeros are nearer to the first cut than any node of Gauss's rule."""


def stored(u):
    slope = grad(u, *u.domain.coordinates)
    return slope @ slope / 2


def solved(domain, conductivity, load, exact, **options):
    """Return the solution and its true error over its variation."""
    u = Field(domain)
    problem = Problem(Energy(conductivity * stored(u) - load * u, domain), Residual(u - exact, domain.boundary))
    solution = engd.solve(problem, **options)
    names = "xyz"[: len(domain.coordinates)]
    points = np.random.default_rng(0).random((len(names), 4000))
    places = dict(zip(names, points[:, np.linalg.norm(points - 0.5, axis=0) < 0.5], strict=True))
    return solution, np.sqrt(np.mean(solution(u - exact, **places) ** 2)) / solution(exact, **places).std()


LOADS = {
    "along a wave": (SQUARE, WAVE, 1e-5),
    "in a disk": (Ball(0.5, x=0.5, y=0.5), WAVE, 1e-5),
    "beside a face": (SQUARE, BESIDE_A_FACE, 1e-7),
    "with most of the field at rest": (SQUARE, BESIDE_A_FACE + 0.24, 1e-8),
    "in space": (CUBE, BESIDE_A_FACE + 0.0003 * Z, 1e-4),
}


@pytest.mark.parametrize("name", LOADS)
def test_a_load_is_integrated_up_to_its_jump(name):
    domain, level, tol = LOADS[name]
    load = -np.where(level < 0, laplacian(level**2, *domain.coordinates), 0)
    solution, error = solved(domain, 1, load, np.minimum(level, 0) ** 2, tol=tol)
    assert solution.success
    assert error < 5 * tol


@pytest.mark.parametrize("width", [1e-3, 1e-10])
def test_a_thin_ring_is_a_line_source(width):
    disk = Ball(1, x=0, y=0)
    u, ring = Field(disk), abs(np.hypot(X, Y) - 0.3) < width
    problem = Problem(Energy(stored(u) - ring / (2 * width) * u, disk), Residual(u, disk.boundary))
    solution = engd.solve(problem, tol=1e-3)
    assert solution.success
    assert solution(u, x=0, y=0) == pytest.approx(-0.3 * log(0.3), rel=1e-4)


@pytest.mark.parametrize("contrast", [1e-3, 1e3])
def test_a_modulus_that_jumps_beside_a_face_is_no_false_success(contrast):
    conductivity = np.where(BESIDE_A_FACE < 0, contrast, 1)
    load = -laplacian(BESIDE_A_FACE, X, Y)
    solution, error = solved(SQUARE, conductivity, load, BESIDE_A_FACE / conductivity, tol=1e-3)
    assert solution.success
    assert error < 3e-3


def test_a_soft_layer_that_the_cells_bridge_is_no_success():
    u, conductivity = Field(SQUARE), np.where(abs(WAVE) < 1e-5, 1e-4, 1)
    ends = Residual(u, SQUARE.face(x=0)), Residual(u - 1, SQUARE.face(x=1))
    solution = engd.solve(Problem(Energy(conductivity * stored(u), SQUARE), *ends), max_iterations=4)
    assert not solution.success


def test_a_round_patch_on_a_wall_lets_in_all_its_heat():
    """The mean over a horizontal slice is its height times the total flux."""
    u, patch = Field(CUBE), np.hypot(X - 0.45, Y - 0.52) < 0.27
    heated = Energy(-1.0 * patch * u, CUBE.face(z=1))
    solution = engd.solve(Problem(Energy(stored(u), CUBE), heated, Residual(u, CUBE.face(z=0))), tol=1e-3)
    assert solution.success
    assert solution(integral(u, CUBE)) == pytest.approx(pi * 0.27**2 / 2, rel=1e-5)
