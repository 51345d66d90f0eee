"""What changes the objective between runs of the loop, and the judgement of its result."""

from .driver import Driver, DriverState
from .fitting import guessed
from .phase import Refinement
from .scope import Adaptivity
from .stationarity import stationarity
from .statistics import Sample, parameter_errors, standard_errors
from .validation import Review
