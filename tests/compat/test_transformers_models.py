"""fuse_head, causal_lm_loss and Sampler, against transformers itself on small random models."""

import copy
import io

import peft
import pytest
import torch
import transformers
from scipy.stats import chisquare
from torch.testing import assert_close
from transformers import AutoConfig, AutoModelForCausalLM, Trainer, TrainingArguments

from fastinfo.compat.torch import _linear, _linear_layers
from fastinfo.compat.transformers import Sampler, _deferred, causal_lm_loss, fuse_head

VOCABULARY = 61
SIZES = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
LLAMA_LIKE = {"intermediate_size": 24, "num_key_value_heads": 2, "head_dim": 8}
ARCHITECTURES = {
    "gpt2": {},
    "llama": LLAMA_LIKE,
    "qwen3": LLAMA_LIKE | {"tie_word_embeddings": True},
    "phi": LLAMA_LIKE,  # has a bias
    "opt": {"ffn_dim": 24, "word_embed_proj_dim": 8},
    "granite": LLAMA_LIKE | {"logits_scaling": 0.25},
    "cohere": LLAMA_LIKE | {"logit_scale": 3.0},
    "mixtral": LLAMA_LIKE | {"output_router_logits": True, "router_aux_loss_coef": 0.5},
    "gemma2": LLAMA_LIKE | {"final_logit_softcapping": 0.5},
}
TOKENS = torch.randint(3, VOCABULARY, (4, 10), generator=torch.Generator().manual_seed(0))
LABELS = TOKENS.masked_fill(torch.arange(10) < torch.tensor([[0], [3], [8], [5]]), -100)


def small_model(name="llama"):
    torch.manual_seed(0)
    tokens = {"vocab_size": VOCABULARY, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
    config = AutoConfig.for_model(name, **tokens, **SIZES, **ARCHITECTURES[name])
    model = AutoModelForCausalLM.from_config(config)
    for parameter in model.get_output_embeddings().parameters():
        torch.nn.init.normal_(parameter, std=0.3)
    return model


def step(model, **options):
    torch.manual_seed(0)
    model.zero_grad()
    output = model(TOKENS, labels=LABELS, **options)
    output[0].backward()
    return output, {name: parameter.grad for name, parameter in model.named_parameters()}


def check(stock, fused=None, *, forms_logits=False, tolerance=1e-5, **options):
    fused = fused or fuse_head(copy.deepcopy(stock))
    (found, gradients), (expected, wanted) = step(fused, **options), step(stock, **options)
    assert_close([found[0], gradients], [expected[0], wanted], rtol=tolerance, atol=tolerance)
    logits = [each[1] if type(each) is tuple else each.logits for each in (found, expected)]
    assert_close(logits[0], logits[1] if forms_logits else None)


@pytest.fixture(autouse=True)
def _small_heads_take_blocks(monkeypatch):
    monkeypatch.setattr(_linear, "_MANY_LOGITS", 0)


@pytest.fixture
def no_logits(monkeypatch):
    monkeypatch.setattr(_deferred._Product, "compute", lambda _: pytest.fail("logits were formed"))


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_loss_and_gradients_are_the_models_own(name):
    check(small_model(name), forms_logits=name == "gemma2")


@pytest.mark.parametrize(
    "options",
    [
        {"num_items_in_batch": 50},
        {"num_items_in_batch": torch.tensor(50)},
        {"shift_labels": LABELS},
        {"shift_labels": LABELS[:, -4:].contiguous(), "logits_to_keep": 4},
        {"shift_labels": TOKENS, "ignore_index": int(TOKENS[0, 1])},
        {"return_dict": False},
    ],
    ids="+".join,
)
def test_options(options, no_logits):
    model = small_model()
    check(model, **options)
    plain = copy.deepcopy(model)
    plain.loss_function = causal_lm_loss
    check(model, plain, forms_logits=True, **options)


@pytest.mark.parametrize("has_instructions", [False, True])
def test_bfloat16(has_instructions, no_logits, monkeypatch):
    monkeypatch.setattr(_linear_layers, "multiplies_bfloat16", lambda: has_instructions)
    check(small_model("granite").bfloat16(), tolerance=0.1)
    with torch.autocast("cpu", torch.bfloat16):
        check(small_model("phi"), tolerance=0.03)


@pytest.mark.parametrize("reentrant", [False, True])
def test_gradient_checkpointing(reentrant, no_logits):
    model = small_model()
    model.activation_checkpointing_enable({"use_reentrant": reentrant})
    check(model)


@pytest.mark.parametrize("fused_first", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        {"target_modules": ["q_proj"]},
        {"target_modules": ["q_proj"], "modules_to_save": ["lm_head"]},
        {"target_modules": ["q_proj", "lm_head"]},
    ],
)
def test_lora(options, fused_first):
    def adapted(model):
        torch.manual_seed(1)
        config = peft.LoraConfig(task_type="CAUSAL_LM", init_lora_weights=False, **options)
        return peft.get_peft_model(model, config)

    fused = adapted(fuse_head(small_model())) if fused_first else fuse_head(adapted(small_model()))
    check(adapted(small_model()), fused, forms_logits="lm_head" in options["target_modules"])


@pytest.mark.parametrize(
    "edit",
    [
        lambda logits: logits.mul_(2),
        lambda logits: logits * -2,
        lambda logits: (logits * 2).softmax(-1) + logits,
        lambda logits: torch.cat([logits[..., 1:], logits[..., :1]], dim=-1),
        lambda logits: logits.__setitem__((..., 0), -torch.inf),
    ],
)
def test_any_other_use_of_the_logits_is_followed(edit):
    model = small_model()
    model.lm_head.register_forward_hook(lambda head, args, logits: edit(logits))
    check(model, forms_logits=True)


def test_a_custom_autograd_function_on_the_logits_is_refused():
    class Halve(torch.autograd.Function):
        forward = backward = staticmethod(lambda ctx, values: values.clone() / 2)

    model = fuse_head(small_model())
    model.lm_head.register_forward_hook(lambda head, args, logits: Halve.apply(logits))
    with pytest.raises(RuntimeError, match="custom autograd function"):
        step(model)


def test_other_calls_are_unchanged_even_after_an_error():
    stock, fused = small_model(), fuse_head(fuse_head(small_model()))
    with pytest.raises(IndexError):
        fused(TOKENS, labels=TOKENS + VOCABULARY)
    assert type(fused.lm_head(torch.ones(1, 16))) is type(fused(TOKENS).logits) is torch.Tensor
    assert torch.equal(fused(TOKENS).logits, stock(TOKENS).logits)
    assert torch.equal(*(model.generate(TOKENS, max_new_tokens=3) for model in (fused, stock)))


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_in_evaluation_the_logits_are_computed_on_first_use(mode):
    stock, fused = small_model("granite"), fuse_head(small_model("granite"))
    with mode():
        expected = stock(TOKENS, labels=LABELS)
        found, late = (fused(TOKENS, labels=LABELS) for _ in range(2))
    assert found.logits.shape == expected.logits.shape
    assert found.logits.result is None
    assert_close([found.loss, found.logits.numpy()], [expected.loss, expected.logits.numpy()])
    step(fused)
    torch.optim.AdamW(fused.parameters(), fused=True).step()
    with pytest.raises(RuntimeError, match="weights have changed"):
        late.logits.argmax(-1)


def test_copying_saving_and_resizing(tmp_path, no_logits):
    stock, fused = small_model("gpt2"), fuse_head(small_model("gpt2"))
    step(fused)
    twin = copy.deepcopy(fused)
    torch.save(fused, pickled := io.BytesIO())
    fused.save_pretrained(tmp_path)
    torch.nn.init.zeros_(fused.lm_head.weight)
    check(stock, twin)
    check(stock, torch.load(io.BytesIO(pickled.getvalue()), weights_only=False))
    assert_close(AutoModelForCausalLM.from_pretrained(tmp_path).state_dict(), stock.state_dict())
    for model in (stock, twin):
        torch.manual_seed(0)
        model.resize_token_embeddings(VOCABULARY + 3, mean_resizing=False)
    check(stock, twin)


def test_a_compiled_model_gives_the_same_loss():
    compiled = torch.compile(fuse_head(small_model()), backend="eager")
    assert_close(compiled(TOKENS, labels=LABELS).loss, small_model()(TOKENS, labels=LABELS).loss)


def test_trainer_accumulates_evaluates_and_predicts_alike(tmp_path):
    data = [{"input_ids": x, "labels": y} for x, y in zip(TOKENS, LABELS, strict=True)]
    settings = TrainingArguments(
        tmp_path,
        per_device_train_batch_size=1,
        gradient_accumulation_steps=2,
        num_train_epochs=1,
        optim="sgd",
        learning_rate=0.5,
        max_grad_norm=0,
        save_strategy="no",
        use_cpu=True,
        disable_tqdm=True,
    )

    def outcome(model):
        trainer = Trainer(model, settings, train_dataset=data, eval_dataset=data)
        losses = torch.tensor([trainer.train().training_loss, trainer.evaluate()["eval_loss"]])
        return losses, model.state_dict(), trainer.predict(data).predictions

    assert_close(outcome(fuse_head(small_model())), outcome(small_model()))


def test_other_models_are_refused_with_the_reason():
    bert = transformers.BertConfig(vocab_size=VOCABULARY, intermediate_size=8, **SIZES)
    t5 = transformers.T5Config(vocab_size=VOCABULARY, d_model=8, d_ff=8, num_layers=1)
    custom = small_model()
    custom.loss_function = lambda logits, **options: logits.mean()
    for model, error, reason in [
        (torch.nn.Linear(1, 1), TypeError, "takes a transformers model"),
        (small_model().model, ValueError, "no language-model head"),
        (transformers.BertForMaskedLM(bert), ValueError, "ForMaskedLMLoss"),
        (transformers.T5ForConditionalGeneration(t5), ValueError, "encoder-decoder"),
        (custom, ValueError, "its loss is <lambda>"),
    ]:
        with pytest.raises(error, match=reason):
            fuse_head(model)


def test_the_sampler_draws_from_what_transformers_filters_leave():
    scores = 2 * torch.randn(1, 40, generator=torch.Generator().manual_seed(0))
    filters = transformers.LogitsProcessorList(
        [
            transformers.TemperatureLogitsWarper(1.5),
            transformers.TopKLogitsWarper(20),
            transformers.TopPLogitsWarper(0.9),
            transformers.MinPLogitsWarper(0.1),
        ]
    )
    expected = filters(None, scores)[0].double().softmax(-1)
    masked = Sampler(1.5, 20, 0.9, 0.1, rng=0)(None, scores.expand(20_000, -1))
    assert (masked.isfinite().sum(-1) == 1).all()
    counts = masked.argmax(-1).bincount(minlength=40)
    assert not counts[expected == 0].any()
    assert chisquare(counts[expected > 0], 20_000 * expected[expected > 0]).pvalue > 1e-3


def test_generate_follows_the_samplers_seed_or_else_pytorchs():
    model = small_model()

    def generated(seed, **options):
        torch.manual_seed(seed)
        sampler = Sampler(**options)
        return model.generate(TOKENS, max_new_tokens=4, logits_processor=[sampler]).tolist()

    assert generated(0, rng=1) == generated(1, rng=1) != generated(0, rng=2)
    assert generated(0) == generated(0) != generated(1)
    assert generated(0, top_k=1) == model.generate(TOKENS, max_new_tokens=4).tolist()
    with pytest.raises(ValueError, match="top_p"):
        Sampler(top_p=2.0)
