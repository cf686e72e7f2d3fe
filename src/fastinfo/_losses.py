"""Losses over a class axis, from logits."""

from numpy import ndarray

from fastinfo._arrays import as_array
from fastinfo._docs import documented
from fastinfo._engine import kernels, row_loss
from fastinfo._types import Array, ArrayLike, Axis, Out, Reduction, Result

__all__ = [
    "cross_entropy",
    "cross_entropy_and_grad",
    "cross_entropy_grad_hess",
    "distillation_loss",
    "distillation_loss_and_grad",
]


@documented()
def cross_entropy(
    logits: ArrayLike,
    target: ArrayLike,
    *,
    axis: Axis = -1,
    weight: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    ignore_index: int = -100,
    label_smoothing: float = 0.0,
    temperature: float = 1.0,
    reduction: Reduction = "mean",
) -> Result:
    """-Σ weight · y · log softmax(logits / T) for each row, where y is the row's target.

    The mean divides by the sum of ``weight[label] * sample_weight`` over the rows that are not
    ignored or, for probabilities, by the sum of `sample_weight`.

    Parameters
    ----------
    logits : array_like
        Scores for each class. A logit of -inf masks its class.
    target : array_like
        Either labels, in the logits' shape without `axis`, or probabilities y, in the logits'
        shape. Probabilities must not be negative, and are not normalised. Integers in the logits'
        shape must be 0 or 1.
    axis : int, tuple of ints or None
        The class axis. Labels and class weights need an int.
    ignore_index : int
        The label of rows to leave out, whatever their logits hold. It applies to labels only.

    Returns
    -------
    np.float64 or ndarray
        The mean or the sum or, with ``reduction="none"``, the loss of each row.

    Examples
    --------
    >>> print(f"{cross_entropy([[0.0, 0.0], [9.0, 1.0]], [0, -100]):.4f}")
    0.6931
    >>> cross_entropy([[0.0, 0.0], [0.0, -np.inf]], [[0.5, 0.5], [1, 0]], reduction="none")
    array([0.69314718, 0.        ])
    """
    return row_loss(
        kernels.cross_entropy, logits, target, axis, reduction, weight=weight,
        sample_weight=sample_weight, ignore_index=ignore_index, label_smoothing=label_smoothing,
        temperature=temperature, checks_target=True,
    )  # fmt: skip


@documented(like=cross_entropy)
def cross_entropy_and_grad(
    logits: ArrayLike,
    target: ArrayLike,
    *,
    axis: Axis = -1,
    weight: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    ignore_index: int = -100,
    label_smoothing: float = 0.0,
    temperature: float = 1.0,
    reduction: Reduction = "mean",
    out: Out = None,
) -> tuple[Result, Array]:
    """`cross_entropy` and its gradient with respect to `logits`, from one pass.

    Before weights and the mean, a row's gradient is (p Σy - y) / T, where p is its softmax.

    Returns
    -------
    loss : np.float64 or ndarray
        What `cross_entropy` gives.
    grad : ndarray
        In the logits' shape. With ``reduction="none"``, each row's is that of its own loss.

    Examples
    --------
    >>> loss, grad = cross_entropy_and_grad([[0.0, 0.0]], [1])
    >>> grad
    array([[ 0.5, -0.5]])
    """
    return row_loss(
        kernels.cross_entropy_and_grad, logits, target, axis, reduction, weight=weight,
        sample_weight=sample_weight, ignore_index=ignore_index, label_smoothing=label_smoothing,
        temperature=temperature, out=out, checks_target=True,
    )  # fmt: skip


@documented(like=cross_entropy)
def cross_entropy_grad_hess(
    logits: ArrayLike,
    target: ArrayLike,
    *,
    axis: Axis = -1,
    sample_weight: ArrayLike | None = None,
    ignore_index: int = -100,
    hess_scale: float = 1.0,
    out: tuple[Out, Out] | None = None,
) -> tuple[Array, Array]:
    """The gradient p Σy - y and diagonal Hessian p (1 - p) Σy of each row's `cross_entropy`.

    Here p is softmax(logits) and y is the target. Gradient boosting needs these two.

    Parameters
    ----------
    out : pair of ndarrays or CPU tensors
        Receive the gradient and the Hessian, and must have their shape and dtype.

    Returns
    -------
    grad, hess : ndarray
        In the logits' shape, multiplied by `sample_weight` and not averaged.

    Examples
    --------
    >>> cross_entropy_grad_hess([0.0, 0.0], 1, hess_scale=2.0)
    (array([ 0.5, -0.5]), array([0.5, 0.5]))
    """
    return row_loss(
        kernels.cross_entropy_grad_hess, logits, target, axis, "none", sample_weight=sample_weight,
        ignore_index=ignore_index, hess_scale=hess_scale, out=out, checks_target=True,
    )  # fmt: skip


def require_same_shape(first: ArrayLike, second: ArrayLike, names: tuple[str, str]) -> None:
    shape = (first if type(first) is ndarray else as_array(first, names[0])).shape
    other = (second if type(second) is ndarray else as_array(second, names[1])).shape
    if shape != other:
        raise ValueError(f"{names[1]} must have the shape {shape} of {names[0]}, not {other}")


@documented(like=cross_entropy)
def distillation_loss(
    student: ArrayLike,
    teacher: ArrayLike,
    *,
    axis: Axis = -1,
    temperature: float = 1.0,
    sample_weight: ArrayLike | None = None,
    reduction: Reduction = "mean",
) -> Result:
    """T² KL(softmax(teacher / T) ‖ softmax(student / T)) for each row.

    Parameters
    ----------
    student : array_like
        The logits of the model that is trained.
    teacher : array_like
        The logits to imitate, in the same shape.
    axis : int, tuple of ints or None
        The class axis.

    Examples
    --------
    >>> print(distillation_loss([[1.0, 2.0]], [[11.0, 12.0]], temperature=2.0))
    0.0
    """
    require_same_shape(student, teacher, names=("student", "teacher"))
    return row_loss(
        kernels.distillation, student, teacher, axis, reduction, names=("student", "teacher"),
        temperature=temperature, sample_weight=sample_weight,
    )  # fmt: skip


@documented(like=distillation_loss)
def distillation_loss_and_grad(
    student: ArrayLike,
    teacher: ArrayLike,
    *,
    axis: Axis = -1,
    temperature: float = 1.0,
    sample_weight: ArrayLike | None = None,
    reduction: Reduction = "mean",
    out: Out = None,
) -> tuple[Result, Array]:
    """`distillation_loss` and its gradient with respect to `student`, from one pass.

    A row's unweighted gradient is T (softmax(student / T) - softmax(teacher / T)).

    Returns
    -------
    loss : np.float64 or ndarray
        What `distillation_loss` gives.
    grad : ndarray
        In the logits' shape. With ``reduction="none"``, each row's is that of its own loss.

    Examples
    --------
    >>> loss, grad = distillation_loss_and_grad([0.0, 0.0], [0.0, -np.inf])
    >>> grad
    array([-0.5,  0.5])
    """
    require_same_shape(student, teacher, names=("student", "teacher"))
    return row_loss(
        kernels.distillation_and_grad, student, teacher, axis, reduction,
        names=("student", "teacher"), temperature=temperature, sample_weight=sample_weight, out=out,
    )  # fmt: skip
