"""A PDE on a network of your own design: a sine layer and a residual block, with the boundary values built in."""

import autograd.numpy as np
from numpy.random import default_rng

import engd_np as engd


def network(layers, x, y):
    (first, phase), (block, bias), output = layers
    state = np.sin(np.stack([x, y], axis=1) @ first + phase)
    state = state + np.tanh(state @ block + bias)
    return (1 - x**2 - y**2) * (state @ output)


rng = default_rng(0)
start = [(rng.normal(size=(2, 10)), rng.normal(size=10)), (rng.normal(0, 0.3, (10, 10)), np.zeros(10)), np.zeros(10)]

disk = engd.Ball(1, x=0, y=0)
x, y = disk.coordinates
u = engd.Field.from_function(disk, network, start, name="u")
solution = engd.solve(engd.Problem(engd.Residual(engd.laplacian(u, x, y) + np.exp(u), disk)), tol=1e-9)
print(solution)
axes = solution.plot(u)

# Above is examples/own_network.py, as released in 0.2. Below is what it must give.
assert solution.success
assert np.isclose(solution("u", x=0, y=0), np.log(8 * (3 - 8**0.5)), rtol=1e-9, atol=0)
