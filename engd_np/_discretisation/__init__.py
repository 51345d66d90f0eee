"""A frozen choice of models, points, weights and multipliers, and the frozen objective that it makes."""

from .batches import curved_groups
from .cell_rules import axes_in, rule_on_cells
from .cell_scales import reach
from .cell_terms import SIDES, highest_derivatives, jump
from .choices import default_counts, formula_of, frame, model_of, plain_rule, start_of
from .discretisation import Discretisation, Stream
from .discretiser import Discretiser, context_of
from .features import PEAKS, is_rough
from .functions import FunctionObjective, function_objective
from .given import Site, call, given_values
from .integrals import for_values, quadrature
from .outside import warn_if_outside
from .program import Context, Program, ignores_level
from .sampling import Sampled, batch_slices, changes, evaluate
from .scaling import Probe
from .start import Inherited, first_discretisation, first_point, first_theta, settled
from .statement import Role, Statement, is_chosen
from .suitability import axis_orders, by_domain, clips_exactly, governing, inner_equations, is_governed, suits_cells
from .terms import Piece, ProblemObjective, ProblemPoint, problem_objective
from .weights import balanced, soft_share, stiffened, with_multipliers_updated
