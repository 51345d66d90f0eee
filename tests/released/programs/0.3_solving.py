"""The code blocks of solving.md, as released in 0.3."""

import numpy as np
import engd_np as engd

line = engd.Box(x=(0, 1))
(x,) = line.coordinates
u = engd.Field(line, name="u")
problem = engd.Problem(growth=engd.Residual(u.diff(x) - u, line), start=engd.Residual(u.at(x=0) - 1))
solution = engd.solve(problem)


engd.solve(problem, max_iterations=1).save("run.npz")
resumed = engd.solve(problem, start=engd.load("run.npz", problem))
assert np.array_equal(resumed.theta, solution.theta)


import pickle

returned = pickle.loads(pickle.dumps(solution))  # as from ProcessPoolExecutor().map(engd.solve, problems)
assert returned(u, x=1) == solution(u, x=1)
