"""The code blocks of errors.md, as released in 0.3."""

import numpy as np
import engd_np as engd

line = engd.Box(x=(0, 1))
(x,) = line.coordinates
u = engd.Field(line, hidden=(3,), name="u")  # too small for many digits
problem = engd.Problem(engd.Residual(u.diff(x, x) + 25 * np.sin(5 * x), line), engd.Residual(u, line.boundary))

solution = engd.solve(problem, max_iterations=50)
flux, exact = u.diff(x).at(x=0), 5 - np.sin(5)
assert np.isclose(solution.error(flux), abs(solution(flux) - exact), rtol=1e-3)
band = solution.error(u, x=np.linspace(0, 1, 50))
