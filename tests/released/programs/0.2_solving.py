"""The code blocks of solving.md, as released in 0.2."""

import numpy as np
import engd_np as engd

line = engd.Box(x=(0, 1))
(x,) = line.coordinates
u = engd.Field(line, name="u")
problem = engd.Problem(growth=engd.Residual(u.diff(x) - u, line), start=engd.Residual(u.at(x=0) - 1))

solution = engd.solve(problem, engd.ENGD(), seed=0)
print(solution)  # the status, each term's residual, each field's model, the estimated error, and the verdict
slopes = solution(u.diff(x), x=np.linspace(0, 1, 50))


fixed = engd.solve(problem, adapt=False)
assert fixed.energy == engd.objective(problem).energy(fixed.theta)


engd.solve(problem, max_iterations=1).save("run.npz")
assert abs(engd.load("run.npz")("u", x=1) - np.e) < 0.01  # by name, without the problem
resumed = engd.solve(problem, start=engd.load("run.npz", problem))
assert np.array_equal(resumed.theta, solution.theta)


import pickle

returned = pickle.loads(pickle.dumps(solution))  # as from ProcessPoolExecutor().map(engd.solve, problems)
assert returned(u, x=1) == solution(u, x=1)


import autograd.numpy as anp

t = np.linspace(0, 2, 30)
counts = 20 * np.exp(-1.3 * t)


def model(theta):
    return theta[0] * anp.exp(-theta[1] * t)


def likelihood(rho):
    return anp.mean(rho - counts * anp.log(rho))


def damped_newton(objective):
    theta = objective.theta0
    while True:
        theta = theta - np.linalg.solve(objective.gram(theta) + 1e-6 * np.eye(len(theta)), objective.gradient(theta))
        yield theta


assert np.allclose(engd.minimize(likelihood, model, [15, 1], damped_newton, max_iterations=20).x, [20, 1.3])
path = engd.flow(engd.objective(likelihood, model, [15, 1]), [0, 1, 20])
assert np.allclose(path[-1], [20, 1.3])
