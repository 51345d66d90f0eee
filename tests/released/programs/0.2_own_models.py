"""The code blocks of own-models.md, as released in 0.2."""

import autograd.numpy as np
import engd_np as engd

t = np.linspace(0, 2, 30)
counts = 20 * np.exp(-1.3 * t)


def residual(p):
    return p["size"] * np.exp(-p["rate"] * t) - counts


fit = engd.least_squares(residual, {"size": 10, "rate": 1})
assert np.isclose(fit.x["rate"], 1.3) and np.allclose(fit.theta, [20, 1.3])


held = engd.least_squares(residual, {"size": 10, "rate": 0.5}, bounds=(0, {"rate": 1}))
assert held.success and held.x["rate"] == 1


import math

rate = engd.least_squares(lambda theta: math.exp(-theta[0]) - 0.5, [1.0], jac="3-point").x[0]
assert np.isclose(rate, math.log(2))
