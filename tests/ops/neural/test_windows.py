"""Convolutions and poolings."""

import numpy as np
import pytest
from support.graphs import check_op, f32, i64, noise, refuse_op, run_evaluator, run_op
from support.peers import agree, forget_sizes, normal, pick, seeds, sizes


def random_window(random, spatial, *, dilates=True):
    """Attributes, and the spatial shape of an input that the window fits."""
    kernel = sizes(random, 1, 3, spatial)
    window = {"kernel_shape": kernel, "strides": sizes(random, 1, 3, spatial)}
    padding = pick(random, "NOTSET", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
    if padding == "NOTSET":
        window["pads"] = [int(random.integers(size)) for size in kernel * 2]
        if dilates:
            window["dilations"] = sizes(random, 1, 2, spatial)
    else:
        # Where the stride exceeds the kernel, ONNX Runtime pads by a negative amount.
        window |= {"auto_pad": padding, "strides": np.minimum(window["strides"], kernel).tolist()}
    return window, sizes(random, 5, 8, spatial)


@seeds(40)
def test_conv_agrees_with_onnxruntime(random):
    window, shape = random_window(random, pick(random, 1, 2, 2, 3))
    batch, group, channels, filters = sizes(random, 1, 3, 4)
    x = normal(random, batch, group * channels, *shape)
    weights = normal(random, group * filters, channels, *window["kernel_shape"])
    bias = pick(random, None, normal(random, group * filters))
    agree("Conv", [x, weights, bias], group=group, constant=pick(random, (), (1, 2)), **window)


@seeds(40)
def test_conv_transpose_agrees_with_onnxruntime(random):
    window, shape = random_window(random, pick(random, 1, 2, 2, 3))
    batch, group, channels, filters = sizes(random, 1, 3, 4)
    x = normal(random, batch, group * channels, *shape)
    weights = normal(random, group * channels, filters, *window["kernel_shape"])
    bias = pick(random, None, normal(random, group * filters))
    if "pads" in window:
        window["output_padding"] = [int(random.integers(stride)) for stride in window["strides"]]
    elif window["auto_pad"] != "VALID" and pick(random, False, True):
        window["output_shape"] = [
            (n - 1) * s + 1 for n, s in zip(shape, window["strides"], strict=True)
        ]
    agree(
        "ConvTranspose",
        [x, weights, bias],
        group=group,
        constant=pick(random, (), (1, 2)),
        **window,
    )


@pytest.mark.parametrize(("padding", "start"), [("SAME_UPPER", 1), ("SAME_LOWER", 2)])
def test_conv_transpose_trims_an_odd_element_from_the_side_that_auto_pad_names(padding, start):
    x, weights = f32([[[1, 10]]]), f32([[[1, 2, 3, 4, 5]]])
    full = f32([[[1, 2, 13, 24, 35, 40, 50]]])
    check_op(
        "ConvTranspose", [x, weights], full[..., start : start + 4], strides=[2], auto_pad=padding
    )


def test_conv_keeps_the_precision_of_doubles():
    x, weights = np.array([[[1, 1e-12, 3]]]), np.array([[[1.0, 1.0]]])
    check_op("Conv", [x, weights], x[..., :2] + x[..., 1:], rtol=1e-15, atol=0)


def test_conv_without_channels_gives_its_bias_and_without_images_nothing():
    bias = f32([2, 3])
    check_op("Conv", [noise(1, 0, 3), noise(2, 0, 2), bias], f32([[[2, 2], [3, 3]]]))
    check_op("Conv", [noise(0, 1, 3), noise(2, 1, 2), bias], noise(0, 2, 2))
    check_op("ConvTranspose", [noise(1, 0, 1), noise(0, 2, 2), bias], f32([[[2, 2], [3, 3]]]))


@pytest.mark.parametrize("shape", [(1, 3, 1, 1), (2, 3, 3, 4)])
def test_fused_conv_adds_a_residual_that_broadcasts_either_way(shape):
    inputs, residual = [noise(1, 2, 4, 5), noise(3, 2, 2, 2), noise(3)], noise(*shape)
    expected = np.tanh(run_op("Conv", inputs)[0] + residual)
    agree("Conv", [*inputs, residual], peer=[expected], domain="ai.sard", activation="Tanh")


@seeds(30)
def test_max_pool_and_its_indices_agree_with_onnxruntime(random):
    window, shape = random_window(random, pick(random, 1, 2, 3))
    x = normal(random, *sizes(random, 1, 3, 2), *shape)
    flags = {"ceil_mode": pick(random, 0, 1), "storage_order": pick(random, 0, 1)}
    agree("MaxPool", [x], pick(random, 1, 2), **flags, **window)


@seeds(40)
def test_average_pool_agrees_with_onnxruntime(random):
    window, shape = random_window(random, pick(random, 1, 2, 3))
    x = normal(random, *sizes(random, 1, 3, 2), *shape)
    flags = {"ceil_mode": pick(random, 0, 1), "count_include_pad": pick(random, 0, 1)}
    agree("AveragePool", [x], **flags, **window)


@seeds(10)
def test_lp_pool_agrees_with_onnxruntime(random):
    window, shape = random_window(random, pick(random, 1, 2))
    agree("LpPool", [normal(random, 2, 2, *shape)], p=pick(random, 1, 2, 3), **window)


def test_first_lp_pool_takes_a_fractional_power():
    check_op("LpPool", [f32([[[4, -9]]])], f32([[[25]]]), p=0.5, kernel_shape=[2], opset=1)


@pytest.mark.parametrize(
    ("padding", "expected"), [("SAME_UPPER", [3, 6, 4]), ("SAME_LOWER", [1, 3, 6])]
)
def test_average_pool_counts_automatic_padding_when_asked(padding, expected):
    window = {"kernel_shape": [2], "auto_pad": padding}
    check_op("AveragePool", [f32([[[2, 4, 8]]])], f32([[expected]]), count_include_pad=1, **window)


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.int8])
def test_padding_takes_no_part_in_a_maximum(dtype):
    x = np.array([[[-7, -128, -3]]], dtype)
    check_op("MaxPool", [x], np.array([[[-7, -7, -3, -3]]], dtype), kernel_shape=[2], pads=[1, 1])


def test_a_huge_window_costs_no_more_than_its_input():
    huge = 2**30
    window = {"kernel_shape": [huge] * 2, "strides": [huge] * 2, "auto_pad": "SAME_UPPER"}
    check_op("MaxPool", [f32([[[[1, 5], [2, 3]]]])], f32([[[[5]]]]), **window)


@pytest.mark.parametrize("name", ["GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool"])
@pytest.mark.parametrize("shape", [(2, 3, 4), (1, 2, 3, 4, 5)])
def test_global_poolings_agree_with_onnxruntime(name, shape):
    agree(name, [noise(*shape)], opset=13)


@seeds(10)
def test_col2im_agrees_with_onnxruntime(random):
    block, strides, image = sizes(random, 1, 3, 2), sizes(random, 1, 2, 2), sizes(random, 5, 7, 2)
    pads, dilations = sizes(random, 0, 1, 4), sizes(random, 1, 2, 2)
    spare = np.add(image, pads[:2]) + pads[2:] - (np.array(block) - 1) * dilations - 1
    x = normal(random, 2, 3 * np.prod(block), np.prod(spare // strides + 1))
    agree("Col2Im", [x, i64(image), i64(block)], strides=strides, pads=pads, dilations=dilations)


@seeds(6)
def test_deform_conv_agrees_with_the_evaluator(random):
    group, offset_group = sizes(random, 1, 2, 2)
    x, weights = normal(random, 2, 4, 4, 5), normal(random, 2, 4 // group, 2, 3)
    offsets = normal(random, 2, offset_group * 12, 2, 5)
    inputs = [x, weights, offsets, normal(random, 2), normal(random, 2, offset_group * 6, 2, 5)]
    window = {"strides": [2, 1], "pads": [0, 1, 0, 1], "group": group, "offset_group": offset_group}
    agree("DeformConv", inputs, peer=run_evaluator, vaguer=[forget_sizes], **window)


@pytest.mark.parametrize(
    ("name", "shapes", "attributes", "message"),
    [
        ("Conv", [(1, 3, 5), (2, 2, 3)], {}, "expected 2 channels"),
        ("Conv", [(1, 2, 5), (2, 2, 3)], {"group": 0}, "group is 0, expected at least 1"),
        ("Conv", [(1, 4, 5), (3, 2, 3)], {"group": 2}, "divides into 2 groups"),
        ("Conv", [(1, 2, 5), (2, 2, 3), (3,)], {}, r"B has shape \[3\], expected \[2\]"),
        ("Conv", [(1, 2, 2), (2, 2, 3)], {}, "the window spans 3"),
        ("Conv", [(1, 2, 5), (2, 2, 0)], {}, "not empty"),
        ("Conv", [(1, 2, 5), (2, 2, 3, 3)], {}, "W has shape .* expected rank 3"),
        ("Conv", [(1, 2, 5), (2, 2, 3)], {"kernel_shape": [2]}, r"kernel_shape is \[2\]"),
        ("Conv", [(1, 2, 5), (2, 2, 3)], {"strides": [0]}, "item 0 of strides is 0"),
        ("Conv", [(1, 2, 5), (2, 2, 3)], {"pads": [1]}, "pads has 1 items, expected 2"),
        ("Conv", [(1, 2, 5), (2, 2, 3)], {"pads": [0, -1]}, "item 1 of pads is -1"),
        ("Conv", [(1, 2, 5), (2, 2, 3)], {"dilations": [2**62]}, "expected at most"),
        ("ConvTranspose", [(1, 2, 5), (3, 2, 3)], {}, "expected 3 channels"),
        ("ConvTranspose", [(1, 2, 1), (2, 2, 1)], {"pads": [1, 1]}, "less than the pads"),
        ("MaxPool", [(1, 2, 5)], {}, "kernel_shape is missing"),
        ("MaxPool", [(1, 2, 5)], {"kernel_shape": [2, 2]}, "kernel_shape has 2 items"),
        ("AveragePool", [(2, 5)], {"kernel_shape": [2]}, "expected rank 3 or more"),
        ("LpPool", [(1, 2, 5)], {"kernel_shape": [2], "p": 0}, "p is 0"),
        ("DeformConv", [(1, 1, 3, 3), (1, 1, 2, 2), (1, 4, 2, 2)], {}, r"expected \[1, 8, 2, 2\]"),
    ],
)
def test_bad_windows_are_refused(name, shapes, attributes, message):
    refuse_op(name, [noise(*shape) for shape in shapes], message, **attributes)


def test_max_unpool_refuses_an_index_beyond_its_output():
    refuse_op(
        "MaxUnpool", [f32([[[1]]]), i64([[[2]]])], "index 2, expected 0 to 1", kernel_shape=[2]
    )


def test_col2im_refuses_the_wrong_number_of_blocks():
    refuse_op("Col2Im", [noise(1, 4, 5), i64([3, 3]), i64([2, 2])], r"expected \[1, 4, 4\]")
