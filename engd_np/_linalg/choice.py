"""The choice of a form, from N, P and the memory at hand."""

from functools import cached_property

from .._backend import Backend
from .._core import Point
from .._counting import count_tangents
from .form import LIVE_SQUARES, Form
from .row_space import RowSpace
from .rows import RowObjective, RowPoint
from .square import Chunked, Dense

FORMS: list[type[Form]] = [RowSpace, Dense, Chunked]
"""The first that suits is taken."""


def refuse_early(rows: int, parameters: int, backend: Backend) -> None:
    """Check the memory that no form can avoid, before there are any points."""
    what = f"a step with about {rows:,} rows and {parameters:,} parameters"
    backend.require((LIVE_SQUARES + backend.merge_squares) * min(rows, parameters) ** 2, what, RowSpace.advice)


class FormedObjective(RowObjective):
    @cached_property
    def _choices(self) -> dict[bool, type[Form]]:
        """Free memory varies, so each choice is made once."""
        return {}

    @property
    def forms(self) -> list[type[Form]]:
        return FORMS

    def best_form(self, square: bool = False) -> type[Form]:
        return next(form for form in self.forms if form.suits(self, square))

    def check_memory(self, square: bool) -> None:
        if square not in self._choices:
            choices_of_ranks = self.communicator.gather(self.forms.index(self.best_form(square)))
            form = self.forms[max(choices_of_ranks)]
            what = f"a step with {self.rows:,} rows and {self.layout.size:,} parameters"
            self.backend.require(form.floats(self), what, form.advice)
            self._choices[square] = form

    @property
    def route(self) -> str | None:
        """The name of the form that its steps take, if they have taken one."""
        return next((form.name for form in self._choices.values()), None)

    def linearise(self, point: Point, mu: float | None = None, square: bool = False, l2: bool = False) -> Form:
        assert isinstance(point, RowPoint)
        self.check_memory(square)
        count_tangents(self.rows, self.layout.size)
        return self._choices[square](self, point, mu, l2)

    def by_qr(self, point: RowPoint) -> Form:
        """Return a form whose factors are `Triangle`s, for statistics."""
        self.check_memory(square=True)
        return (Dense if self._choices[True] is Dense else Chunked)(self, point, 0.0)
