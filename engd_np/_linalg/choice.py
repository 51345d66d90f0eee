"""The choice of a form, from N, P and the memory at hand."""

from functools import cached_property

from .._backend import Backend
from .._core import Point
from .._counting import count_tangents
from .._settings import Algebra
from .form import Form
from .row_space import RowSpace
from .rows import RowObjective, RowPoint
from .sparse import Sparse
from .square import Chunked, Dense

FORMS: list[type[Form]] = [Sparse, RowSpace, Dense, Chunked]
"""The first that suits is taken."""


def refuse_early(rows: int, parameters: int, backend: Backend) -> None:
    """What no form can avoid, checked before there are any points."""
    what = f"a step with about {rows:,} rows and {parameters:,} parameters"
    backend.require((Algebra.squares + backend.merge_squares) * min(rows, parameters) ** 2, what, RowSpace.advice)


class FormedObjective(RowObjective):
    @cached_property
    def _chosen(self) -> dict[bool, type[Form]]:
        """Free memory varies, so each choice is made once."""
        return {}

    def best_form(self, square: bool = False) -> type[Form]:
        return next(form for form in FORMS if form.suits(self, square))

    def fits(self) -> bool:
        """Whether every process has the memory for a step."""
        return all(self.communicator.gather(self.backend.has_room(self.best_form().floats(self))))

    def check_memory(self, square: bool) -> None:
        if square not in self._chosen:
            form = FORMS[max(self.communicator.gather(FORMS.index(self.best_form(square))))]
            what = f"a step with {self.rows:,} rows and {self.layout.size:,} parameters"
            self.backend.require(form.floats(self), what, form.advice)
            self._chosen[square] = form

    @property
    def route(self) -> str | None:
        """The name of the form that its steps take, if they have taken one."""
        return next((form.name for form in self._chosen.values()), None)

    def linearise(self, point: Point, mu: float | None = None, square: bool = False, l2: bool = False) -> Form:
        assert isinstance(point, RowPoint)
        self.check_memory(square)
        count_tangents(self.rows, self.layout.size)
        return self._chosen[square](self, point, mu, l2)

    def by_qr(self, point: RowPoint) -> Chunked | Sparse:
        """A form whose factors are triangles, for statistics."""
        if self.is_piecewise:
            return Sparse(self, point)
        self.check_memory(square=True)
        return (Dense if self._chosen[True] is Dense else Chunked)(self, point, 0.0)
