"""What it means for a runtime to give the right answers on a model of the zoo."""

import hashlib
import pickle
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from zoo.cache import Cases, Feeds, fetch
from zoo.catalogue import MODELS, TOLERANCE

Run = Callable[[Feeds], Sequence[Any]]

# A quantised model may be this many times as far from its fp32 original as ONNX Runtime is.
QUANTISED_ERROR_RATIO = 1.1


class Disagreement(AssertionError):
    pass


def check_answers(name: str, cases: Cases, run: Run) -> None:
    """Raises Disagreement unless `run` answers every case as well as ONNX Runtime does."""
    if original := MODELS[name].approximates:
        _check_quantised(name, original, cases, run)
        return
    for case, feeds in cases.items():
        check = _check_sound if MODELS[name].by_spectrogram else check_outputs
        check(run(feeds), reference_answers(name, feeds), f"case '{case}'", MODELS[name].tolerance)


def check_outputs(
    found: Sequence[Any], expected: Sequence[Any], place: str, tolerance: float = TOLERANCE
) -> None:
    for output, ours, theirs in _pairs(found, expected, place):
        if theirs.dtype.kind != "f":
            if wrong := np.count_nonzero(ours != theirs):
                raise Disagreement(f"{output}: {wrong} of {theirs.size} elements differ")
            continue
        error, largest = np.abs(ours - theirs).max(initial=0), np.abs(theirs).max(initial=0)
        if not error <= tolerance * largest:  # Written so that NaN fails.
            raise Disagreement(f"{output} is off by {error:.3g}; its largest is {largest:.3g}")


def reference_answers(name: str, feeds: Feeds) -> Sequence[Any]:
    """ONNX Runtime's outputs, remembered beside the model."""
    digest = hashlib.sha256(metadata.version("onnxruntime").encode())
    for input_name, array in sorted(feeds.items()):
        digest.update(f"{input_name}{array.shape}".encode() + array.tobytes())
    model = fetch(name)
    file = model.folder / "answers" / f"{digest.hexdigest()[:16]}.pickle"
    if not file.exists():
        file.parent.mkdir(exist_ok=True)
        draft = file.with_suffix(".draft")
        draft.write_bytes(pickle.dumps(_reference_session(model.path).run(None, feeds)))
        draft.rename(file)
    return list(pickle.loads(file.read_bytes()))


@lru_cache(maxsize=2)
def _reference_session(path: Path) -> Any:
    import onnxruntime  # Late, so that a process that times another runtime never loads it.

    return onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])


def _check_sound(
    found: Sequence[Any], expected: Sequence[Any], place: str, tolerance: float
) -> None:
    for output, *waveforms in _pairs(found, expected, place):
        frames = sliding_window_view(np.stack(waveforms), 1024, -1)[..., ::256, :]
        ours, theirs = np.abs(np.fft.rfft(frames * np.hanning(1024)))
        error = np.linalg.norm(ours - theirs) / np.linalg.norm(theirs)
        if not error <= tolerance:
            raise Disagreement(f"{output}: its spectrogram is off by {error:.1%}")


def _check_quantised(name: str, original: str, cases: Cases, run: Run) -> None:
    """Two right runtimes differ by whole quantisation steps, so each is measured against fp32."""
    ours = theirs = 0.0
    for case, feeds in cases.items():
        exact = reference_answers(original, feeds)
        ours += _squared_error(run(feeds), exact, case)
        theirs += _squared_error(reference_answers(name, feeds), exact, case)
    ratio = np.sqrt(ours / theirs)
    if not ratio <= QUANTISED_ERROR_RATIO:
        raise Disagreement(f"the error against {original} is {ratio:.3g} times ONNX Runtime's")


def _squared_error(found: Sequence[Any], exact: Sequence[Any], case: str) -> float:
    pairs = _pairs(found, exact, f"case '{case}'")
    return sum(float(np.square(ours - theirs, dtype=np.float64).sum()) for _, ours, theirs in pairs)


def _pairs(
    found: Sequence[Any], expected: Sequence[Any], place: str
) -> Iterator[tuple[str, NDArray[Any], NDArray[Any]]]:
    """Matches up the outputs as arrays of one type and shape."""
    if len(found) != len(expected):
        raise Disagreement(f"{place} has {len(found)} outputs, expected {len(expected)}")
    for i, outputs in enumerate(zip(found, expected, strict=True)):
        output = f"{place}, output {i}"
        (our_form, ours), (their_form, theirs) = map(_form_and_array, outputs)
        if our_form != their_form:
            raise Disagreement(f"{output} is {our_form}, expected {their_form}")
        yield output, ours, theirs


def _form_and_array(output: Any) -> tuple[str, NDArray[Any]]:
    if isinstance(output, np.ndarray):
        return f"{output.dtype}{list(output.shape)}", output
    # ZipMap gives a dictionary for each row.
    keys = {tuple(sorted(row)) for row in output}
    values = np.array([[row[key] for key in sorted(row)] for row in output])
    return f"{len(output)} maps with keys {sorted(keys)}", values
