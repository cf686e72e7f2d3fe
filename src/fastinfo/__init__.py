"""Fast, accurate softmax, cross-entropy, entropy and KL on the CPU."""

# Each module lists its public names in its own __all__.
# ruff: noqa: F403
from fastinfo import _threadpoolctl  # noqa: F401
from fastinfo._ensemble import *
from fastinfo._labels import *
from fastinfo._linear import *
from fastinfo._logit_measures import *
from fastinfo._losses import *
from fastinfo._measures import *
from fastinfo._mutual_information import *
from fastinfo._pairwise import *
from fastinfo._pointwise_losses import *
from fastinfo._runtime import *
from fastinfo._runtime import __version__ as __version__
from fastinfo._selection import *
from fastinfo._softmax import *

# Type checkers follow the imports above, and would take a computed __all__ for an empty one.
globals()["__all__"] = ["__version__", *(name for name in dir() if not name.startswith("_"))]
