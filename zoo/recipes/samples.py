"""Sentences and photographs to feed the models."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from sklearn.datasets import load_sample_images

SENTENCES = [
    "The harbour was quiet at dawn, and the first ferry left with only three passengers.",
    "Is it going to rain tomorrow?",
    "She measured the beam twice, cut it once, and found that it was still too short for the roof.",
    "Bread rises because yeast turns sugar into gas, which the gluten in the dough holds in place.",
    "In the spring the river floods the lower meadows, so the farmers move their sheep uphill.",
    "A compiler reads a program, checks it, and writes an equivalent one that a machine can run.",
    "The museum closes at five, but the garden behind it stays open until the sun goes down.",
    "Nobody had told the new conductor that the second violins always tuned a little sharp.",
    "After the storm we counted eleven fallen trees between the village and the railway bridge.",
    "Glaciers move a few centimetres a day, yet over centuries they carve valleys out of granite.",
    "He wrote the address on the back of a receipt and lost the receipt within the hour.",
    "The committee met on Tuesday, argued about the budget, and agreed to meet again in March.",
    "Owls can turn their heads so far because they have twice as many neck bones as we do.",
    "If the light on the charger blinks red, unplug it and let the battery cool for ten minutes.",
    "Most of the letters in the attic were bills, but one held a map of the old copper mine.",
    "By midnight the market had emptied, and the smell of oranges hung over the wet stones.",
]
PASSAGE = " ".join(SENTENCES)

_IMAGENET_MEAN = np.array([0.485, 0.456, 0.406], np.float32)
_IMAGENET_DEVIATION = np.array([0.229, 0.224, 0.225], np.float32)


def photographs(count: int, height: int = 224, width: int = 224) -> NDArray[np.float32]:
    """Ever closer crops of scikit-learn's two photographs, channels first, normalised."""
    originals = [Image.fromarray(pixels) for pixels in load_sample_images().images]
    crops = []
    for i in range(count):
        original = originals[i % len(originals)]
        margin = 12 * (i // len(originals))
        box = (3 * margin, margin, original.width - margin, original.height - margin)
        crops.append(np.asarray(original.resize((width, height), box=box), np.float32) / 255)
    normalised = (np.stack(crops) - _IMAGENET_MEAN) / _IMAGENET_DEVIATION
    return np.ascontiguousarray(normalised.transpose(0, 3, 1, 2), np.float32)
