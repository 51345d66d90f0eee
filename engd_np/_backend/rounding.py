"""How much of a number may be rounding, as a share of its size. It depends on how the number was found."""

import numpy as np

EPS = float(np.finfo(float).eps)

FORMULA_ROUNDING = 100 * EPS
"""That of a formula or a sum, as a share of its parts."""
SOLVE_ROUNDING = 1e-13
"""That of a whole factorisation, rule or march. None is relied on to be more accurate."""
AS_GOOD_AS_ZERO = 10 * SOLVE_ROUNDING
"""A smaller share is taken for nothing, as it is not a digit clear of that."""
AMPLIFIED_ROUNDING = 1e-9
"""That of a result whose conditioning is unknown, such as one from a user's function."""
ROOT_ROUNDING = FORMULA_ROUNDING**0.5
"""That of the place of a minimum or of a double root, which values show only to the root of their own rounding."""
