"""The neural peers, on Poisson and heat with a 2-64-1 tanh network, 900 + 120 points and float64.

Each is a generator. It first yields once it is set up and compiled, and then after every
step, each time a function that evaluates the current network at an array of points.
Heat's coordinates are (t, x).
"""

import os

import numpy as np

pi = np.pi


def nodes(problem, rng=None):
    """Interior and boundary points: the Gauss nodes that engd_np uses, or random ones."""
    faces = [(0, 0), (0, 1), (1, 0), (1, 1)] if problem == "poisson-2d" else [(0, 0), (1, 0), (1, 1)]
    line, edge = ((np.polynomial.legendre.leggauss(count)[0] + 1) / 2 for count in (30, 120 // len(faces)))
    inside = np.stack(np.meshgrid(line, line), axis=-1).reshape(-1, 2) if rng is None else rng.random((900, 2))
    walls = [np.insert((edge if rng is None else rng.random(len(edge)))[:, None], *face, axis=1) for face in faces]
    return inside, np.concatenate(walls)


def truth(problem, points, xp=np):
    first, second = points[..., 0], points[..., 1]
    return (xp.sin(pi * first) if problem == "poisson-2d" else xp.exp(-(pi**2) * first / 4)) * xp.sin(pi * second)


def randngd(problem, seed, spread, damping):
    import jax
    import jax.numpy as jnp
    import randngd

    rng = np.random.default_rng(seed)
    shapes = {"w": ((64, 2), spread), "b": (64, spread), "c": (64, 0.1), "d": (1, 0.1)}
    weights = {name: jnp.array(size * rng.normal(size=shape)) for name, (shape, size) in shapes.items()}
    inside, wall = map(jnp.array, nodes(problem))

    def network(p, x):
        return jnp.tanh(p["w"] @ (2 * x - 1) + p["b"]) @ p["c"] + p["d"][0]

    def pde(p, x):
        def along(function, axis):
            return lambda at: jax.jvp(function, (at,), (jnp.eye(2)[axis],))[1]

        first, second = (along(lambda at: network(p, at), axis) for axis in (0, 1))
        if problem == "poisson-2d":
            return along(first, 0)(x) + along(second, 1)(x) + 2 * pi**2 * truth(problem, x, jnp)
        return first(x) - along(second, 1)(x) / 4

    def condition(p, x):
        return 10 * (network(p, x) - truth(problem, x, jnp))

    terms = [(pde, inside), (condition, wall)]

    def loss(p, _):
        return sum(jnp.mean(jax.vmap(term, (None, 0))(p, points) ** 2) / 2 for term, points in terms), None

    rule = randngd.damping.LevenbergMarquardt(mu_min=1e-14) if damping == "marquardt" else None
    metric = randngd.metrics.gauss_newton(terms, weights, representation="full")
    solver = randngd.ngd_solver(randngd.NGDFull(metric, damping=rule, key=seed))
    state = solver.init(loss, weights, None, {}, jax.ShapeDtypeStruct((), jnp.float64), None, frozenset())
    import equinox

    step = equinox.filter_jit(lambda p, s: solver.step(loss, p, None, {}, s, frozenset())[:2])
    evaluate = jax.jit(jax.vmap(network, (None, 0)))
    jax.block_until_ready(step(*step(weights, state)))
    while True:
        yield lambda points, p=weights: np.asarray(evaluate(p, points))
        weights, state = jax.block_until_ready(step(weights, state))


def scimba(problem, seed, points, **settings):
    """`points` is "gauss" for engd_np's own, or "random" or "resampled" for ScimBa's."""
    import jax
    import jax.numpy as jnp
    from scimba_jax.domains.meshless_domains.domains_1d import Segment1D
    from scimba_jax.domains.meshless_domains.domains_2d import Square2D
    from scimba_jax.nonlinear_approximation.approximation_spaces.approximation_spaces import ApproximationSpace
    from scimba_jax.nonlinear_approximation.integration.monte_carlo import DomainSampler, TensorizedSampler
    from scimba_jax.nonlinear_approximation.integration.monte_carlo_time import UniformTimeSampler
    from scimba_jax.nonlinear_approximation.networks.mlp import MLP
    from scimba_jax.nonlinear_approximation.numerical_solvers.projectors import Projector
    from scimba_jax.physical_models.elliptic_pde.laplacians import LaplacianDirichletND
    from scimba_jax.physical_models.temporal_pde.heat_equations import HeatND

    key = jax.random.PRNGKey(seed)
    networks = [(MLP(in_size=2, out_size=1, hidden_sizes=[64], key=key), "scalar", None)]
    if problem == "poisson-2d":
        square = Square2D([(0.0, 1.0), (0.0, 1.0)], is_main_domain=True)
        model = LaplacianDirichletND(square, lambda x: 2 * pi**2 * truth(problem, x, jnp)[None])
        sampler = TensorizedSampler([DomainSampler(square)], model_type="x", bc=True, ic=False)
        space, counts = ApproximationSpace({"x": 2}, networks, model_type="x"), (900, 120, 0, 0)
    else:  # its heat equation has diffusivity 1, so time runs to 1/4
        line = Segment1D((0.0, 1.0), is_main_domain=True)
        model = HeatND(line, (0.0, 0.25), f_ic_rhs=lambda x: jnp.sin(pi * x))
        sampler = TensorizedSampler([UniformTimeSampler((0.0, 0.25)), DomainSampler(line)], model_type="t_x")
        space = ApproximationSpace(
            {"x": 1}, networks, model_type="t_x", pre_processing=lambda t, x: jnp.concatenate([4 * t, x])
        )
        counts = (900, 80, 40, 0)
    if points == "gauss":
        inside, wall = map(jnp.array, nodes(problem))
        if problem == "poisson-2d":  # a Dirichlet condition ignores the normals
            fixed = {"interior": (inside,), "boundary": (wall, 0 * wall)}
        else:
            start, sides = wall[:40], wall[40:]
            fixed = {
                "interior": (inside[:, :1] / 4, inside[:, 1:]),
                "boundary": (sides[:, :1] / 4, sides[:, 1:], 2 * sides[:, 1:] - 1),
                "ic interior": (start[:, 1:],),
            }
        assert jax.tree.map(jnp.shape, fixed) == jax.tree.map(jnp.shape, sampler.sample(key, *counts)[1])
        sampler.build_sample_func = lambda *_: lambda key: (key, fixed)
    projector = Projector(model, space, sampler, **settings)
    step, state = projector.build_one_step_optim(*counts), projector.optimizer

    def evaluate(space, points):
        columns = (points,) if problem == "poisson-2d" else (points[:, :1] / 4, points[:, 1:])
        return projector.evaluator.evaluate_variables(space, *columns)

    evaluate = jax.jit(evaluate)
    warm = step(space, key, state)
    jax.block_until_ready(step(warm[1], key, warm[3]))
    while True:
        yield lambda points, space=space: np.asarray(evaluate(space, points)).ravel()
        _, space, following, state = jax.block_until_ready(step(space, key, state))
        key = following if points == "resampled" else key


def deepxde(problem, seed, adam_steps):
    os.environ["DDE_BACKEND"] = "pytorch"
    import deepxde as dde
    import torch

    dde.config.set_default_float("float64")
    dde.config.set_random_seed(seed)
    inside, wall = nodes(problem)

    def pde(x, u):
        second = dde.grad.hessian(u, x, i=1, j=1)
        if problem == "poisson-2d":
            return dde.grad.hessian(u, x, i=0, j=0) + second + 2 * pi**2 * truth(problem, x, torch)[:, None]
        return dde.grad.jacobian(u, x, j=0) - second / 4

    condition = dde.icbc.PointSetBC(wall, truth(problem, wall)[:, None])
    data = dde.data.PDE(dde.geometry.Rectangle([0, 0], [1, 1]), pde, [condition], anchors=inside)
    model = dde.Model(data, dde.nn.FNN([2, 64, 1], "tanh", "Glorot normal"))
    model.compile("adam", lr=1e-2, loss_weights=[1, 100], verbose=0)
    for _ in range(adam_steps // 100):
        yield lambda points: model.predict(points).ravel()
        model.train(iterations=100, verbose=0)
    dde.optimizers.set_LBFGS_options(maxiter=200, gtol=0)
    model.compile("L-BFGS", loss_weights=[1, 100], verbose=0)
    while True:
        yield lambda points: model.predict(points).ravel()
        model.train(verbose=0)
