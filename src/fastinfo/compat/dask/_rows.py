"""The elementwise and row-wise functions on Dask arrays."""

from collections.abc import Callable
from functools import partial
from typing import Any

import fastinfo
from fastinfo._types import Axis
from fastinfo.compat.dask._blocks import Blocks, broadcast_shape, is_constant, lazy_form_of
from fastinfo.compat.dask._inputs import DaskArray, read


@lazy_form_of(fastinfo.sigmoid)
def sigmoid(x: Any) -> DaskArray:
    """The lazy form, for Dask arrays.

    Examples
    --------
    >>> sigmoid([0.0]).compute()
    array([0.5])
    """
    return _elementwise(fastinfo.sigmoid, "x", x)


@lazy_form_of(fastinfo.log_sigmoid)
def log_sigmoid(x: Any) -> DaskArray:
    """The lazy form, for Dask arrays.

    Examples
    --------
    >>> log_sigmoid([-800.0]).compute()
    array([-800.])
    """
    return _elementwise(fastinfo.log_sigmoid, "x", x)


@lazy_form_of(fastinfo.surprisal)
def surprisal(p: Any, *, base: float | None = None) -> DaskArray:
    """The lazy form, for Dask arrays.

    Examples
    --------
    >>> surprisal([0.25], base=2).compute()
    array([2.])
    """
    return _elementwise(partial(fastinfo.surprisal, base=base), "p", p)


@lazy_form_of(fastinfo.softmax)
def softmax(x: Any, axis: Axis = -1, *, temperature: float = 1.0, where: Any = None) -> DaskArray:
    """The lazy form, for Dask arrays.

    Examples
    --------
    >>> softmax([[3.0, 3.0]]).compute()
    array([[0.5, 0.5]])
    """
    return _normalise(fastinfo.softmax, x, axis, temperature, where)


@lazy_form_of(fastinfo.log_softmax)
def log_softmax(
    x: Any, axis: Axis = -1, *, temperature: float = 1.0, where: Any = None
) -> DaskArray:
    """The lazy form, for Dask arrays.

    Examples
    --------
    >>> log_softmax([[0.0, -800.0]]).compute()
    array([[   0., -800.]])
    """
    return _normalise(fastinfo.log_softmax, x, axis, temperature, where)


@lazy_form_of(fastinfo.logsumexp)
def logsumexp(x: Any, axis: Axis = -1, *, where: Any = None, keepdims: bool = False) -> DaskArray:
    """The lazy form, for Dask arrays. Rows may be of any length: chunks are not merged.

    Examples
    --------
    >>> logsumexp([[5.0, -800.0]]).compute()
    array([5.])
    """
    blocks = Blocks.over("x", x)
    axes = Blocks(blocks.shape, axis).class_axes
    blocks.add("where", where, blocks.all_axes, broadcast=True)
    parts = blocks.map(partial(fastinfo.logsumexp, axis=axes, keepdims=True), blocks.all_axes, axes)
    # The logsumexp of a row is the logsumexp of those of its parts.
    return _reduce(fastinfo.logsumexp, {"x": parts}, axes, keepdims=keepdims)


@lazy_form_of(fastinfo.entropy)
def entropy(p: Any, axis: Axis = -1, **options: Any) -> DaskArray:
    """The lazy form, for Dask arrays.

    Examples
    --------
    >>> entropy([[7, 7]], base=2).compute()
    array([1.])
    """
    return _reduce(fastinfo.entropy, {"p": p}, axis, **options)


@lazy_form_of(fastinfo.kl_divergence)
def kl_divergence(p: Any, q: Any, axis: Axis = -1, **options: Any) -> DaskArray:
    """The lazy form, for Dask arrays.

    Examples
    --------
    >>> kl_divergence([[1, 0]], [1, 3], base=2).compute()
    array([2.])
    """
    return _reduce(fastinfo.kl_divergence, {"p": p, "q": q}, axis, **options)


@lazy_form_of(fastinfo.js_divergence)
def js_divergence(p: Any, q: Any, axis: Axis = -1, **options: Any) -> DaskArray:
    """The lazy form, for Dask arrays.

    Examples
    --------
    >>> js_divergence([[1, 0]], [0, 1], base=2).compute()
    array([1.])
    """
    return _reduce(fastinfo.js_divergence, {"p": p, "q": q}, axis, **options)


@lazy_form_of(fastinfo.cross_entropy_from_probs)
def cross_entropy_from_probs(p: Any, q: Any, axis: Axis = -1, **options: Any) -> DaskArray:
    """The lazy form, for Dask arrays.

    Examples
    --------
    >>> cross_entropy_from_probs([[1, 0]], [1, 3], base=2).compute()
    array([2.])
    """
    return _reduce(fastinfo.cross_entropy_from_probs, {"p": p, "q": q}, axis, **options)


@lazy_form_of(fastinfo.entropy_from_logits)
def entropy_from_logits(x: Any, axis: Axis = -1, **options: Any) -> DaskArray:
    """The lazy form, for Dask arrays.

    Examples
    --------
    >>> entropy_from_logits([[3.0, 3.0]], base=2).compute()
    array([1.])
    """
    return _reduce(fastinfo.entropy_from_logits, {"x": x}, axis, **options)


@lazy_form_of(fastinfo.kl_from_logits)
def kl_from_logits(p_logits: Any, q_logits: Any, axis: Axis = -1, **options: Any) -> DaskArray:
    """The lazy form, for Dask arrays.

    Examples
    --------
    >>> kl_from_logits([[0.0, -800.0]], [3.0, 3.0], base=2).compute()
    array([1.])
    """
    inputs = {"p_logits": p_logits, "q_logits": q_logits}
    return _reduce(fastinfo.kl_from_logits, inputs, axis, **options)


@lazy_form_of(fastinfo.js_from_logits)
def js_from_logits(p_logits: Any, q_logits: Any, axis: Axis = -1, **options: Any) -> DaskArray:
    """The lazy form, for Dask arrays.

    Examples
    --------
    >>> js_from_logits([[0.0, -800.0]], [-800.0, 0.0], base=2).compute()
    array([1.])
    """
    inputs = {"p_logits": p_logits, "q_logits": q_logits}
    return _reduce(fastinfo.js_from_logits, inputs, axis, **options)


@lazy_form_of(fastinfo.mutual_information)
def mutual_information(joint: Any, **options: Any) -> DaskArray:
    """The lazy form, for Dask arrays.

    Examples
    --------
    >>> mutual_information([[[5, 0], [0, 5]]], base=2).compute()
    array([1.])
    """
    return _map_rows(partial(fastinfo.mutual_information, **options), {"joint": joint}, (-2, -1))


@lazy_form_of(fastinfo.ensemble_uncertainty)
def ensemble_uncertainty(
    logits: Any, *, member_axis: int = 0, axis: int = -1, **options: Any
) -> Any:
    """The lazy form, whose named tuple holds Dask arrays.

    Compute the fields together, as in ``dask.compute(*result)``, to read the logits once.

    Examples
    --------
    >>> ensemble_uncertainty([[[0.0, 0.0]], [[1.0, 1.0]]], base=2).total.compute()
    array([1.])
    """
    function = partial(fastinfo.ensemble_uncertainty, member_axis=member_axis, axis=axis, **options)
    return _map_rows(function, {"logits": logits}, (member_axis, axis))


def _elementwise(function: Callable[..., Any], name: str, values: Any) -> DaskArray:
    blocks = Blocks.over(name, values)
    return blocks.map(function, blocks.all_axes)


def _normalise(
    function: Callable[..., Any], x: Any, axis: Axis, temperature: float, where: Any
) -> DaskArray:
    blocks = Blocks.over("x", x, axis)
    blocks.add("where", where, blocks.all_axes, broadcast=True)
    return blocks.map(partial(function, axis=axis, temperature=temperature), blocks.all_axes)


def _reduce(
    function: Callable[..., Any], inputs: dict[str, Any], axis: Axis, **options: Any
) -> DaskArray:
    return _map_rows(partial(function, axis=axis, **options), inputs, axis)


def _map_rows(function: partial[Any], inputs: dict[str, Any], axis: Axis) -> Any:
    """Apply a function that reduces ``axis`` to inputs that broadcast against each other."""
    arrays = {name: read(each, name) for name, each in inputs.items() if not is_constant(each)}
    arrays = arrays or {name: read(each, name) for name, each in inputs.items()}
    blocks = Blocks(broadcast_shape([each.array.shape for each in arrays.values()]), axis)
    for name, values in (inputs | arrays).items():
        blocks.add(name, values, blocks.all_axes, broadcast=True)
    for name, each in arrays.items():
        lengths = dict(zip(blocks.spans[name], each.array.shape, strict=True))
        if lengths and any(lengths.get(a, 1) == 1 < blocks.shape[a] for a in blocks.class_axes):
            raise ValueError(
                f"{name} of shape {each.array.shape} would be stretched along the class axis of "
                f"{blocks.shape}: only the other axes broadcast, and a scalar means uniform"
            )
    if function.keywords.get("keepdims"):
        return blocks.map(function, blocks.all_axes, ones=blocks.class_axes)
    return blocks.map(function, blocks.row_axes)
