"""Recurrent layers and signal processing."""

import numpy as np
import pytest
from support.graphs import PATHS, build_op, check_op, f32, i64, noise, refuse_op, run, run_op
from support.peers import agree, normal, pick, seeds, sizes

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}


def random_layer(random, name):
    """Inputs and attributes, with each optional input there or not."""
    steps, batch, width, hidden = sizes(random, 1, 5, 4)
    direction = pick(random, "forward", "reverse", "bidirectional")
    count, units = 2 if direction == "bidirectional" else 1, GATES[name] * hidden
    optional = [
        normal(random, count, 2 * units),
        np.array(sizes(random, 0, steps, batch), np.int32),
        normal(random, count, batch, hidden),
        normal(random, count, batch, hidden),
        normal(random, count, 3 * hidden),
    ][: 5 if name == "LSTM" else 3]
    weights = [normal(random, count, units, size) / 2 for size in (width, hidden)]
    inputs = [
        normal(random, steps, batch, width),
        *weights,
        *(pick(random, x, None) for x in optional),
    ]
    return inputs, {"hidden_size": hidden, "direction": direction}


@seeds(25)
@pytest.mark.parametrize("name", GATES)
def test_recurrent_layers_agree_with_onnxruntime(name, random):
    inputs, attributes = random_layer(random, name)
    if name != "RNN":
        attributes["input_forget" if name == "LSTM" else "linear_before_reset"] = pick(random, 0, 1)
    if pick(random, False, False, True):
        attributes["clip"] = 0.75
    agree(
        name, inputs, 3 if name == "LSTM" else 2, constant=pick(random, (), (1, 2, 3)), **attributes
    )


def test_activations_take_their_parameters_in_order():
    inputs = [noise(3, 2, 4), noise(2, 12, 4) / 2, noise(2, 12, 3) / 2]
    attributes = {
        "activations": ["HardSigmoid", "Tanh", "LeakyRelu", "Sigmoid", "ScaledTanh", "Affine"],
        "activation_alpha": [0.25, 0.125, 1.5, 0.75],
        "activation_beta": [0.375, 0.5, 0.25],
    }
    agree("LSTM", inputs, 3, hidden_size=3, direction="bidirectional", **attributes)


def test_batch_first_layout_transposes_inputs_states_and_outputs():
    x, weights = noise(4, 3, 2), [noise(2, 20, 2), noise(2, 20, 5), None, None]
    states = [noise(2, 3, 5, seed=i) for i in range(2)]
    history, *last = run_op("LSTM", [x, *weights, *states], 3, direction="bidirectional")
    x, *states = (np.ascontiguousarray(a.swapaxes(0, 1)) for a in (x, *states))
    expected = [history.transpose(2, 0, 1, 3), *(a.swapaxes(0, 1) for a in last)]
    agree("LSTM", [x, *weights, *states], 3, peer=expected, direction="bidirectional", layout=1)


@pytest.mark.parametrize(
    ("extra", "attributes", "message"),
    [
        ([], {"hidden_size": 4}, r"R has shape \[1, 9, 3\], expected \[1, 12, 4\]"),
        ([], {"direction": "bidirectional"}, r"expected \[2, 9, 3\]"),
        ([], {"activations": ["Tanh"]}, "activations has 1 items, expected 2"),
        ([], {"activations": ["Tanh", "Wobble"]}, "names 'Wobble'"),
        ([noise(1, 9)], {}, r"B has shape \[1, 9\], expected \[1, 18\]"),
        ([None, np.array([5], np.int32)], {}, "sequence_lens is 5, expected 0 to 4"),
    ],
)
def test_bad_recurrent_layers_are_refused(extra, attributes, message):
    refuse_op(
        "GRU", [noise(4, 1, 2), noise(1, 9, 2), noise(1, 9, 3), *extra], message, **attributes
    )


def parts(numbers):
    return np.stack([numbers.real, numbers.imag], -1)


@pytest.mark.parametrize("length", [1, 2, 3, 8, 20, 31, 37, 74, 400, 1009])
def test_dft_is_numpys_for_any_length(length):
    x = noise(2, length, 3, 2, dtype=np.float64)
    z = x[..., 0] + 1j * x[..., 1]
    arguments = {"tolerance": 1e-11, "opset": 17}
    agree("DFT", [x], peer=[parts(np.fft.fft(z, axis=1))], **arguments)
    agree("DFT", [x], peer=[parts(np.fft.ifft(z, axis=1))], inverse=1, **arguments)


@pytest.mark.parametrize("length", [4, 7, 12, 13])
def test_one_sided_dft_pads_or_cuts_to_its_length(length):
    x = noise(6, 2, 2, dtype=np.float64)
    inputs = [i64(length), i64(0)]
    agree("DFT", [x[..., :1], *inputs], peer=[parts(np.fft.rfft(x[..., 0], length, 0))], onesided=1)
    real = np.fft.irfft(x[..., 0] + 1j * x[..., 1], length, 0)[..., None]
    agree("DFT", [x, *inputs], peer=[real], onesided=1, inverse=1)


def test_dft_of_a_long_prime_length_is_quick():
    x = np.zeros((1, 100_003, 1))
    x[0, 1] = 1
    check_op("DFT", [x], parts(np.fft.fft(x[..., 0])))


@seeds(12)
def test_stft_transforms_each_windowed_frame(random):
    length, step, components = *sizes(random, 1, 40, 2), pick(random, 1, 2)
    x = normal(random, 2, length + int(random.integers(60)), components)
    window, onesided = (
        pick(random, None, normal(random, length)),
        components == 1 and pick(random, False, True),
    )
    signal = x @ np.array([1, 1j])[:components]
    frames = np.lib.stride_tricks.sliding_window_view(signal, length, 1)[:, ::step]
    spectrum = np.fft.fft(frames if window is None else frames * window)
    expected = f32(parts(spectrum[..., : length // 2 + 1] if onesided else spectrum))
    agree("STFT", [x, i64(step), window, i64(length)], peer=[expected], onesided=int(onesided))


@pytest.mark.parametrize(("length", "is_above"), [(20, True), (16, False)])
def test_the_side_of_a_negative_real_bin_suits_exported_atan2(length, is_above):
    signal = f32(-np.resize([3, 1], length))[None]
    model, feeds = build_op("STFT", [signal, i64(1), None, i64(length)])
    for options in PATHS.values():
        real, imaginary = run(model, feeds, **options)[0][0, 0, [0, -1]].T
        assert real.tolist() == [-2 * length, -length]
        assert (imaginary > 0).tolist() == [is_above] * 2
        assert np.abs(imaginary).max() < 1e-7


@pytest.mark.parametrize("size", [0, 1, 2, 9])
@pytest.mark.parametrize(
    ("name", "function"),
    [("HannWindow", np.hanning), ("HammingWindow", np.hamming), ("BlackmanWindow", np.blackman)],
)
def test_symmetric_windows_are_numpys(name, function, size):
    check_op(name, [i64(size)], f32(function(size)), periodic=0)


@pytest.mark.parametrize(("bands", "length"), [(8, 64), (40, 400)])
def test_mel_weights_agree_with_onnxruntime(bands, length):
    agree("MelWeightMatrix", [i64(bands), i64(length), i64(16000), f32(20), f32(7600)])


@pytest.mark.parametrize(
    ("name", "inputs", "attributes", "message"),
    [
        ("DFT", [noise(1, 4, 3)], {}, "last dimension of 1 for real or 2"),
        ("DFT", [noise(1, 4, 2)], {"onesided": 1}, "only a real signal"),
        ("DFT", [noise(1, 4, 2), i64(0)], {}, "dft_length is 0"),
        ("DFT", [noise(1, 4, 2), None, i64(-1)], {}, "any but the last"),
        ("STFT", [noise(1, 4, 1), i64(0)], {}, "frame_step is 0"),
        ("STFT", [noise(1, 4, 1), i64(1), noise(5)], {}, "at least one frame of 5"),
        ("STFT", [noise(1, 4, 1), i64(1), noise(3), i64(2)], {}, r"window has shape \[3\]"),
        ("HannWindow", [i64(-1)], {}, "size is -1"),
        (
            "MelWeightMatrix",
            [i64(2), i64(8), i64(100), f32(0), f32(900)],
            {},
            "half the sample rate",
        ),
    ],
)
def test_bad_signals_are_refused(name, inputs, attributes, message):
    refuse_op(name, inputs, message, **attributes)
