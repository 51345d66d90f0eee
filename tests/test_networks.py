"""The tuned Taylor-mode rules against plain nested autograd and finite differences."""

import autograd.numpy as anp
import numpy as np
import pytest
from autograd import elementwise_grad, jacobian
from hypothesis import given
from hypothesis import strategies as st
from zoo import assert_close, central_difference

from engd_np._backend import HOST
from engd_np._networks import activations, deep
from engd_np._networks.resizing import network, widen

POINTS = np.random.default_rng(0).uniform(0, 2, (2, 4))
ORDERS = [(0, 0), (1, 0), (0, 2), (1, 1), (2, 1), (0, 3), (2, 2), (1, 3), (4, 0)]
SHAPES = [(4,), (3, 2), (2, 3, 2)]


def make(hidden, activation="tanh", seed=0):
    model = network(hidden, activation, (1.0, 0.5), (1.0, 2.0), offset=0.3, scale=1.7)
    return model, np.random.default_rng(seed).normal(size=model.size)


def plain(model, theta, orders):
    """The textbook network, differentiated by autograd alone."""
    places = [layer.astype(int) for layer in model.unpack(np.arange(model.size, dtype=float))]

    def function(x, y):
        signal = anp.stack([(x - 1.0) / 1.0, (y - 0.5) / 2.0])
        for index, place in enumerate(places):
            signal = (
                anp.dot(theta[place[:, :-1]], getattr(anp, model.activation)(signal) if index else signal)
                + theta[place[:, -1:]]
            )
        return 0.3 + 1.7 * signal[0]

    for axis, order in enumerate(orders):
        for _ in range(order):
            function = elementwise_grad(function, axis)
    return function(*POINTS)


def formed(model, tangents, limit=10**6):
    rows = np.full((model.size, POINTS.shape[1]), np.nan)
    for block in model.blocks(limit):
        tangents.fill(rows[block], block)
    return rows


def check_against_autograd(hidden, activation, orders):
    model, theta = make(hidden, activation)
    jet = model.at(POINTS, [orders], HOST)(theta)
    assert_close(jet.values[orders], plain(model, theta, orders), 1e-12)
    expected = jacobian(lambda moved: plain(model, moved, orders))(theta)
    assert_close(formed(model, jet.tangents({orders: np.ones(4)})).T, expected, 1e-12)


def check_against_differences(hidden, activation, orders):
    model, theta = make(hidden, activation)
    sampler = model.at(POINTS, [orders, (orders[0] + 1, orders[1])], HOST)
    jet = sampler(theta)
    by_theta = central_difference(lambda moved: sampler(moved).values[orders], theta)
    assert_close(formed(model, jet.tangents({orders: np.ones(4)})).T, by_theta, 1e-9)

    def shifted(shift):
        return model.at(POINTS + np.array([[shift[0]], [0]]), [orders], HOST)(theta).values[orders]

    assert_close(jet.values[orders[0] + 1, orders[1]], central_difference(shifted, np.zeros(1))[:, 0], 1e-9)


@pytest.mark.parametrize("check", [check_against_autograd, check_against_differences])
@pytest.mark.parametrize("orders", ORDERS)
@pytest.mark.parametrize("activation", ["tanh", "sin"])
@pytest.mark.parametrize("hidden", SHAPES)
def test_derivatives(hidden, activation, orders, check):
    check(hidden, activation, orders)


@pytest.mark.parametrize("check", [check_against_autograd, check_against_differences])
@pytest.mark.parametrize("hidden", SHAPES)
def test_a_slightly_wrong_activation_derivative_is_caught(hidden, check, monkeypatch):
    def wrong(z, xp):
        return (value * (1 + 1e-6 * (order == 3)) for order, value in enumerate(activations._tanh(z, xp)))

    monkeypatch.setitem(activations.ACTIVATIONS, "tanh", wrong)
    with pytest.raises(AssertionError):
        check(hidden, "tanh", (0, 2))


@pytest.mark.parametrize("check", [check_against_autograd, check_against_differences])
def test_a_slightly_wrong_binomial_is_caught(check, monkeypatch):
    right = deep._leibniz
    monkeypatch.setattr(deep, "_leibniz", lambda orders: [(c + 1e-6 * (c == 2), *rest) for c, *rest in right(orders)])
    with pytest.raises(AssertionError):
        check((3, 2), "tanh", (2, 1))


def test_sine_and_cosine_are_right_to_rounding_at_the_poles_of_the_tangent_too():
    z = np.append(np.random.default_rng(0).uniform(-2000, 2000, 10_000), np.pi / 2 * np.arange(-99, 100))
    assert_close(activations.sine_and_cosine(z, np), [np.sin(z), np.cos(z)], 3 * np.finfo(float).eps)


@given(st.sampled_from(SHAPES), st.sets(st.sampled_from(ORDERS), min_size=1), st.integers(1, 12), st.integers(0, 99))
def test_combinations_blocks_and_products_agree(hidden, orders, limit, seed):
    model, theta = make(hidden, seed=seed)
    rng, jet = np.random.default_rng(seed), model.at(POINTS, sorted(orders), HOST)(theta)
    adjoints = {alpha: rng.normal(size=4) for alpha in sorted(orders)}
    expected = sum(formed(model, jet.tangents({alpha: np.ones(4)})) * adjoint for alpha, adjoint in adjoints.items())
    tangents, weights, direction = jet.tangents(adjoints), rng.normal(size=4), rng.normal(size=model.size)
    assert_close(formed(model, tangents, limit), expected, 1e-13)
    assert_close(tangents.vjp(weights), expected @ weights, 1e-13)
    assert_close(tangents.jvp(direction), direction @ expected, 1e-12)


@pytest.mark.parametrize("hidden", SHAPES)
def test_widening_keeps_the_function(hidden):
    (model, _), rng = make(hidden), np.random.default_rng(0)
    theta = model.draw(rng)
    other, weights = widen(model, theta, POINTS, rng)
    assert other != model
    assert_close(other.at(POINTS, [(0, 0)], HOST)(weights).values[0, 0], plain(model, theta, (0, 0)), 1e-14)
