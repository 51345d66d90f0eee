"""The tangents of users' own models, against autograd's plain passes and difference quotients."""

import autograd.numpy as anp
import numpy as np
import pytest
import scipy.linalg
import scipy.special
from autograd import elementwise_grad, make_jvp
from autograd.extend import defjvp, defvjp, primitive
from autograd.scipy.signal import convolve
from autograd.scipy.special import erf, expit, logsumexp
from hypothesis import given, settings
from hypothesis import strategies as st
from zoo import assert_close, central_difference

from engd_np._autodiff import Jacobian, Tape
from engd_np._backend import HOST

RNG = np.random.default_rng(0)
N, SIZE = 40, 60
X, LABELS, THETA = RNG.normal(size=(N, 3)), RNG.integers(0, 4, N), RNG.normal(size=SIZE) / 2
T = np.linspace(0.1, 2, N)


def hidden(theta, inputs=X):
    return anp.tanh(inputs @ theta[:15].reshape(3, 5) + theta[15:20])


def logits(theta):
    return hidden(theta) @ theta[20:40].reshape(5, 4) + theta[40:44]


def network(theta, inputs=X):
    return anp.dot(hidden(theta, inputs), theta[20:25]) + theta[25]


@primitive
def opaque(a):
    return scipy.special.j0(a)


@primitive
def forward_only(a):
    return np.sin(a)


@primitive
def opaque_solve(right):
    return scipy.linalg.solve(np.eye(N) + np.eye(N, k=1) / 2, right)


defvjp(opaque, lambda ans, a: lambda g: -np.asarray(g, float) * scipy.special.j1(a))
defjvp(forward_only, lambda g, ans, a: g * np.cos(a))
defvjp(opaque_solve, lambda ans, a: lambda g: scipy.linalg.solve(np.eye(N) + np.eye(N, k=-1) / 2, g))


def gated(theta):
    a, b = anp.split(logits(theta), 2, axis=1)
    return anp.sum(a * expit(b), axis=1)


def split_weights(theta):
    weights, bias, rest = anp.split(theta, [15, 20])
    return anp.sin(anp.reshape(weights, (5, 3)) @ X.T + bias[:, None]).T @ rest[:5]


def recurrent(theta):
    state = anp.zeros((N, 4))
    for column in X.T:
        state = anp.tanh(state @ theta[:16].reshape(4, 4).T + anp.outer(column, theta[16:20]))
    return state[:, 0]


def stepped(theta):
    states = [theta[0]]
    for step in range(N):
        states.append(anp.sin(states[-1] + theta[step]))
    return anp.array(states)


ROWWISE = {
    "network": network,
    "several outputs": logits,
    "flattened": lambda theta: (logits(theta) - 1).ravel() / 3,
    "outputs first": lambda theta: logits(theta).T,
    "log-softmax": lambda theta: logits(theta) - logsumexp(logits(theta), axis=1, keepdims=True),
    "picked": lambda theta: logits(theta)[np.arange(N), LABELS],
    "running sums": lambda theta: anp.cumsum(logits(theta), axis=1),
    "with a ridge": lambda theta: anp.concatenate([network(theta) - T, 0.1 * theta]),
    "differences": lambda theta: network(theta)[1:] - network(theta)[:-1] ** 2,
    "groups": lambda theta: network(theta).reshape(-1, 2).mean(axis=1),
    "shuffled": lambda theta: network(theta)[np.argsort(X[:, 0])],
    "embedding": lambda theta: anp.exp(theta[30:34])[LABELS] * network(theta),
    "banded": lambda theta: 10 * (theta[1:] - theta[:-1] ** 2),
    "scaled weights": lambda theta: (
        anp.maximum(X @ (theta[:15].reshape(3, 5) * [1, 0, 2, 3, 4]), 0) @ theta[15:20] ** 2
    ),
    "normalised weights": lambda theta: hidden(theta / anp.sqrt(anp.sum(theta**2))) @ anp.cumsum(theta[20:25]),
    "batch mean": lambda theta: (hidden(theta) - anp.mean(hidden(theta), axis=0)) @ theta[20:25],
    "tied weights": lambda theta: hidden(theta) @ theta[:15].reshape(3, 5).T @ theta[[0, 0, 1]],
    "einsum": lambda theta: anp.einsum(
        "nhk,hk->n", anp.sin(anp.einsum("ni,hik->nhk", X, theta[:18].reshape(2, 3, 3))), theta[18:24].reshape(2, 3)
    ),
    "heads": lambda theta: anp.sum(
        anp.sin(logits(theta).reshape(N, 2, 2).transpose((1, 0, 2)) @ theta[44:56].reshape(2, 2, 3)), axis=(0, 2)
    ),
    "tensordot": lambda theta: anp.inner(erf(anp.tensordot(theta[:15].reshape(3, 5), X, ([0], [1]))).T, theta[15:20]),
    "grid": lambda theta: network(theta, X.reshape(5, 8, 3)),
    "peaks": lambda theta: anp.sum(theta[:9] * anp.exp(-(((T[:, None] - theta[9:18]) / (2 + theta[18:27])) ** 2)), 1),
    "where": lambda theta: anp.where(T < 1, theta[30], network(theta)) + anp.clip(network(theta), -0.5, 0.5),
    "convolution": lambda theta: (
        anp.tanh(convolve(np.tile(X, 2), theta[:3], axes=([1], [0]), mode="valid")) @ theta[3:7]
    ),
    "three factors": lambda theta: anp.einsum("ni,ij,nj->n", X, theta[20:26].reshape(3, 2), hidden(theta)[:, :2]),
    "gated": gated,
    "split weights": split_weights,
    "recurrent": recurrent,
    "own primitive": lambda theta: opaque(hidden(theta)) @ theta[20:25],
    "own gradient": lambda theta: elementwise_grad(lambda inputs: network(theta, inputs))(X)[:, 1],
    "as wide as long": lambda theta: anp.tanh(anp.outer(T, theta[:N])) @ theta[SIZE - N :],
}
OTHERS = {
    "coupled": lambda theta: anp.cumsum(network(theta)),
    "solve": lambda theta: anp.linalg.solve(np.eye(N) * 3 + anp.outer(network(theta), T) / 9, T),
    "opaque solve": lambda theta: opaque_solve(anp.tile(network(theta), 2)[10:50]),
    "forward only": lambda theta: forward_only(hidden(theta)) @ theta[20:25],
    "complex": lambda theta: anp.abs(anp.exp(1j * network(theta)) + theta[30]),
    "NaN in a branch": lambda theta: anp.where(T > 1, anp.sqrt((T - 1) * (1 + network(theta) ** 2)), 0.0),
    "a wrong reverse rule": lambda theta: anp.sum(anp.tile(hidden(theta), 2) * theta[20:30], axis=1),
    "time steps": stepped,
    "constant": lambda theta: np.zeros(N),
}


def jacobian_of(model, theta=THETA):
    tape = Tape(model, theta, HOST)
    return Jacobian.of(tape, tape.outputs[0], tape.values[0].shape)


@pytest.mark.parametrize("name", ROWWISE | OTHERS)
def test_tangents_are_right_and_take_one_pass_where_they_can(name, monkeypatch):
    model = (ROWWISE | OTHERS)[name]
    if name in ROWWISE:
        by_passes = Jacobian._by_passes
        monkeypatch.setattr(Jacobian, "_by_passes", lambda self: by_passes(self) if self._count < 9 else 1 / 0)
    with np.errstate(invalid="ignore"):
        expected = central_difference(lambda theta: np.ravel(model(theta)), THETA, 1e-5).T
        parts, weights = jacobian_of(model).parts, RNG.normal(size=expected.shape[1])
        if name != "a wrong reverse rule":
            assert_close(jacobian_of(model).vjp(weights), expected @ weights, 1e-8)
    assert_close(matrix := parts.formed(), expected, 1e-8)
    assert_close(parts.vjp(weights), matrix @ weights, 1e-13)
    assert_close(parts.jvp(THETA), THETA @ matrix, 1e-13)
    parts.rows(3, 17).fill(piece := np.empty((16, 14)), slice(7, 23))
    np.testing.assert_allclose(piece, matrix[7:23, 3:17], atol=1e-14)


@pytest.mark.parametrize("name", ROWWISE)
def test_zero_weights_hide_no_structure(name):
    theta = np.where(np.arange(SIZE) < 20, THETA, 0.0)
    if name != "scaled weights":
        expected = central_difference(lambda theta: np.ravel(ROWWISE[name](theta)), theta, 1e-5).T
        assert_close(jacobian_of(ROWWISE[name], theta).parts.formed(), expected, 1e-8)


FIELDS = {
    "stack": lambda theta, x, y: network(theta, anp.stack([x, y, x * y], axis=1)),
    "array": lambda theta, x, y: network(theta, anp.array([x, y, anp.ones_like(x)]).T) * x * (1 - x),
    "columns": lambda theta, x, y: anp.sum(
        theta[:9] * anp.sin(x[:, None] * theta[9:18] + y[:, None] ** 3 * theta[18:27]) / (2 + anp.cos(theta[:9])), -1
    ),
    "softplus": lambda theta, x, y: anp.logaddexp(0, anp.outer(x, theta[:9]) - anp.outer(y, theta[9:18])) @ theta[:9],
    "linear": lambda theta, x, y: theta[0] * x + theta[1],
    "level": lambda theta, x, y: theta[0],
}


@pytest.mark.filterwarnings("ignore:Output seems independent")
@pytest.mark.parametrize("orders", [(0, 0), (1, 0), (0, 2), (2, 1), (4, 0)])
@pytest.mark.parametrize("name", FIELDS)
def test_derivatives_in_the_coordinates_are_those_of_nested_autograd(name, orders):
    def nested(theta, coordinates, left):
        if not any(left):
            return FIELDS[name](theta, *coordinates) * np.ones(N)
        axis = 0 if left[0] else 1
        lower = (left[0] - 1, left[1]) if axis == 0 else (0, left[1] - 1)

        def along(moved):
            return nested(theta, [moved, coordinates[1]] if axis == 0 else [coordinates[0], moved], lower)

        return make_jvp(along)(coordinates[axis])(np.ones(N))[1]

    coordinates = [X[:, 0], X[:, 1]]
    tape, direction = Tape(FIELDS[name], THETA, HOST, coordinates, [(1, 1), orders]), RNG.normal(size=SIZE)
    value, slope = make_jvp(lambda theta: nested(theta, coordinates, orders))(THETA)(direction)
    assert_close(tape.values[1], value, 1e-13)
    assert_close(Jacobian.of(tape, tape.outputs[1], (N,)).jvp(direction), slope, 1e-13)


def with_weights(shape, theta, rng):
    return theta[rng.permutation(SIZE)[: int(np.prod(shape))]].reshape(shape)


STEPS = [
    lambda a, theta, rng: anp.sin(a),
    lambda a, theta, rng: a * with_weights(a.shape[-1:], theta, rng) + theta[3],
    lambda a, theta, rng: a / (2 + anp.cos(with_weights((a.shape[0], 1), theta, rng))),
    lambda a, theta, rng: a @ with_weights((a.shape[1], 3), theta, rng),
    lambda a, theta, rng: anp.dot(with_weights((2, a.shape[0]), theta, rng) ** 2, a),
    lambda a, theta, rng: a.T,
    lambda a, theta, rng: a[::-1],
    lambda a, theta, rng: a[rng.integers(0, a.shape[0], 5)],
    lambda a, theta, rng: a.reshape(a.shape[::-1]),
    lambda a, theta, rng: a - anp.mean(a**2, axis=int(rng.integers(2)), keepdims=True),
    lambda a, theta, rng: a * anp.sum(a, axis=1)[:, None] / 3,
    lambda a, theta, rng: anp.concatenate([a[:, :1] * 1e-14, a[:, -1:] ** 2], axis=1),
    lambda a, theta, rng: anp.roll(a, 1, axis=int(rng.integers(2))) + a,
    lambda a, theta, rng: anp.where(a > 0, a, theta[7]) - logsumexp(a, axis=1, keepdims=True),
    lambda a, theta, rng: anp.tanh(a @ a.T)[:, :4] if len(a) < 20 else a,
]


@settings(max_examples=150)
@given(st.lists(st.sampled_from(STEPS), min_size=1, max_size=6), st.integers(0, 99))
@pytest.mark.slow
def test_any_composition_agrees_with_forward_passes(steps, seed):
    def model(theta):
        rng, values = np.random.default_rng(seed), hidden(theta)[:12]
        for step in steps:
            values = step(values, theta, rng)
        return values

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("engd_np._autodiff.jacobian._SHARE_OF_CALLS", 1e3)
        found = jacobian_of(model).parts.formed()
    np.testing.assert_allclose(found, jacobian_of(model)._forwards(), rtol=1e-9, atol=1e-12 * max(1, abs(found).max()))


def test_a_mixture_in_a_tiny_entry_is_seen():
    def model(theta):
        scaled = theta * np.where(np.arange(SIZE) == 5, 1e-20, 1)
        return anp.concatenate([scaled, [0.0]])[np.append(np.arange(SIZE), 5)] * np.where(
            np.arange(61) % 55 == 5, 1e-20, 1
        )

    assert jacobian_of(model).parts.formed()[5, [5, 60]] == pytest.approx([1e-40, 1e-40], rel=1e-13, abs=0)
