"""Distil distilgpt2 into its own first two layers, by the Jensen-Shannon divergence.

Needs PyTorch, transformers and tqdm, and downloads the model (350 MB) on first use.
"""

import copy

import torch
from tqdm import trange
from transformers import AutoModelForCausalLM, AutoTokenizer

from fastinfo.compat.torch import js_from_logits

MODEL = "distilbert/distilgpt2"
TEXTS = [
    "The river rose all night, and by morning the lower town was under water.",
    "To make bread you need flour, water, salt and a good deal of patience.",
    "She opened the letter, read it twice, and put it back in the drawer.",
    "The committee will meet again next week to vote on the budget.",
]


def main(steps=30):
    torch.manual_seed(0)
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    tokenizer.pad_token = tokenizer.eos_token
    batch = tokenizer(TEXTS, padding=True, return_tensors="pt")
    is_text = batch.attention_mask.bool()

    teacher = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32).requires_grad_(False)
    teacher_logits = teacher(**batch).logits
    student = copy.deepcopy(teacher)
    student.transformer.h = student.transformer.h[:2].requires_grad_()
    optimiser = torch.optim.AdamW(student.transformer.h.parameters(), lr=2e-4)

    losses = []
    for _ in (progress := trange(steps, desc="distilling")):
        student_logits = student(**batch, use_cache=False).logits
        # The rows of padding are never read, and get a gradient of 0.
        divergences = js_from_logits(teacher_logits, student_logits, beta=0.5, mask=is_text)
        loss = divergences.sum() / is_text.sum()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        losses.append(loss.item())
        progress.set_postfix(js=f"{losses[-1]:.3f}")
    print(
        f"JS divergence from the teacher: {losses[0]:.3f} nats at first, {losses[-1]:.3f} at last"
    )


if __name__ == "__main__":
    main()
