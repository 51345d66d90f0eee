"""The code blocks of time.md, as released in 0.2."""

import numpy as np
import engd_np as engd

time = engd.Box(t=(0, 1e11))
(t,) = time.coordinates
a, b, c = (engd.Field(time, name=name) for name in "abc")
robertson = engd.Problem(
    engd.Residual(a.diff(t) + 0.04 * a - 1e4 * b * c, time),
    engd.Residual(c.diff(t) - 3e7 * b**2, time),
    engd.Residual((a + b + c).diff(t), time),
    *(engd.Residual(e.at(t=0)) for e in (a - 1, b, c)),
)
solution = engd.solve(robertson)
print(solution)  # has the line "a, b, c: 64 windows of degree 20 in time"
assert solution.route == "windows"
assert abs(solution(b, t=1e11) / 8.333360770334713e-14 - 1) < 1e-10


span = engd.Box(t=(0, 2))
y = engd.Field(span)
burst = engd.solve(engd.Problem(engd.Residual(y.diff(t) - y**2, span), engd.Residual(y.at(t=0) - 1)))
assert "blows up at t = 1," in burst.message
assert np.allclose(burst(y, t=[0.999, 1.5]), [1000, np.nan], equal_nan=True)


rate, times = engd.Parameter(1, positive=True), np.logspace(-7, -4, 20)
data = np.exp(-3e5 * times) + 1e-3 * np.random.default_rng(0).normal(size=20)
decay = engd.Residual(y.diff(t) + rate * y, span), engd.Residual(y.at(t=0) - 1)
fit = engd.solve(engd.Problem(*decay, engd.Residual(y - data, engd.Points(t=times))))
assert abs(fit(rate) - 3e5) < 3 * fit.std(rate) < 3e3
