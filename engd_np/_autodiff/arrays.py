"""The arrays into which a function cuts its parameters."""

import numpy as np

from .._backend import Indices
from .tape import RecordedCall, Tape, ancestry

_CUTS = {"__getitem__", "container_take", "split", "array_split", "reshape", "ravel", "transpose"}


def indices_in_theta(call: RecordedCall, theta: RecordedCall) -> Indices | None:
    """Return that of each entry of a call that only cuts or reshapes θ."""
    if call is theta:
        return np.arange(len(theta.value))
    if list(call.parents) != [0] or call.function.__name__ not in _CUTS:
        return None
    whole = indices_in_theta(call.parents[0], theta)
    try:
        return None if whole is None else call.function.fun(whole, *call.args[1:], **call.options)
    except TypeError:  # the indices are on a device
        return None


def weight_arrays(tape: Tape) -> list[Indices]:
    """Return the indices into θ of each piece that the function computes with.

    A piece loses those that a smaller one has, and then its shape.
    """
    pieces = {call: indices_in_theta(call, tape.theta) for call in ancestry(filter(None, tape.outputs))}
    used = {parent: pieces[parent] for call in pieces if pieces[call] is None for parent in call.parents.values()}
    is_left, arrays = np.ones(len(tape.theta.value), bool), []
    for indices in sorted((np.asarray(piece) for piece in used.values() if piece is not None), key=np.size):
        left = np.unique(indices[is_left[indices]])
        if len(left):
            arrays.append(indices if len(left) == indices.size else left)
            is_left[left] = False
    return arrays
