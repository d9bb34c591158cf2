"""Has a Piper voice speak between two silences, and finds the speech."""

import sys
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from scipy.signal import resample_poly
from silero_vad import get_speech_timestamps, load_silero_vad

voice = Path(sys.argv[2])
feeds = {file.stem: np.load(file) for file in voice.glob("*.npy")}
(spoken,) = onnxruntime.InferenceSession(voice / "model.onnx").run(None, feeds)
sound = torch.from_numpy(np.pad(resample_poly(spoken.ravel(), 16_000, 22_050), 16_000)).float()

detector = load_silero_vad(onnx=True)
np.savez(
    sys.argv[1],
    runtime=type(detector.session).__module__,
    spans=[(span["start"], span["end"]) for span in get_speech_timestamps(sound, detector)],
    probabilities=detector.audio_forward(sound, 16_000).numpy(),
)
