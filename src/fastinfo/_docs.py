"""What help() shows: each parameter that several functions share is described here, once."""

import inspect
import re
from collections.abc import Callable
from typing import Any

# The entries are numpydoc's, without their defaults, which are read from each signature.
_SHARED_PARAMETERS = """\
axis : int, tuple of ints or None
    The class axis. Several axes, or None for all, are taken together as one.
temperature : float
    T, which divides the logits. It must be positive.
base : float
    The base of the logarithm: 2 gives bits. The default gives nats.
pseudocount : float
    Added to every count before the counts are normalised.
keepdims : bool
    Whether the reduced axes stay in the result, with length 1.
where : array_like of bool
    A mask that broadcasts to the logits. False acts as a logit of -inf.
weight : array_like
    One weight for each class, finite and not negative.
sample_weight : array_like
    Multiplies each loss, and broadcasts to the shape of the unreduced losses. Weights are
    finite and not negative. Whatever has weight 0 costs 0, even if it holds NaN.
ignore_index : int
    The label of rows to leave out, whatever their logits hold.
label_smoothing : float
    The share s, from 0 to 1, of each target that is spread evenly over the K classes:
    y becomes (1 - s) y + s / K.
reduction : {"mean", "sum", "none"}
    Whether to return the weighted mean of the losses, their sum, or each of them. A mean
    whose weights sum to 0 is NaN, and its gradient is 0.
hess_scale : float
    Multiplies the Hessian. It must be positive.
out : ndarray or CPU tensor
    Receives the result that has the input's size, and must have its shape and dtype. It may
    be an input, or overlap one.
"""

_SECTIONS = ("Parameters", "Returns", "Raises", "See Also", "Notes", "Examples")
_HEADING = re.compile(r"\n\n([A-Z][\w ]+)\n-{3,}\n")
_ENTRY = re.compile(r"^(\w+) : (.*?)(?:, optional|, default .*)?((?:\n .*)+)", re.MULTILINE)


def sections_of(function: Callable[..., Any] | None) -> dict[str, str]:
    """The text under each heading of a docstring. The text before the first is under ""."""
    summary, *rest = _HEADING.split(inspect.cleandoc((function and function.__doc__) or ""))
    return {"": summary} | dict(zip(rest[::2], rest[1::2], strict=True))


def docstring_of(sections: dict[str, str]) -> str:
    """The inverse of `sections_of`, with the sections in numpydoc's order."""
    headings = sorted(sections.keys() - {""}, key=_SECTIONS.index)
    return "\n\n".join([sections[""], *(f"{h}\n{'-' * len(h)}\n{sections[h]}" for h in headings)])


def _entries(text: str) -> dict[str, tuple[str, str]]:
    return {name: (kind, description) for name, kind, description in _ENTRY.findall(text)}


_SHARED_ENTRIES = _entries(_SHARED_PARAMETERS)


def _entry(parameter: inspect.Parameter, kind: str, description: str) -> str:
    if parameter.default is not parameter.empty:
        kind += ", optional" if parameter.default is None else f", default {parameter.default!r}"
    return f"{parameter.name} : {kind}{description}"


def documented[F: Callable[..., Any]](like: Callable[..., Any] | None = None) -> Callable[[F], F]:
    """Complete a numpydoc docstring, and make the signature print without its annotations.

    The docstring describes only the parameters that are the function's own. The others are taken
    from the function `like`, as is a missing Returns section, or else from the shared text above.
    Parameters with private names are hidden. The function is changed in place, at no cost to calls.
    """

    def complete(function: Any) -> Any:
        declared = inspect.signature(function).parameters.values()
        parameters = [parameter for parameter in declared if not parameter.name.startswith("_")]
        function.__signature__ = inspect.Signature(
            [parameter.replace(annotation=parameter.empty) for parameter in parameters]
        )
        if function.__doc__:  # python -OO strips docstrings
            own, model = sections_of(function), sections_of(like)
            known = _SHARED_ENTRIES | _entries(model.get("Parameters", ""))
            known |= _entries(own.get("Parameters", ""))
            if described := [_entry(p, *known[p.name]) for p in parameters if p.name in known]:
                own["Parameters"] = "\n".join(described)
            if "Returns" in model:
                own.setdefault("Returns", model["Returns"])
            function.__doc__ = docstring_of(own)
        return function

    return complete
