"""Training as users start it: under torchrun, under Hugging Face's Trainer, and the example."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import tokenizers
import torch
import transformers
from support.front import REPOSITORY, python
from support.training import (
    TRANSFORMERS,
    WORDS,
    assert_heavy_work_in_sard,
    batch_for,
    transformer,
    twins,
)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def test_two_nodes_reach_the_weights_of_one_process():
    command = [sys.executable, "-m", "torch.distributed.run", "--nnodes=2", "--nproc-per-node=1"]
    command += ["--master-addr=127.0.0.1", f"--master-port={free_port()}", "--local-addr=127.0.0.1"]
    script = Path(__file__).with_name("train_in_parallel.py")
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": "", "GLOO_SOCKET_IFNAME": "lo"}
    nodes = [
        subprocess.Popen([*command, f"--node-rank={rank}", script], env=environment)
        for rank in range(2)
    ]
    try:
        assert [node.wait(timeout=900) for node in nodes] == [0, 0]
    finally:
        for node in nodes:
            node.terminate()


def train(model, name, folder):
    batch = batch_for(name, size=64)
    samples = [{key: tensor[row] for key, tensor in batch.items()} for row in range(64)]
    settings = transformers.TrainingArguments(
        folder,
        max_steps=100,
        learning_rate=1e-3,
        per_device_train_batch_size=4,
        per_device_eval_batch_size=4,
        gradient_accumulation_steps=2,
        use_cpu=not torch.cuda.is_available(),
        logging_steps=1,
        save_strategy="no",
        report_to=[],
        disable_tqdm=True,
    )
    trainer = transformers.Trainer(model, settings, train_dataset=samples, eval_dataset=samples)
    trainer.train()
    trainer.save_model()
    curve = [entry["loss"] for entry in trainer.state.log_history if "loss" in entry]
    return [*curve, trainer.evaluate()["eval_loss"]]


@pytest.mark.parametrize("name", TRANSFORMERS)
def test_the_trainers_loss_curves_agree(name, tmp_path):
    eager, fast = twins(transformer(name))
    curve = train(eager, name, tmp_path / "eager")
    assert len(curve) == 101
    assert train(fast, name, tmp_path / "fast") == pytest.approx(curve, rel=0.01)
    assert_heavy_work_in_sard(fast)
    for key, tensor in type(eager).from_pretrained(tmp_path / "fast").state_dict().items():
        assert torch.equal(tensor, fast.state_dict()[key].cpu())


def test_the_example_fine_tunes_a_model(tmp_path):
    words = tokenizers.models.WordLevel({str(number): number for number in range(WORDS)}, "0")
    tokenizer = tokenizers.Tokenizer(words)
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    wrapped = transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, pad_token="0")
    wrapped.save_pretrained(tmp_path)
    before = transformer("gpt2", dropout=0.1)
    before.save_pretrained(tmp_path)
    (tmp_path / "text").write_text("1 2 3 4 " * 200)

    arguments = "--model", tmp_path, "--text", tmp_path / "text", "--output", tmp_path / "tuned"
    python(REPOSITORY / "examples/training/fine_tune.py", *arguments)
    after = type(before).from_pretrained(tmp_path / "tuned")
    text = torch.tensor([[1, 2, 3, 4] * 4])
    assert after(text, labels=text).loss < before.eval()(text, labels=text).loss
