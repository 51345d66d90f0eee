"""The output layer alone: the linear first step, and the Fourier features that old files hold."""

import numpy as np
import pytest
from zoo import assert_close, central_difference

import engd_np as engd
from engd_np._backend import HOST
from engd_np._methods import damping
from engd_np._networks.fourier import FourierFeatures
from engd_np.suite import problems


@pytest.mark.parametrize("orders", [(0,), (3,), (0, 0), (1, 0), (1, 1), (0, 2), (2, 1), (2, 2), (1, 2, 2)])
def test_features_and_their_tangents_are_the_complex_exponentials(orders):
    rng, dimension = np.random.default_rng(0), len(orders)
    frame = (1.0,) * dimension, (2.0,) * dimension
    model = FourierFeatures((12,), "sin", *frame, 0.3, 1.7, frequencies=rng.normal(size=(6, dimension)))
    points, theta, k = rng.uniform(-1, 3, (dimension, 5)), rng.normal(size=13), model.frequencies
    amplitudes = (theta[1::2] - 1j * theta[2::2]) / np.sqrt(1 + (k**2).sum(axis=1))
    expected = 1.7 * (amplitudes * np.prod((0.5j * k) ** orders, axis=1) @ np.exp(0.5j * k @ (points - 1))).real
    level = (0,) * dimension
    sampler = model.at(points, sorted({orders, level}), HOST)
    assert_close(sampler(theta).values[orders], expected + (0 if any(orders) else 0.3 + 1.7 * theta[0]), 1e-13)
    adjoints = {alpha: rng.normal(size=5) for alpha in (orders, level)}
    slopes = central_difference(lambda moved: sum(a * sampler(moved).values[key] for key, a in adjoints.items()), theta)
    assert_close(sampler(theta).tangents(adjoints).rows.T, slopes, 1e-10)


def test_the_linear_step_saves_iterations(monkeypatch):
    case = problems["heat-1d"]

    def iterations():
        return engd.solve(case.problem, callback=lambda state: case.error(state) < 1e-5).iterations

    with_it = iterations()
    monkeypatch.setattr(damping, "_MOST_AMPLITUDE", 0)
    assert with_it < 0.7 * iterations()


def test_a_run_to_round_off_does_without_the_linear_step(monkeypatch):
    def first_step(**options):
        return engd.solve(problems["poisson-2d"].problem, max_iterations=1, **options).theta

    linear_step, to_round_off = first_step(), first_step(tol=0)
    monkeypatch.setattr(damping, "_MOST_AMPLITUDE", 0)
    assert np.array_equal(to_round_off, first_step())
    assert not np.array_equal(to_round_off, linear_step)
