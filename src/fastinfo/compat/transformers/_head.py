"""A causal language model's loss, and the hooks that fuse its head into that loss."""

import contextvars
from typing import Any

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel
from transformers.loss.loss_utils import ForCausalLMLoss
from transformers.utils import ModelOutput

from fastinfo.compat.torch import _bridge, cross_entropy
from fastinfo.compat.torch._linear import Settings, head_loss
from fastinfo.compat.transformers._deferred import DeferredLogits, HeadInput

# The head of the model that this thread is calling with labels, if there is one.
_deferring_head = contextvars.ContextVar[nn.Module | None]("deferring_head", default=None)


def causal_lm_loss(
    logits: Tensor,
    labels: Tensor,
    vocab_size: int,
    num_items_in_batch: Tensor | int | None = None,
    ignore_index: int = -100,
    shift_labels: Tensor | None = None,
    **kwargs: Any,
) -> Tensor:
    """The mean of -log softmax(logits[t])[labels[t + 1]]: a value for `model.loss_function`.

    It is transformers' own loss for causal language models, on fastinfo's kernels.

    Parameters
    ----------
    logits : Tensor
        Of shape (..., tokens, vocab_size).
    labels : Tensor
        int64, of shape (..., tokens).
    vocab_size : int
        The number of classes.
    num_items_in_batch : Tensor or int, optional
        Divides the summed loss in place of the number of labels. `Trainer` passes the count over
        all the batches whose gradients it accumulates.
    ignore_index : int, default -100
        The label of tokens to leave out.
    shift_labels : Tensor, optional
        Each position's own target, in place of `labels`.
    **kwargs
        The model's other arguments, which are not used.

    Returns
    -------
    Tensor
        A float32 scalar.

    Examples
    --------
    >>> causal_lm_loss(torch.zeros(1, 3, 2), torch.tensor([[0, 1, 1]]), vocab_size=2)
    tensor(0.6931)
    """
    if shift_labels is None:
        shift_labels = nn.functional.pad(labels, (0, 1), value=ignore_index)[..., 1:]
    target = shift_labels.reshape(-1).to(logits.device)
    reduction = "mean" if num_items_in_batch is None else "sum"
    if isinstance(logits, DeferredLogits) and logits.can_fuse() and logits.size(-1) == vocab_size:
        settings = Settings(reduction=reduction, ignore_index=ignore_index, upcasts=True)
        loss = head_loss(logits.operands(), target, settings).float()
    else:
        rows = logits.float().reshape(-1, vocab_size)
        loss = cross_entropy(rows, target, ignore_index=ignore_index, reduction=reduction)
    if isinstance(num_items_in_batch, Tensor):
        num_items_in_batch = num_items_in_batch.to(loss.device)
    return loss if num_items_in_batch is None else loss / num_items_in_batch


def _is_new(module: nn.Module) -> bool:
    """True once for each module that is to get our hooks. A copy has the hooks and this mark."""
    is_new = "_has_fastinfo_hooks" not in vars(module)
    vars(module)["_has_fastinfo_hooks"] = True
    return is_new


def _mark_input(head: nn.Module, args: tuple[Any, ...]) -> tuple[Any, ...] | None:
    if torch.compiler.is_compiling() or _deferring_head.get() is not head:
        return None
    if len(args) == 1 and not _bridge.must_hand_over(args[0]):
        return (HeadInput.of(args[0]),)
    return None


def _begin_call(model: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    if torch.compiler.is_compiling():
        return
    head = None
    if kwargs.get("labels") is not None and model.loss_function is causal_lm_loss:
        # peft or a resized vocabulary may have replaced the head since the last call.
        head = model.get_output_embeddings()
        if _is_new(head):
            head.register_forward_pre_hook(_mark_input)
    _deferring_head.set(head)


def _end_call(model: nn.Module, args: tuple[Any, ...], output: Any) -> Any:
    """Drop logits that nothing has used, if a backward pass and an update are to follow."""
    if torch.compiler.is_compiling() or _deferring_head.get() is None:
        return None
    _deferring_head.set(None)

    def settled(value: Any) -> Any:
        if not isinstance(value, DeferredLogits):
            return value
        if value.result is not None:
            return value.result
        return None if value.requires_grad else value

    if isinstance(output, ModelOutput):
        return type(output)(**{name: settled(value) for name, value in output.items()})
    return tuple(map(settled, output)) if type(output) is tuple else None


def _language_model(model: nn.Module) -> Any:
    """The transformers model itself, under any wrapper such as peft's, if it can be fused."""
    inner = next((each for each in model.modules() if isinstance(each, PreTrainedModel)), None)
    if inner is None:
        raise TypeError(f"fuse_head takes a transformers model, not a {type(model).__name__}")
    if inner.get_output_embeddings() is None:
        reason = "it has no language-model head"
    elif inner.config.is_encoder_decoder:
        reason = "it is an encoder-decoder model, which computes its loss in its own way"
    elif inner.loss_function not in (ForCausalLMLoss, causal_lm_loss):
        name = getattr(inner.loss_function, "__name__", inner.loss_function)
        reason = f"its loss is {name}, not that of a causal language model"
    else:
        return inner
    raise ValueError(f"cannot fuse the head of {type(inner).__name__}: {reason}")


def fuse_head[Model: nn.Module](model: Model) -> Model:
    """Make each call with `labels=` take the head and the loss together, without the logits.

    The loss and its gradients are the model's own, and other calls are unchanged. While gradients
    are recorded, the output's `logits` is None. Otherwise, as in evaluation, it is a tensor that
    is computed on first use. A model that does more to its logits than scale them still forms
    them, and gains only the faster `causal_lm_loss`.

    Parameters
    ----------
    model : transformers.PreTrainedModel or peft.PeftModel
        A causal language model. It is changed in place; its parameters and saved files are not.

    Returns
    -------
    model
        The same model.

    Raises
    ------
    ValueError
        If the model's loss is not that of a causal language model.

    Examples
    --------
    >>> from transformers import GPT2Config, GPT2LMHeadModel
    >>> model = fuse_head(GPT2LMHeadModel(GPT2Config(n_layer=1, n_head=1, n_embd=8)))
    >>> tokens = torch.tensor([[5, 6, 7]])
    >>> output = model(tokens, labels=tokens)
    >>> output.loss.backward()
    >>> print(output.logits)
    None
    """
    inner = _language_model(model)
    inner.loss_function = causal_lm_loss
    if _is_new(inner):
        inner.register_forward_pre_hook(_begin_call, with_kwargs=True)
        inner.register_forward_hook(_end_call, always_call=True)
    return model
