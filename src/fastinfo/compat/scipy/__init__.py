"""SciPy's functions of the same names, with its signatures, default axes, dtypes and errors.

SciPy itself is imported only for input that the kernels do not cover, such as complex numbers.
"""

from fastinfo.compat.scipy._measures import entropy, jensenshannon
from fastinfo.compat.scipy._softmax import log_softmax, logsumexp, softmax
from fastinfo.compat.scipy._ufuncs import entr, expit, kl_div, log_expit, rel_entr, xlog1py, xlogy

__all__ = [
    "entr",
    "entropy",
    "expit",
    "jensenshannon",
    "kl_div",
    "log_expit",
    "log_softmax",
    "logsumexp",
    "rel_entr",
    "softmax",
    "xlog1py",
    "xlogy",
]
