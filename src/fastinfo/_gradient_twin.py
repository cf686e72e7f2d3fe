"""A pointwise loss's `_and_grad` twin, which has the same arguments and the same checks."""

from collections.abc import Callable
from types import FunctionType, SimpleNamespace
from typing import Any

from fastinfo import _dispatch  # noqa: F401 (it loads the kernels)
from fastinfo._docs import docstring_of, documented, sections_of
from fastinfo._engine import kernels
from fastinfo._types import Array, Result

_RETURNS = """\
loss : np.float64 or ndarray
    What `{loss}` gives.
grad : ndarray
    In the shape of `{first}`. With ``reduction="none"``, each element's is that of its own loss."""


def gradient_twin[**P](loss: Callable[P, Result]) -> Callable[P, tuple[Result, Array]]:
    """Copy a loss that runs `kernels.name`, so that the copy runs `kernels.name_and_grad`.

    The copy is the same code under other globals. A wrapper that passed its arguments on would
    slow small calls by a tenth.
    """
    original: Any = loss
    name, first = original.__name__, original.__code__.co_varnames[0]
    twin_name = f"{name}_and_grad"
    code = original.__code__.replace(co_name=twin_name, co_qualname=twin_name)
    other_kernel = {"kernels": SimpleNamespace(**{name: getattr(kernels, twin_name)})}
    twin = FunctionType(code, original.__globals__ | other_kernel, None, original.__defaults__)
    twin.__kwdefaults__ = original.__kwdefaults__
    twin.__annotations__ = original.__annotations__ | {"return": tuple[Result, Array]}
    if original.__doc__:
        sections = sections_of(original)
        sections[""] += f"\n\nThe gradient with respect to `{first}` comes from the same pass."
        sections["Returns"] = _RETURNS.format(loss=name, first=first)
        twin.__doc__ = docstring_of(sections)
    return documented()(twin)
