"""Text encoders."""

import shutil
from pathlib import Path

import transformers
from huggingface_hub import hf_hub_download

from zoo.cache import DEFAULT_CASE, Cases
from zoo.recipes.exporting import export
from zoo.recipes.samples import PASSAGE, SENTENCES

TOKENS = {0: "batch", 1: "length"}


def sentence_cases(repository: str, default_length: int) -> Cases:
    """A passage cut to the default length, one short sentence, and a batch that needs padding."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(repository)
    encodings = {
        DEFAULT_CASE: tokenizer(
            [PASSAGE], truncation=True, max_length=default_length, return_tensors="np"
        ),
        "short": tokenizer(SENTENCES[1:2], return_tensors="np"),
        "batch3-padded": tokenizer(SENTENCES[:3], padding=True, return_tensors="np"),
    }
    return {case: dict(encoding) for case, encoding in encodings.items()}


def minilm(target: Path, file: str) -> Cases:
    repository = "Xenova/all-MiniLM-L6-v2"
    shutil.copyfile(hf_hub_download(repository, f"onnx/{file}"), target)
    return sentence_cases(repository, 32)


def bert(target: Path, exporter: str, attention: str) -> Cases:
    repository = "google-bert/bert-base-uncased"
    cases = sentence_cases(repository, 128)
    export(
        target,
        exporter,
        transformers.BertModel.from_pretrained(repository, attn_implementation=attention),
        cases["batch3-padded"],
        inputs=dict.fromkeys(("input_ids", "attention_mask", "token_type_ids"), TOKENS),
        outputs={"last_hidden_state": TOKENS, "pooler_output": {0: "batch"}},
        call=lambda model, *inputs: model(*inputs).to_tuple(),
    )
    return cases
