"""Several modes on one mesh, which is refined for all of them together."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .._adaptivity.phase import Stop
from .._assembly.assembler import Assembler
from .._assembly.suitability import by_domain, clips_exactly
from .._backend import FORMULA_ROUNDING, Backend, HostArray
from .._cells.boxes import halved
from .._cells.indicators import NOISE_LEVEL, RESCALING, CellIndicators, field_sizes, projections_of
from .._cells.numbering import numbering
from .._cells.polynomials import Cells
from .._cells.price import price
from .._cells.refinement import Refiner
from .._cells.start import first_mesh
from .._cells.transfer import EXTRA_DEGREES, Meshes, on_meshes
from .._core import Loop, Status
from .._evidence.imbalance import norms_of
from .._geometry import SPACE, Mesh
from .._language import Domain, Field
from .._models import Model
from .eigenproblem import Eigenproblem
from .pencil import Pencil
from .spectrum import EIGENVALUE_MARGIN, ROUGH_ARPACK_TOL, SPARE_MODES, Spectrum, Subspace, mixture

_SPARE_WEIGHT = 1e-4
"""The spare modes need to be resolved only roughly."""
_COEFFICIENTS_PER_MODE, _VECTORS_PER_MODE = 4, 12
"""A first mesh has so many coefficients for each mode, and the search holds so many vectors."""
_FIRST_OFFSET = 7.3e-4
"""That of the first shift, in the eigenvalues' scale. It is an odd number, so that it lands on none."""
_RITZ_STEPS, _CLUSTERED = 8, 0.1
"""After so many steps, `near` is too far off if half of the values lie within this share of their distance."""
_APPROACH = 0.75
"""It then moves by this share of that distance, which is known only roughly."""
_SHIFTS, _WIDE_GAP = 21, 0.3
"""A shift is chosen from so many, and this share of the widest gap is wide enough."""
_BELOW_ERROR = 1e-3
"""ARPACK's tolerance over the cells' indicator."""
_FIRST_ERROR, _GAIN = 1e-8, 1e-2
"""The indicator to expect of a first mesh, and the factor on it to expect of a finer one."""
_MOST_DEGREE_IF_ALONE = 18
"""One cell in space is raised to this degree before it is cut."""
_STEPS_PER_MODE, _MOST_STEPS = 0.4, 6
"""A search is priced in Newton's steps. Many modes may take longer than their price, and so keep their digits."""


class Found(NamedTuple):
    pencil: Pencil
    spectrum: Spectrum
    error: float
    """The cells' largest indicator."""
    energy: float
    """That of the modes' residuals."""
    reason: str = ""
    """Why refinement ended short of `tol`, if it did."""


class _ModeIndicators(CellIndicators):
    def refined(self, target: float) -> dict[Domain, Mesh]:
        """In space, one cell is far cheaper than eight, and on a curved solid only one has a Gauss rule."""
        meshes = super().refined(target)
        for domain, mesh in self.meshes.items():
            would_be_cut = mesh.dimension == SPACE and len(mesh) == 1 < len(meshes[domain])
            if would_be_cut and (mesh.degrees.max() < _MOST_DEGREE_IF_ALONE or not clips_exactly(domain)):
                wants_many_digits = target < self.error * _GAIN
                meshes[domain] = mesh.raised(2 * EXTRA_DEGREES if wants_many_digits else EXTRA_DEGREES)
        return meshes


def _indicators(pencil: Pencil, spectrum: Spectrum, count: int) -> tuple[CellIndicators, HostArray]:
    """Return those of all modes together, each in its own size; and each field's largest size in any mode."""
    statement, objective = pencil.statement, pencil.objective
    projections = projections_of(statement, pencil.zero)
    thetas, squares, largest_sizes = [], np.zeros(objective.rows), np.zeros(len(pencil.models))
    for index, (vector, source) in enumerate(zip(spectrum.vectors.T, spectrum.sources.T, strict=True)):
        real_parts = [pencil.zero.at(theta) for theta in pencil.columns.split(vector)]
        sizes = np.max([list(field_sizes(statement, projections, part).values()) for part in real_parts], axis=0)
        scales = np.array([model.scale for model in pencil.models.values()])
        sizes = np.array([(sizes * scales)[others].max() for others in statement.components]) / scales
        weight = (1.0 if index < count else _SPARE_WEIGHT) / sizes.max()
        thetas += pencil.columns.split(weight * vector)
        largest_sizes = np.maximum(largest_sizes, weight * sizes)
        squares += abs(weight * pencil.residual(vector, source)) ** 2
    by_piece = np.split(squares, np.cumsum([piece.rows for piece in objective.pieces]))
    residuals = norms_of(objective, by_piece.__getitem__, statement.must_hold)
    return _ModeIndicators(statement, projections, objective, thetas, residuals), largest_sizes


class Search:
    """An iteration is one mesh."""

    found: Found | None = None
    """The latest modes. It is replaced whole, so Ctrl-C can't tear it."""

    def __init__(self, problem: Eigenproblem, count: int, near: complex, backend: Backend, seed: int) -> None:
        self.problem = problem
        self.count = count
        self.near = near
        self._backend = backend
        self._masses = problem.masses()
        self._rng = np.random.default_rng(seed)

    def run(self, loop: Loop) -> Status:
        if status := loop.interruption():
            return status
        pencil, start = self._first_look()
        assert self.found
        loop.begin([(self.found.energy, 0.0)])
        refiner, expected_error = Refiner(), _FIRST_ERROR
        while True:
            subspace, spectrum = self._searched(pencil, start, self.count + SPARE_MODES, _BELOW_ERROR * expected_error)
            indicators, _ = self._note(pencil, spectrum)
            shift = self._shift(spectrum, pencil.shift)
            steps = self._steps_worth(pencil)
            refiner = refiner.charged(steps * price(pencil.statement, indicators.meshes).work).after(indicators.error)
            expected_error = _GAIN * min(refiner.least_error, 1.0)

            assembler = Assembler(pencil.statement, self._backend)
            meshes = refiner.next_meshes(assembler, indicators, loop.budget.tol, steps)
            if isinstance(meshes, Stop):
                first_values = spectrum.values
                spectrum = self.thoroughly(pencil, mixture(pencil, spectrum), indicators.error, (subspace, spectrum))
                self.found = self.found._replace(spectrum=spectrum)
                if self._differ(first_values, spectrum.values, shift):  # the cells may not suit the new modes yet
                    meshes = refiner.next_meshes(assembler, self._note(pencil, spectrum)[0], loop.budget.tol, steps)
            loop.count(self.found.energy)

            if isinstance(meshes, Stop):
                self.found = self.found._replace(reason=meshes.reason)
                return meshes.status
            if status := loop.interruption():
                return status
            pencil, start = self.moved(pencil, spectrum, shift, meshes)

    def thoroughly(
        self, pencil: Pencil, start: Any, error: float, begun: tuple[Subspace, Spectrum] | None = None
    ) -> Spectrum:
        """Search with all copies, and well below the cells' `error`. One that has `begun` may be accurate enough."""
        tol = max(_BELOW_ERROR * min(error, 1.0), FORMULA_ROUNDING)
        if not (begun and _GAIN * begun[0].tol <= tol):
            begun = self._searched(pencil, start, self.count, tol)
        subspace, spectrum = begun
        with self._backend.threads_for(pencil.objective.flops):
            return subspace.completed(spectrum, self.count)

    def moved(self, pencil: Pencil, spectrum: Spectrum, shift: complex, meshes: Meshes) -> tuple[Pencil, Any]:
        """Return the pencil on other meshes, with a start that holds all these modes."""
        start = on_meshes(pencil.statement, pencil.fields(mixture(pencil, spectrum)), meshes)
        finer = self._pencil(shift, start.models)
        return finer, finer.columns.joined(start.theta)

    def _pencil(self, shift: complex, models: Sequence[Model]) -> Pencil:
        return Pencil(self.problem.shifted(shift), self._masses, shift, models, self._backend)

    def _searched(self, pencil: Pencil, start: Any, count: int, tol: float) -> tuple[Subspace, Spectrum]:
        subspace = Subspace(pencil, self.near, tol, self._rng)
        with self._backend.threads_for(pencil.objective.flops):
            spectrum = subspace.extended(count, pencil.source(start))
        if len(spectrum.values) < self.count:
            found = f"only {len(spectrum.values)} modes can be found, not {self.count}"
            raise ValueError(f"eigenmodes: {found}; ask for fewer, or check the conditions")
        return subspace, spectrum

    def _first_models(self) -> list[Cells]:
        statement = self.problem.shifted(self.near)
        wanted = _COEFFICIENTS_PER_MODE * (self.count + SPARE_MODES)
        what = f"a search for {self.count:,} modes"
        self._backend.require(_VECTORS_PER_MODE * wanted * self.count, what, "ask for fewer")
        models: dict[Field, Cells] = {}
        for domain, fields in by_domain(statement).items():
            mesh = first_mesh(statement, domain, fields)
            while Cells(mesh).size < wanted:
                mesh = halved(domain, mesh)
            models |= dict.fromkeys(fields, Cells(mesh))
        return [models[field] for field in statement.plain_fields]

    def _first_look(self) -> tuple[Pencil, Any]:
        """Search roughly from beside `near`, which may well be an eigenvalue, for a gap and the fields' scales."""
        models = self._first_models()
        pencil = self._pencil(self.near, models)
        magnitudes = np.concatenate([numbering(model.mesh).magnitudes for model in models])
        start = pencil.columns.joined(magnitudes * self._rng.normal(size=len(magnitudes)))
        source = pencil.source(start)
        eigenvalue_scale = np.linalg.norm(pencil.residual(start, 0 * source)) / np.linalg.norm(source)
        if not np.isfinite(eigenvalue_scale):
            raise ValueError("eigenmodes: a coefficient is not finite, or the level has no effect")

        pencil = self._pencil(self.near - _FIRST_OFFSET * float(eigenvalue_scale), models)
        if (nearer := self._nearer(pencil, start)) is not None:
            self.near = nearer
            return self._first_look()
        _, spectrum = self._searched(pencil, start, self.count + SPARE_MODES, ROUGH_ARPACK_TOL)
        _, sizes = self._note(pencil, spectrum)
        scales = np.where((sizes > NOISE_LEVEL) & (sizes < 1 / RESCALING), sizes, 1.0).tolist()
        models = [replace(model, scale=scale) for model, scale in zip(models, scales, strict=True)]
        return self._pencil(self._shift(spectrum, pencil.shift), models), start

    def _nearer(self, pencil: Pencil, start: Any) -> complex | None:
        """Return a point on the way to the nearest eigenvalues, if from `near` they all look like one.

        It has the same nearest modes, and from there a search can tell them apart.
        """
        subspace = Subspace(pencil, self.near, ROUGH_ARPACK_TOL, self._rng)
        values = subspace.ritz_values(pencil.source(start), _RITZ_STEPS)
        way = values[0] - self.near
        is_clustered = abs(values[: _RITZ_STEPS // 2] - values[0]).max() < _CLUSTERED * abs(way)
        is_outside = (((values - self.near) / way).real > 0).all() and abs(way) > abs(values[0])
        if not (is_clustered and is_outside):
            return None
        return complex(self.near + _APPROACH * (way if pencil.dtype is complex else way.real))

    def _shift(self, spectrum: Spectrum, present: complex) -> complex:
        """Return one in a gap, as least squares loses a mode whose eigenvalue is nearer to it than the cells' error."""
        distances = abs(spectrum.values - self.near)
        room = (distances[-1] - distances[: self.count].max()) / 2
        shifts = np.append(self.near + room * np.linspace(-1, 1, _SHIFTS), present)
        gaps = abs(shifts[:, None] - spectrum.values).min(axis=1)
        return complex(min(shifts[gaps >= _WIDE_GAP * gaps.max()], key=lambda shift: abs(shift - self.near)))

    def _steps_worth(self, pencil: Pencil) -> float:
        steps = min(1 + _STEPS_PER_MODE * self.count, _MOST_STEPS)
        return 2 * steps if pencil.is_cut else steps  # there, each product takes three solves

    def _differ(self, values: Any, other_values: Any, shift: complex) -> bool:
        before, after = (np.sort(abs(some[: self.count] - shift)) for some in (values, other_values))
        return not np.allclose(before, after, rtol=EIGENVALUE_MARGIN, atol=0)

    def _note(self, pencil: Pencil, spectrum: Spectrum) -> tuple[CellIndicators, HostArray]:
        """Keep these modes as the latest, and return their `_indicators`."""
        indicators, sizes = _indicators(pencil, spectrum, self.count)
        self.found = Found(pencil, spectrum, indicators.error, indicators.imbalance**2 / 2)
        return indicators, sizes
