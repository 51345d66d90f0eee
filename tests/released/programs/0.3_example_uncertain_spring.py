"""A spring whose stiffness and damping are uncertain: one solve gives its mean motion and the scatter about it."""

import numpy as np

import engd_np as engd

span, knobs = engd.Box(t=(0, 15)), engd.Box(k=(0.8, 1.2), c=(0.1, 0.3))
t, k, c = (span * knobs).coordinates
u = engd.Field(span * knobs, name="u")

problem = engd.Problem(
    motion=engd.Residual(u.diff(t, t) + c * u.diff(t) + k * u, span * knobs),
    displaced=engd.Residual(u - 1, span.face(t=0) * knobs),
    at_rest=engd.Residual(u.diff(t), span.face(t=0) * knobs),
)
solution = engd.solve(problem, tol=1e-8)
print(solution)

volume, times = 0.4 * 0.2, np.linspace(0, 15, 200)
mean = engd.integral(u, knobs) / volume
variance = engd.integral((u - mean) ** 2, knobs) / volume
means, deviations = solution(mean, t=times), np.sqrt(abs(solution(variance, t=times)))
axes = solution.plot(mean)
axes.fill_between(times, means - deviations, means + deviations, alpha=0.3)
axes.set(ylabel="u: its mean and standard deviation")

assert solution.success
