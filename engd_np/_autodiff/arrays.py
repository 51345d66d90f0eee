"""The arrays into which a function cuts its parameters."""

from typing import Any

import numpy as np

from .parts import Indices
from .tape import Call, Tape, ancestry

_CUTS = {"__getitem__", "container_take", "split", "array_split", "reshape", "ravel", "transpose"}


def weight_arrays(tape: Tape) -> list[Indices]:
    """The indices into θ of each piece that it computes with. A piece loses those that a smaller one has, and
    then its shape."""
    size = len(tape.theta.value)
    pieces: dict[Call, Any] = {tape.theta: tape.backend.asarray(np.arange(size))}
    used: dict[Call, Any] = {}
    for call in ancestry(filter(None, tape.outputs)):
        if call.parents.get(0) in pieces and call.function.__name__ in _CUTS:
            pieces[call] = call.function(pieces[call.parents[0]], *call.args[1:], **call.options)
        else:
            used |= {parent: pieces[parent] for parent in call.parents.values() if parent in pieces}
    is_left, arrays = np.ones(size, bool), []
    for indices in sorted((tape.backend.to_host(piece).astype(np.intp) for piece in used.values()), key=np.size):
        if len(own := np.unique(indices[is_left[indices]])):
            arrays.append(indices if len(own) == indices.size else own)
            is_left[own] = False
    return arrays
