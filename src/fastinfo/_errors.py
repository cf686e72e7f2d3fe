"""The errors whose messages take some working out. Each names the argument and the cause."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_FOR_LOGITS = {
    "entropy": "entropy_from_logits",
    "kl_divergence": "kl_from_logits",
    "pairwise_kl": "kl_from_logits",
    "js_divergence": "js_from_logits",
    "pairwise_js": "js_from_logits",
    "cross_entropy_from_probs": "cross_entropy, entropy_from_logits or kl_from_logits",
}
_FOR_TWO_INPUTS = {"entropy": "kl_divergence", "entropy_from_logits": "kl_from_logits"}


def not_real(name: str, value: object, dtype: object) -> TypeError:
    return TypeError(
        f"{name} must hold real numbers of at most 64 bits, "
        f"not be a {type(value).__name__} of dtype {dtype}"
    )


def negative_probability(function: str, name: str = "an input") -> ValueError:
    instead = _FOR_LOGITS.get(function, "log_softmax or entropy_from_logits")
    return ValueError(
        f"{function} takes probabilities or counts, but {name} has a negative value; "
        f"for logits or log-probabilities use {instead}"
    )


def not_an_axis(function: str, axis: object, name: str = "axis") -> TypeError:
    shown = f"{axis!r:.60}" if isinstance(axis, str | float | tuple | list) else type(axis).__name__
    message = f"{name} must give axes by number, not as {shown}"
    if function in _FOR_TWO_INPUTS and hasattr(axis, "__len__"):
        message += f"; {function} takes one distribution, and {_FOR_TWO_INPUTS[function]} two"
    return TypeError(message)


def _first(values: NDArray[Any], wrong: NDArray[np.bool_]) -> str:
    position = tuple(int(i) for i in np.unravel_index(np.argmax(wrong), np.shape(wrong)))
    return f"{values[position]} at position {position[0] if len(position) == 1 else position}"


def fractional_label(labels: NDArray[Any], wrong: NDArray[np.bool_]) -> ValueError:
    return ValueError(f"the labels in target must be whole numbers, not {_first(labels, wrong)}")


def label_out_of_range(labels: NDArray[Any], wrong: NDArray[np.bool_], classes: int) -> IndexError:
    return IndexError(
        f"label {_first(labels, wrong)} of target is out of range for {classes} classes"
    )


def target_out_of_range(target: NDArray[Any], low: float, high: float, by_row: bool) -> ValueError:
    """`by_row` is true for a loss over a class axis, whose target has the logits' shape."""
    least, most = np.fmin.reduce(target, axis=None), np.fmax.reduce(target, axis=None)
    found = least if least < low else most
    if by_row and target.dtype.kind in "iu":
        return ValueError(
            f"an integer target with the logits' shape must be one-hot or multi-hot, but holds "
            f"{found}: labels drop the class axis, and counts are passed as floats"
        )
    rule = "not be negative" if (low, high) == (0, np.inf) else f"lie in [{low:g}, {high:g}]"
    return ValueError(
        f"target must {rule}, but holds {found}; to leave out padding, give it a sample_weight of 0"
    )
