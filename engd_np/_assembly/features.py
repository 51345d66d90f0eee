"""The calls that may put a jump, a kink or a narrow peak into a given function."""

import numpy as np

from .._language import STEP_FUNCTIONS, Call, Expression, is_table

_SWITCHES = STEP_FUNCTIONS | {np.absolute, np.fabs, np.maximum, np.minimum, np.fmax, np.fmin, np.remainder}
COMPARISONS = {np.less, np.less_equal, np.greater, np.greater_equal}
PEAKS = {np.exp, np.exp2, np.cosh, np.tanh}
"""They underflow or level off, and so hide a narrow feature. Their argument a shows it from afar, in 1/(1 + a²)."""


def is_rough(node: Expression) -> bool:
    return is_table(node) or (isinstance(node, Call) and node._function in _SWITCHES)
