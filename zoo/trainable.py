"""The Hugging Face models on which training is tested and timed, with random weights."""

from typing import Any

import transformers

_ENCODER_DROPOUTS = "hidden_dropout_prob", "attention_probs_dropout_prob"

# Each family's class, and what its configuration calls the shares that dropout takes.
FAMILIES = {
    "bert": ("BertForMaskedLM", _ENCODER_DROPOUTS),
    "gpt2": ("GPT2LMHeadModel", ("resid_pdrop", "embd_pdrop", "attn_pdrop")),
    "llama": ("LlamaForCausalLM", ("attention_dropout",)),
    "vit": ("ViTForImageClassification", _ENCODER_DROPOUTS),
}


def trainable(family: str, dropout: float | None = None, **settings: Any) -> Any:
    """A model in training mode. Whatever is not given is as the family's configuration has it."""
    class_name, dropouts = FAMILIES[family]
    model_class = getattr(transformers, class_name)
    if dropout is not None:
        settings |= dict.fromkeys(dropouts, dropout)
    return model_class(model_class.config_class(**settings)).train()
