"""Fine-tunes a Hugging Face language model on a text file. Only `accelerate` is needed for Sard.

python examples/training/fine_tune.py --model distilgpt2 --text book.txt --output tuned
torchrun --nproc-per-node 2 examples/training/fine_tune.py ...
"""

import argparse
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, Trainer, TrainingArguments

import sard.torch

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--model", default="distilgpt2", help="a name on the Hub, or a folder")
parser.add_argument("--text", type=Path, default=Path(__file__).parents[2] / "README.md")
parser.add_argument("--output", default="tuned", help="the folder for the result")
parser.add_argument("--steps", type=int, default=30)
parser.add_argument("--length", type=int, default=64, help="tokens in a sample")
arguments = parser.parse_args()

tokenizer = AutoTokenizer.from_pretrained(arguments.model)
tokens = torch.tensor(tokenizer(arguments.text.read_text(), verbose=False).input_ids)
passages = tokens.unfold(0, arguments.length, arguments.length)
samples = [{"input_ids": passage, "labels": passage} for passage in passages]

model = AutoModelForCausalLM.from_pretrained(arguments.model)
model = sard.torch.accelerate(model)

settings = TrainingArguments(
    arguments.output,
    max_steps=arguments.steps,
    per_device_train_batch_size=4,
    dataloader_drop_last=True,
    use_cpu=not torch.cuda.is_available(),
    bf16=torch.cuda.is_available(),
    logging_steps=5,
    save_strategy="no",
    report_to=[],
)
trainer = Trainer(model, settings, train_dataset=samples, processing_class=tokenizer)
trainer.train()
trainer.save_model()  # An ordinary checkpoint, which loads without Sard.
if trainer.is_world_process_zero():
    print(sard.torch.explain(model))
