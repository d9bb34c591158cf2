"""Resizing, sampling at coordinates, regions of interest and suppression."""

import numpy as np
import pytest
from support.graphs import check_op, f32, i64, noise, refuse_op, run_evaluator, strings
from support.peers import agree, normal, pick, seeds, sizes

COORDINATES = (
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
)


@seeds(50)
def test_resize_agrees_with_the_evaluator(random):
    x = normal(random, *sizes(random, 1, 7, pick(random, 1, 2, 3, 4)))
    axes = random.permutation(x.ndim)[: random.integers(1, x.ndim + 1)].tolist()
    attributes = {
        "axes": axes,
        "mode": pick(random, "linear", "cubic"),
        "coordinate_transformation_mode": pick(random, *COORDINATES),
        "antialias": pick(random, 0, 1),
        "exclude_outside": pick(random, 0, 1),
        "cubic_coeff_a": pick(random, -0.75, -0.5),
    }
    if pick(random, False, True):
        inputs = [x, None, f32(random.choice([1, 1.25, 2, 3.5], len(axes)))]
    else:
        inputs = [x, None, None, i64(sizes(random, 1, 9, len(axes)))]
        attributes["keep_aspect_ratio_policy"] = pick(random, "stretch", "stretch", "not_smaller")
    agree("Resize", inputs, peer=run_evaluator, constant=pick(random, (), (2, 3)), **attributes)


@seeds(30)
def test_nearest_resize_agrees_with_onnxruntime(random):
    x = normal(random, 1, 2, *sizes(random, 4, 10, 2))
    scales = f32([1, 1, *random.choice([0.3, 0.5, 0.6, 0.7, 1.5, 2, 3], 2)])
    attributes = {
        "nearest_mode": pick(random, "round_prefer_floor", "round_prefer_ceil", "floor", "ceil"),
        "coordinate_transformation_mode": pick(random, "half_pixel", "asymmetric"),
    }
    agree("Resize", [x, None, scales], constant=pick(random, (), (2,)), **attributes)


@pytest.mark.parametrize(("mode", "tie"), [("round_prefer_ceil", 0), ("round_prefer_floor", 1)])
def test_nearest_resize_decides_every_tie_exactly(mode, tie):
    for before, after in [(26, 7), (14, 3), (10, 35), (98, 49), (62, 11)]:
        x = np.arange(before, dtype=np.float32)
        source = ((2 * np.arange(after) + 1) * before - tie) // (2 * after)
        check_op("Resize", [x, None, None, i64([after])], x[source], nearest_mode=mode)


@pytest.mark.parametrize(
    "x", [strings(["oak", "elm"]), i64([2**60 + 1, -1]), np.array([True, False])]
)
def test_nearest_resize_moves_any_type_unchanged(x):
    check_op("Resize", [x, None, f32([2])], np.repeat(x, 2))


def test_resize_of_integers_rounds_and_saturates():
    x = np.array([0, 0, 255, 255], np.uint8)
    expected = np.array([0, 0, 0, 58, 197, 255, 255, 255], np.uint8)
    check_op("Resize", [x, None, f32([2])], expected, mode="cubic")


@pytest.mark.parametrize(("name", "opset"), [("Upsample", 9), ("Resize", 10)])
@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_old_resizing_agrees_with_onnxruntime(name, opset, mode):
    scales = f32([1, 1, 1.5, 0.6 if name == "Resize" else 3])
    agree(name, [noise(1, 2, 4, 5), scales], mode=mode, opset=opset)


def test_the_first_upsamples_take_their_scales_from_attributes():
    x = noise(1, 1, 2, 2)
    expected = x.repeat(2, 2).repeat(3, 3)
    check_op("Upsample", [x], expected, height_scale=2.0, width_scale=3.0, opset=1)
    check_op("Upsample", [x], expected, scales=[1.0, 1.0, 2.0, 3.0], opset=7)


@pytest.mark.parametrize(
    ("inputs", "attributes", "message"),
    [
        ([], {}, "neither scales nor sizes"),
        ([None, f32([1, 2]), i64([2, 2])], {}, "both scales and sizes"),
        ([None, f32([2])], {}, r"scales has shape \[1\], expected \[2\]"),
        ([None, f32([1, 0])], {}, "item 1 of scales is 0"),
        ([None, f32([1, np.nan])], {}, "item 1 of scales is nan"),
        ([None, f32([1, 1e30])], {}, "more elements than any memory holds"),
        ([None, None, i64([2, -1])], {}, "item 1 of sizes is -1"),
        ([None, f32([1, 2])], {"axes": [1, -1]}, "names axis 1 twice"),
        ([None, f32([1, 2])], {"mode": "area"}, "expected one of 'nearest'"),
    ],
)
def test_bad_resizes_are_refused(inputs, attributes, message):
    refuse_op("Resize", [noise(2, 3), *inputs], message, **attributes)


def test_scales_that_change_no_size_make_a_copy():
    agree("Resize", [noise(1, 1, 9, 9), None, f32([1, 1, 1.05, 1.1])], mode="linear")
    agree("Resize", [noise(1, 1, 9, 9), None, f32([1, 1, 1.05, 2])], mode="linear")


def test_an_empty_axis_cannot_be_resized_to_hold_something():
    refuse_op("Resize", [noise(0), None, None, i64([2])], "empty axis 0")


@seeds(40)
def test_grid_sample_agrees_with_onnxruntime(random):
    mode = pick(random, "nearest", "linear", "cubic")
    spatial = 2 if mode == "cubic" else pick(random, 2, 3)
    x = normal(random, 2, 3, *sizes(random, 2, 5, spatial))
    grid = normal(random, 2, *sizes(random, 1, 4, spatial), spatial)
    beyond = pick(random, "zeros", "border", "reflection")
    agree("GridSample", [x, grid], mode=mode, padding_mode=beyond, align_corners=pick(random, 0, 1))


@pytest.mark.parametrize(
    ("beyond", "expected"), [("zeros", [0, 0, 0, 0]), ("border", [1, 1, 2, 2])]
)
def test_grid_sample_reads_nothing_outside_for_wild_coordinates(beyond, expected):
    grid = f32([np.nan, -np.inf, np.inf, 1e30]).reshape(1, 4, 1)
    check_op("GridSample", [f32([[[1, 2]]]), grid], f32([[expected]]), padding_mode=beyond)


@pytest.mark.parametrize("size", [(2, 3, 4, 2), (2, 1, 2, 3, 4)])
@pytest.mark.parametrize("aligned", [0, 1])
def test_affine_grid_agrees_with_onnxruntime(size, aligned):
    agree("AffineGrid", [noise(2, len(size) - 2, len(size) - 1), i64(size)], align_corners=aligned)


def random_boxes(random, count, low, high):
    return f32(np.sort(random.uniform(low, high, (count, 2, 2)), axis=1).reshape(count, 4))


@seeds(20)
def test_roi_align_agrees_with_onnxruntime(random):
    inputs = [
        normal(random, 2, 3, 6, 7),
        random_boxes(random, 4, -4, 18),
        i64(sizes(random, 0, 1, 4)),
    ]
    height, width = sizes(random, 1, 3, 2)
    attributes = {
        "mode": pick(random, "avg", "max"),
        "sampling_ratio": pick(random, 0, 2),
        "opset": pick(random, 10, 16),
    }
    agree(
        "RoiAlign",
        inputs,
        output_height=height,
        output_width=width,
        spatial_scale=0.5,
        **attributes,
    )


def test_roi_align_of_a_huge_region_costs_no_more_than_the_image():
    inputs = [np.ones((1, 1, 2, 2), np.float32), f32([[-1e9, -1e9, 1e9, 1e9]]), i64([0])]
    check_op("RoiAlign", inputs, f32([[[[0]]]]))


@seeds(6)
def test_max_roi_pool_agrees_with_onnxruntime(random):
    regions = np.hstack([f32(sizes(random, 0, 1, 4))[:, None], random_boxes(random, 4, 0, 16)])
    shape = sizes(random, 1, 3, 2)
    agree(
        "MaxRoiPool",
        [normal(random, 2, 3, 6, 7), regions],
        pooled_shape=shape,
        spatial_scale=0.5,
        opset=13,
    )


@seeds(12)
def test_non_max_suppression_agrees_with_onnxruntime(random):
    boxes = f32(random.uniform(0, 10, (2, 40, 4)))
    scores = f32(random.integers(0, 20, (2, 3, 40)) / 20)  # With ties.
    limits = [
        i64([pick(random, 0, 5, 2**62)]),
        f32([random.uniform()]),
        pick(random, None, f32([0.5])),
    ]
    agree("NonMaxSuppression", [boxes, scores, *limits], center_point_box=pick(random, 0, 1))


def test_detection_copes_with_no_boxes():
    check_op(
        "NonMaxSuppression", [noise(1, 0, 4), noise(1, 2, 0), i64([3])], np.zeros((0, 3), np.int64)
    )
    check_op("RoiAlign", [noise(1, 2, 3, 3), noise(0, 4), i64([])], noise(0, 2, 1, 1))


@pytest.mark.parametrize(
    ("name", "inputs", "message"),
    [
        ("GridSample", [noise(1, 1, 2, 2), noise(1, 2, 2, 3)], r"expected \[1, \?, \?, 2\]"),
        ("AffineGrid", [noise(1, 2, 3), i64([2, 1, 2, 2])], r"theta .* expected \[2, 2, 3\]"),
        ("RoiAlign", [noise(1, 1, 2, 2), noise(1, 4), i64([1])], "in image 1, but the batch has 1"),
        ("RoiAlign", [noise(1, 1, 2, 2), noise(1, 5), i64([0])], r"rois has shape \[1, 5\]"),
        ("NonMaxSuppression", [noise(1, 2, 4), noise(1, 1, 3)], r"scores has shape \[1, 1, 3\]"),
        (
            "NonMaxSuppression",
            [noise(1, 2, 4), noise(1, 1, 2), i64(1), f32(2)],
            "iou_threshold is 2",
        ),
    ],
)
def test_bad_samplings_are_refused(name, inputs, message):
    refuse_op(name, inputs, message)


def test_roi_align_refuses_a_sampling_ratio_that_would_take_hours():
    inputs = [noise(1, 1, 2, 2), f32([[0, 0, 1, 1]]), i64([0])]
    refuse_op("RoiAlign", inputs, "Sard's limit is 256", sampling_ratio=2**31 - 1)
