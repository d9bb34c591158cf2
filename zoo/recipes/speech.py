"""Speech synthesis and voice detection, as published."""

import json
import shutil
import subprocess
import tarfile
import tempfile
from importlib import metadata
from pathlib import Path

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from scipy.signal import resample_poly

from zoo.cache import DEFAULT_CASE, REPOSITORY, Cases, Feeds, fetch

# "The harbour was quiet at dawn." and "Is it going to rain tomorrow?"
_PHONEMES = {
    DEFAULT_CASE: "ðə hˈɑːɹbɚ wʌz kwˈaɪət æt dˈɔːn.",  # noqa: RUF001
    "question": "ɪz ɪt ɡˌoʊɪŋ tə ɹˈeɪn təmˈɑːɹoʊ?",  # noqa: RUF001
}
_PIPER_RATE = 22_050
SPEECH_RATE = 16_000


def piper(target: Path) -> Cases:
    repository, file = "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    shutil.copyfile(hf_hub_download(repository, file), target)
    settings = Path(hf_hub_download(repository, f"{file}.json")).read_text(encoding="utf-8")
    numbers = json.loads(settings)["phoneme_id_map"]

    def feeds(phonemes: str) -> Feeds:
        tokens = [numbers[symbol][0] for symbol in "_".join(f"^{phonemes}$")]
        return {
            "input": np.array([tokens]),
            "input_lengths": np.array([len(tokens)]),
            "scales": np.array([0, 1, 0], np.float32),  # No noise, so that runs repeat.
        }

    return {case: feeds(phonemes) for case, phonemes in _PHONEMES.items()}


def _kokoro_voice() -> NDArray[np.float32]:
    """A style for each length of sentence, from the publisher's JavaScript package."""
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([REPOSITORY / "scripts/install-system", "npm"], check=True)
        subprocess.run(["npm", "pack", "--silent", "kokoro-js@1.2.1"], cwd=folder, check=True)
        with tarfile.open(next(Path(folder).glob("*.tgz"))) as package:
            voice = package.extractfile("package/voices/af_heart.bin")
            assert voice
            return np.frombuffer(voice.read(), np.float32).reshape(-1, 1, 256)


def kokoro(target: Path) -> Cases:
    repository = "onnx-community/Kokoro-82M-v1.0-ONNX"
    shutil.copyfile(hf_hub_download(repository, "onnx/model.onnx"), target)
    tokenizer = Path(hf_hub_download(repository, "tokenizer.json")).read_text(encoding="utf-8")
    numbers, styles = json.loads(tokenizer)["model"]["vocab"], _kokoro_voice()

    def feeds(phonemes: str) -> Feeds:
        return {
            "input_ids": np.array([[numbers[symbol] for symbol in f"${phonemes}$"]]),
            "style": styles[len(phonemes)],
            "speed": np.ones(1, np.float32),
        }

    return {case: feeds(phonemes) for case, phonemes in _PHONEMES.items()}


def silero_vad(target: Path) -> Cases:
    published = metadata.distribution("silero-vad").locate_file("silero_vad/data/silero_vad.onnx")
    shutil.copyfile(str(published), target)
    sound = spoken_sentence()[4000:]

    def feeds(chunks: NDArray[np.float32], rate: int) -> Feeds:
        state = np.zeros((2, len(chunks), 128), np.float32)
        return {"input": chunks, "state": state, "sr": np.array(rate)}

    # A chunk is 32 ms of sound after 4 ms of context; each rate has its own branch of an If.
    return {
        DEFAULT_CASE: feeds(sound[None, :576], SPEECH_RATE),
        "batch5": feeds(sound[: 5 * 576].reshape(5, -1), SPEECH_RATE),
        "8khz": feeds(sound[None, :576:2], SPEECH_RATE // 2),
    }


def spoken_sentence(case: str = DEFAULT_CASE) -> NDArray[np.float32]:
    """One of Piper's sentences, at SPEECH_RATE."""
    voice = fetch("piper")
    (sound,) = onnxruntime.InferenceSession(voice.path).run(None, voice.feeds(case))
    return np.asarray(resample_poly(sound.ravel(), SPEECH_RATE, _PIPER_RATE), np.float32)
