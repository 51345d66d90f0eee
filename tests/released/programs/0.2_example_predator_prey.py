"""A nonlinear initial-value problem, which is solved window after window."""

import engd_np as engd

years = engd.Box(t=(0, 10))
(t,) = years.coordinates
prey, predators = engd.Field(years, name="prey"), engd.Field(years, name="predators")

problem = engd.Problem(
    engd.Residual(prey.diff(t) - (2 * prey - 0.04 * prey * predators), years),
    engd.Residual(predators.diff(t) - (0.02 * prey * predators - 1.06 * predators), years),
    engd.Residual(prey.at(t=0) - 100),
    engd.Residual(predators.at(t=0) - 15),
)
solution = engd.solve(problem)
print(solution)
axes = solution.plot(predators, ax=solution.plot(prey))
axes.set_ylabel("animals")
axes.legend()

# Above is examples/predator_prey.py, as released in 0.2. Below is what it must give.
import numpy as np

assert solution.success
assert np.isclose(solution("prey", t=10), 100.327927618, rtol=1e-10, atol=0)
