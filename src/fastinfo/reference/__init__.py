"""Every function of fastinfo in plain NumPy: the readable definition and the tests' oracle.

Slow, memory-hungry and with few input checks. Results are float64, or long double for long double
input, which gives an oracle in extended precision.
"""

# ruff: noqa: F403
import fastinfo
from fastinfo.reference._class_losses import *
from fastinfo.reference._elementwise_losses import *
from fastinfo.reference._labels import *
from fastinfo.reference._measures import *
from fastinfo.reference._models import *
from fastinfo.reference._selection import *
from fastinfo.reference._softmax import *

# Type checkers follow the imports above, and would take a computed __all__ for an empty one.
globals()["__all__"] = [name for name in dir() if name in dir(fastinfo) and name[0].islower()]
