"""What changes the objective between runs of the loop, and the judgement of its result."""

from .driver import Driver, DriverState
from .fitting import guessed
from .phase import Refinement
from .scope import Adaptivity
from .spectra import spectra
from .stationarity import stationarity
from .statistics import Sample, parameter_errors, standard_errors
from .subdivision import Subdivider
from .survey import PEAKS, Surveyor, breaks, is_rough, on_line
from .transfer import Projection, values_of
from .validation import Review, Validation
