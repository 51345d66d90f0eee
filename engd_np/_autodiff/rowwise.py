"""All rows of tangents in one reverse pass, where each row has values of its own.

The adjoints of different rows share an array, as long as no call mixes them. A weight that all samples
share does mix them. There the sum over the samples is left undone, and its terms are the tangents.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from .._backend import Array, Backend
from .adjoints import Adjoint, NotRowwiseError
from .parts import Entries, Outer, Parts
from .probing import Diagonals, links
from .products import UNIT, Subscripts, subscripts
from .rules import is_real_array
from .sharing import arranged, by_entries, merged, outer_products
from .tape import RecordedCall


@dataclass
class CallBudget:
    """How many more calls may be gone through before many plain passes would have been cheaper."""

    left: float

    def spend(self, work: float = 1, ahead: float = 0) -> None:
        self.left -= work
        if self.left < ahead:
            raise NotRowwiseError


class Sweep:
    """One reverse pass, for `count` rows. `tangents_of` gives the formed tangents of an earlier call."""

    def __init__(
        self,
        theta: RecordedCall,
        count: int,
        backend: Backend,
        allowance: CallBudget,
        tangents_of: Callable[[RecordedCall], Array],
    ) -> None:
        self._theta = theta
        self._count = count
        self._backend = backend
        self._allowance = allowance
        self._tangents_of = tangents_of
        self._diagonals = Diagonals(theta, backend)
        self._waiting: dict[RecordedCall, dict[Any, Adjoint]] = defaultdict(dict)
        self._shared: dict[tuple[RecordedCall, Any], list[Outer]] = defaultdict(list)
        self._parts: list[Outer | Entries] = []

    def add(self, call: RecordedCall, adjoint: Adjoint) -> None:
        self._allowance.spend()
        weights, owners = self._backend.asarray(adjoint.weights), adjoint.owners
        if weights.shape != call.shape or not is_real_array(call.value):
            raise NotRowwiseError
        if weights.size:
            key = owners.shape, owners.tobytes()
            before = self._waiting[call].get(key)
            self._waiting[call][key] = Adjoint(weights if before is None else before.weights + weights, owners)

    def run(self, calls: Sequence[RecordedCall]) -> Parts:
        for earlier, call in reversed(list(enumerate(calls))):
            adjoints = self._waiting.pop(call, {}).values()
            self._allowance.spend(0, len(adjoints) * earlier)  # a recurrence adds another row at each step
            for adjoint in adjoints:
                self._through(call, adjoint)
        self._parts += [self._in_theta(call, merged(terms, self._backend)) for (call, _), terms in self._shared.items()]
        parts = [
            part if (np.diff(part.rows) >= 0).all() else part.of_samples(np.argsort(part.rows, kind="stable"))
            for part in self._parts
        ]
        return Parts(parts, len(self._theta.value), self._count, self._backend).rows(0, self._count)

    def _through(self, call: RecordedCall, adjoint: Adjoint) -> None:
        labels = None if call is self._theta or call.is_elementwise else subscripts(call)
        if not (labels or call.is_elementwise):
            self._through_other(call, adjoint)
            return
        for position, parent in call.varying_parents():
            if call.is_elementwise and parent.shape == call.shape:
                self.add(parent, Adjoint(call.vjp(position, adjoint.weights), adjoint.owners))
            else:
                labels = labels or subscripts(call)
                assert labels
                self._through_known(call, position, labels, adjoint)

    def _through_known(self, call: RecordedCall, position: int, labels: Subscripts, adjoint: Adjoint) -> None:
        """The owners keep their axes. If the argument lacks the longest, that of the samples, they share it."""
        argument, parent, backend = labels.operands[position], call.parents[position], self._backend
        sizes = {label: size for label, size in zip(labels.result, adjoint.owners.shape, strict=True) if size > 1}
        lost = "".join(label for label in sizes if label not in argument)
        if prod(sizes[label] for label in lost) ** 2 > prod(sizes.values()):
            for term in outer_products(call, position, labels, adjoint, lost, backend):
                self._share(parent, term)
            return
        kept = "".join(label if label in sizes and label in argument else UNIT for label in labels.result)
        for weights, owners in adjoint.split(list(map(labels.result.index, lost)), backend):  # one for each output
            self.add(parent, Adjoint(call.vjp(position, weights), arranged(owners, kept, argument)))

    def _through_other(self, call: RecordedCall, adjoint: Adjoint) -> None:
        """Pass through a call whose axes aren't known, by probing it."""
        backend = self._backend
        weights, owners = adjoint
        traced = [(link, link.traced(adjoint, self._count, backend)) for link in links(call, backend)]
        if call is self._theta or not all(found for _, found in traced):
            if diagonal := self._diagonals.of(call):
                columns, slopes = diagonal
                rows = np.broadcast_to(owners, call.shape).ravel()
                self._parts.append(Entries(rows, columns, weights.ravel() * (1.0 if slopes is None else slopes)))
                return
            if short := [axis for axis in np.argsort(owners.shape)[:-1] if owners.shape[axis] > 1]:
                for one in adjoint.split(short, backend):
                    self._allowance.spend()
                    self._through_other(call, one)
                return
        for (position, parent, _), found in traced:
            if found:
                self.add(parent, found)
            elif call.parents[position] is parent:
                self._allowance.spend(prod(parent.shape))
                self._share(parent, by_entries(call, position, adjoint, backend))
            else:
                raise NotRowwiseError

    def _share(self, call: RecordedCall, term: Outer) -> None:
        self._allowance.spend()
        place = term.right is None, term.columns.shape, term.columns.tobytes(), term.rows.tobytes()
        self._shared[call, place].append(term)

    def _in_theta(self, call: RecordedCall, part: Outer) -> Outer:
        """Turn tangents in a call's entries into those in θ."""
        backend = self._backend
        if diagonal := self._diagonals.of(call):
            all_columns, all_slopes = diagonal
            columns = all_columns[part.columns]
            slopes = None if all_slopes is None else all_slopes[part.columns]
            if part.right is None or columns[0, 0] + 1 != columns[min(1, len(columns) - 1), 0]:
                return part._replace(columns=columns, slopes=slopes)
            # In the order of θ, the products fill a run of it.
            return Outer(part.rows, columns.T, part.right, part.left, None if slopes is None else slopes.T)
        inner = self._tangents_of(call)[:, part.columns.ravel()]
        used = np.union1d(np.flatnonzero(backend.to_host(abs(inner).sum(axis=1))), [0])
        return Outer(part.rows, used[:, None], backend.matmul(inner[used], part.formed(backend))[None])
