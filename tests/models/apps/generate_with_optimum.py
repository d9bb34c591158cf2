"""Continues two prompts with GPT-2, with and without IOBinding."""

import sys

import numpy as np
from optimum.onnxruntime import ORTModelForCausalLM
from transformers import AutoTokenizer

tokenizer = AutoTokenizer.from_pretrained(sys.argv[2], padding_side="left")
tokenizer.pad_token = tokenizer.eos_token
prompts = tokenizer(["The harbour was quiet, and", "Owls can"], padding=True, return_tensors="pt")

tokens = []
for use_io_binding in (False, True):
    model = ORTModelForCausalLM.from_pretrained(sys.argv[2], use_io_binding=use_io_binding)
    tokens.append(model.generate(**prompts, max_new_tokens=12, do_sample=False).numpy())
np.savez(sys.argv[1], runtime=type(model.session).__module__, tokens=tokens)
