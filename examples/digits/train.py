"""Trains the demo's classifier, and writes digits.onnx and samples.txt beside this file.

The pictures are scikit-learn's copy of "Optical Recognition of Handwritten Digits" by
E. Alpaydin and C. Kaynak (UCI Machine Learning Repository, 1998, CC BY 4.0).
Needs the `zoo` dependency group of pyproject.toml.
"""

from pathlib import Path

import numpy as np
import torch
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from torch import nn

FOLDER = Path(__file__).parent
SAMPLE_COUNT = 4


def train(pictures: torch.Tensor, digits: torch.Tensor) -> nn.Module:
    model = nn.Sequential(
        nn.Conv2d(1, 16, 3, padding=1),
        nn.BatchNorm2d(16),
        nn.ReLU(),
        nn.Conv2d(16, 16, 3, padding=1),
        nn.BatchNorm2d(16),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Linear(16 * 4 * 4, 10),
    )
    optimiser = torch.optim.Adam(model.parameters())
    for _ in range(30):
        for batch in torch.randperm(len(digits)).split(64):
            optimiser.zero_grad()
            nn.functional.cross_entropy(model(pictures[batch]), digits[batch]).backward()
            optimiser.step()
    return nn.Sequential(model, nn.Softmax(dim=1)).eval()


def main() -> None:
    torch.manual_seed(0)
    data = load_digits()
    pictures = torch.tensor(data.images[:, None], dtype=torch.float32)
    digits = torch.tensor(data.target)
    seen, held_out = train_test_split(np.arange(len(digits)), test_size=0.2, random_state=0)

    model = train(pictures[seen], digits[seen])
    right = (model(pictures[held_out]).argmax(1) == digits[held_out]).sum()
    print(f"{right} of {len(held_out)} held-out digits are right")

    torch.onnx.export(
        model,
        (pictures[:1],),
        FOLDER / "digits.onnx",
        input_names=["pictures"],
        output_names=["probabilities"],
        dynamic_axes={"pictures": {0: "batch"}, "probabilities": {0: "batch"}},
        opset_version=17,
        dynamo=False,
    )
    # A line for each sample: the digit, then 64 ink levels from 0 to 16.
    samples = np.column_stack([data.target, data.data])[held_out[:SAMPLE_COUNT]]
    np.savetxt(FOLDER / "samples.txt", samples, fmt="%d")


if __name__ == "__main__":
    main()
