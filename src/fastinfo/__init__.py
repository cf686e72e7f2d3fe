"""Fast, accurate softmax, cross-entropy, entropy and KL on the CPU."""

# Each module lists its public names in its own __all__.
# ruff: noqa: F403
from fastinfo import _threadpoolctl  # noqa: F401
from fastinfo._ensemble import *
from fastinfo._linear import LinearGradients as LinearGradients
from fastinfo._linear import linear_cross_entropy as linear_cross_entropy
from fastinfo._linear import linear_cross_entropy_and_grad as linear_cross_entropy_and_grad
from fastinfo._logit_measures import *
from fastinfo._losses import *
from fastinfo._measures import *
from fastinfo._mutual_information import *
from fastinfo._pairwise import *
from fastinfo._pointwise_losses import *
from fastinfo._runtime import __version__ as __version__
from fastinfo._runtime import get_num_threads as get_num_threads
from fastinfo._runtime import release_memory as release_memory
from fastinfo._runtime import set_num_threads as set_num_threads
from fastinfo._runtime import show_config as show_config
from fastinfo._softmax import *

# Type checkers follow the imports above, and would take a computed __all__ for an empty one.
globals()["__all__"] = ["__version__", *(name for name in dir() if not name.startswith("_"))]
