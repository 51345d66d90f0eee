"""What users write: expressions, unknowns, domains and terms."""

from .calculus import Integral, check_data, curl, div, grad, integral, laplacian
from .chain_rule import STEP_FUNCTIONS
from .constants import (
    Constant,
    constant_among,
    constants_in,
    constants_of,
    instance_of,
    loses_functions,
    place_among,
    with_constants,
)
from .domains import Domain, Points
from .expressions import (
    ZERO,
    Call,
    Coordinate,
    Data,
    Expression,
    Known,
    Numeral,
    apply,
    as_expression,
    coordinate,
    is_pointwise,
    substitute,
    walk,
)
from .factors import Remainders, intervals_in
from .leaves import Sensitivities, leaves_of, moving_jumps, rebuilt, with_leaves
from .limits import UnitInterval
from .normals import normal, normal_derivative
from .operands import Operand, Shape, as_operand
from .regions import Inside, as_text, contains, from_text, inside, sheets_of
from .shapes import Ball, Box, Ellipsoid, Gaussian, Polygon, is_closed_by, sides_of
from .solved import Solved, solved
from .tables import Tabulated, is_table, is_users_own, known
from .tensors import assembled, tensor
from .terms import Constraint, Energy, Problem, Residual, Term
from .unknowns import Compound, Field, FieldValue, Parameter, Unknown, free_in, unknowns_in, unknowns_like, whole_of
from .variations import variation
