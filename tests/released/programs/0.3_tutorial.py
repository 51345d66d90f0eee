"""The code blocks of tutorial.md, as released in 0.3."""

import autograd.numpy as np
import matplotlib.pyplot as plt

import engd_np as engd

times = np.linspace(0, 4, 30)
data = 3 * np.exp(-0.7 * times)


def residual(theta):
    return theta[0] * np.exp(-theta[1] * times) - data


start = np.array([2.0, 0.4])
fit = engd.objective(residual, start)
by_hand = start - np.linalg.solve(fit.gram(start), fit.gradient(start))

bare = engd.ENGD(damping=0, step=1)
assert np.allclose(engd.least_squares(residual, start, bare, max_iterations=1).x, by_hand)


def errors_of(method):
    iterates = []
    engd.least_squares(residual, start, method, callback=lambda state: iterates.append(state.theta))
    return abs(np.array(iterates) - [3, 0.7]).max(axis=1)


newton, descent = errors_of(bare), errors_of(engd.GD())
assert len(newton) < 8 and len(descent) > 40
assert 1.7 < engd.suite.convergence_order(newton).order < 2.3
assert 0.9 < engd.suite.convergence_order(descent).order < 1.1

_, axes = plt.subplots(layout="constrained")
axes.semilogy(newton, ".-", label="ENGD")
axes.semilogy(descent, label="GD")
axes.set(xlabel="iteration", ylabel="error of the parameters")
axes.legend()


square = engd.Box(x=(0, 1), y=(0, 1))
x, y = square.coordinates
exact = np.sin(np.pi * x) * np.sin(np.pi * y)

u = engd.Field(square, hidden=(64,), name="u")
poisson = engd.Problem(
    equation=engd.Residual(engd.laplacian(u, x, y) + 2 * np.pi**2 * exact, square),
    walls=engd.Residual(u, square.boundary),
)
solution = engd.solve(poisson)
print(solution)


fresh = engd.Points(x=np.random.default_rng(0).random(4000), y=np.random.default_rng(1).random(4000))
true_error = np.linalg.norm(solution(u - exact, fresh)) / np.linalg.norm(solution(exact, fresh))
assert solution.success and true_error < 1e-9
assert true_error / 3 < solution.error() < true_error * 3


slow = engd.solve(poisson, engd.GD(), max_iterations=200)
assert not slow.success

axes = solution.plot_history()
slow.plot_history(ax=axes).legend(["ENGD", "GD"])


pipe = engd.Ball(0.15, x=0.35, y=0.5)
air = square - pipe
T = engd.Field(air, name="T")
outlet = square.face(x=1)

windy = engd.Problem(
    heat=engd.Residual(T.diff(x) - engd.laplacian(T, x, y) / 100, air),
    cold=engd.Residual(T, pipe.boundary),
    warm=engd.Residual(T - 1, square.boundary - outlet),
    outflow=engd.Residual(T.diff(x), outlet),
)
solution = engd.solve(windy, tol=1e-6)
assert solution.success and solution.error() < 1e-5
axes = solution.plot(T, cells=True)


uptake = engd.integral(engd.normal_derivative(T, pipe.boundary), pipe.boundary) / 100
assert solution.error(uptake) < 1e-4 * solution(uptake)

slope, place = solution.minimum(T.diff(x))
assert slope < -100 and abs(place["x"] - 0.2) < 1e-4  # on the pipe, where the wind meets it

solution.export("pipe.vtu", temperature=T, flux=-engd.grad(T, x, y) / 100)
