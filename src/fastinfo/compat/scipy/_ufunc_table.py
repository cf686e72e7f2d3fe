"""The ufuncs that `_ufuncs.pyx` makes: their names, dtypes and docstrings."""

import importlib.metadata
import re
from typing import NamedTuple


class Ufunc(NamedTuple):
    name: str  # of SciPy's function and of our kernel
    inputs: int
    type_codes: str  # of its loops; NumPy takes the first to which the inputs cast safely
    doc: str


def _scipy_prefers_double() -> bool:
    """Before 1.18, four of these ufuncs gave float64 for small integers and float16."""
    try:
        version = importlib.metadata.version("scipy")  # which does not import it
    except importlib.metadata.PackageNotFoundError:
        return False
    return [int(number) for number in re.findall(r"\d+", version)[:2]] < [1, 18]


_WITH_EXTENDED, _WITH_COMPLEX = ("dfg", "dfDF") if _scipy_prefers_double() else ("fdg", "fdFD")

_DOC = """\
{formula}: ``scipy.special.{name}``.

Parameters
----------
{parameters} : array_like
    {domain}
out : ndarray, optional
    Receives the result. The other options of NumPy's ufuncs apply too.

Returns
-------
ndarray or scalar

Examples
--------
>>> {name}({arguments}).round(3).tolist()
{result}
"""


def _row(name: str, parameters: str, type_codes: str, **text: str) -> Ufunc:
    doc = _DOC.format(name=name, parameters=parameters, **text)
    return Ufunc(name, len(parameters.split()), type_codes, doc)


ROWS = [
    _row(
        "expit",
        "x",
        _WITH_EXTENDED,
        formula="1 / (1 + exp(-x))",
        domain="Logits.",
        arguments="[0.0, 2.0]",
        result="[0.5, 0.881]",
    ),
    _row(
        "log_expit",
        "x",
        _WITH_EXTENDED,
        formula="-log(1 + exp(-x))",
        domain="Logits, which may be large and of either sign.",
        arguments="[0.0, -1000.0]",
        result="[-0.693, -1000.0]",
    ),
    _row(
        "entr",
        "x",
        "fd",
        formula="-x log x",
        domain="0 gives 0, and a negative value gives -inf.",
        arguments="[0.0, 0.5, -1.0]",
        result="[0.0, 0.347, -inf]",
    ),
    _row(
        "rel_entr",
        "x, y",
        "fd",
        formula="x log(x / y)",
        domain="x = 0 gives 0 if y >= 0. Otherwise, a value that is not positive gives inf.",
        arguments="[0.0, 0.5, 0.5], [0.0, 0.25, 0.0]",
        result="[0.0, 0.347, inf]",
    ),
    _row(
        "kl_div",
        "x, y",
        "fd",
        formula="x log(x / y) - x + y",
        domain="x = 0 gives y if y >= 0. Otherwise, a value that is not positive gives inf.",
        arguments="[0.0, 0.5], 0.25",
        result="[0.25, 0.097]",
    ),
    _row(
        "xlogy",
        "x, y",
        _WITH_COMPLEX,
        formula="x log y",
        domain="x = 0 gives 0 unless y is NaN.",
        arguments="[0.0, 2.0], [0.0, 0.5]",
        result="[0.0, -1.386]",
    ),
    _row(
        "xlog1py",
        "x, y",
        _WITH_COMPLEX,
        formula="x log(1 + y)",
        domain="x = 0 gives 0 unless y is NaN.",
        arguments="[0.0, 1e20], [-1.0, 2e-20]",
        result="[0.0, 2.0]",
    ),
]
