"""An energy under constraints: a chain of given length hangs as a catenary."""

import numpy as np

import engd_np as engd

span = engd.Box(x=(-1, 1))
(x,) = span.coordinates
height = engd.Field(span, name="height")
arc = np.sqrt(1 + height.diff(x) ** 2)

problem = engd.Problem(
    gravity=engd.Energy(height * arc, span),
    ends=engd.Residual(height - np.cosh(1), span.boundary),
    length=engd.Residual(engd.integral(arc, span) - 2 * np.sinh(1)),
)
solution = engd.solve(problem)
print(solution)
axes = solution.plot(height)

# Above is examples/hanging_chain.py, as released in 0.2. Below is what it must give.
assert solution.success
assert np.isclose(solution("height", x=0), 1, rtol=1e-12, atol=0)
