"""Encoder-decoder models as Optimum exports them. A decoder holds its two phases under an If."""

import shutil
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import transformers
from optimum.exporters.onnx import main_export

from zoo.cache import DEFAULT_CASE, Cases, Feeds, fetch
from zoo.decoding import PAST, PRESENT
from zoo.recipes.speech import SPEECH_RATE, spoken_sentence
from zoo.recipes.text import sentence_cases

_DECODER_FILE = "decoder_model_merged.onnx"


def whisper_encoder(target: Path) -> Cases:
    repository = "openai/whisper-tiny"
    _export(target, repository, "automatic-speech-recognition-with-past")
    extractor = transformers.WhisperFeatureExtractor.from_pretrained(repository)
    sounds = [spoken_sentence(), spoken_sentence("question")]
    features = extractor(sounds, sampling_rate=SPEECH_RATE, return_tensors="np").input_features
    return {DEFAULT_CASE: {"input_features": features[:1]}, "batch2": {"input_features": features}}


def t5_encoder(target: Path) -> Cases:
    repository = "google-t5/t5-small"
    _export(target, repository, "text2text-generation-with-past")
    return sentence_cases(repository, 128)


def decoder(target: Path, repository: str, encoder_name: str) -> Cases:
    """For each case of the encoder: the first step, and the step after it, on the cache."""
    encoder = fetch(encoder_name)
    shutil.copyfile(encoder.folder / _DECODER_FILE, target)
    start = transformers.AutoConfig.from_pretrained(repository).decoder_start_token_id
    encode, session = map(onnxruntime.InferenceSession, (encoder.path, target))
    cases: Cases = {}
    for case, encoder_feeds in encoder.cases().items():
        (states,) = encode.run(None, encoder_feeds)
        first = _first_step(session, np.full((len(states), 1), start), states, encoder_feeds)
        cases |= {f"{case}-start": first, case: _second_step(session, first)}
    return cases


def _export(target: Path, repository: str, task: str) -> None:
    """Leaves the decoder beside the encoder, where its own recipe finds it."""
    folder = target.parent.parent / "optimum"
    main_export(repository, folder, task=task, do_validation=False)
    (folder / "encoder_model.onnx").rename(target)
    (folder / _DECODER_FILE).rename(target.with_name(_DECODER_FILE))


def _first_step(
    session: onnxruntime.InferenceSession, tokens: Any, states: Any, encoder_feeds: Feeds
) -> Feeds:
    offered = {
        "input_ids": tokens,
        "encoder_hidden_states": states,
        "encoder_attention_mask": encoder_feeds.get("attention_mask"),
        "cache_position": np.array([0]),
        "use_cache_branch": np.array([False]),
    }
    for argument in session.get_inputs():
        if argument.name.startswith(PAST):
            _, heads, _, head_size = argument.shape
            offered[argument.name] = np.zeros((len(tokens), heads, 0, head_size), np.float32)
    return {argument.name: offered[argument.name] for argument in session.get_inputs()}


def _second_step(session: onnxruntime.InferenceSession, first: Feeds) -> Feeds:
    names = [argument.name.replace(PRESENT, PAST) for argument in session.get_outputs()]
    offered = first | dict(zip(names, session.run(None, first), strict=True))
    offered |= {
        "input_ids": offered["logits"].argmax(-1),
        "cache_position": np.array([1]),
        "use_cache_branch": np.array([True]),
    }
    return {name: offered[name] for name in first}
