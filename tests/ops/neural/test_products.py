"""MatMul, Gemm and Einsum."""

import ml_dtypes
import numpy as np
import pytest
from support.graphs import check_op, f32, i64, noise, refuse_op
from support.peers import agree, normal, pick, seeds, sizes


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((5,), (5,)),
        ((5,), (2, 5, 3)),
        ((2, 3, 5), (5,)),
        ((2, 1, 3, 4), (5, 4, 2)),
        ((0, 5), (5,)),
        ((3, 0), (0, 2)),
        ((0,), (0,)),
        ((1, 2, 3), (0, 3, 4)),
    ],
)
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32, np.uint64])
def test_matmul_is_numpys_with_vectors_batches_and_empty_axes(left, right, dtype):
    a, b = (np.asarray(abs(noise(*shape)) * 4 // 1).astype(dtype) for shape in (left, right))
    agree("MatMul", [a, b], peer=[np.asarray(a @ b)])


def test_matmul_of_int64_is_exact_beyond_a_double():
    a, b = i64([[2**40 + 1, -3]]), i64([[2**20 + 1], [7]])
    check_op("MatMul", [a, b], a @ b)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_matmul_of_halves_does_not_sum_in_halves(dtype):
    check_op("MatMul", [np.ones((1, 4096), dtype), np.ones(4096, dtype)], np.array([4096], dtype))


@seeds(10)
def test_fused_matmul_adds_its_bias_and_a_residual_that_broadcasts_either_way(random):
    rows, depth, columns = sizes(random, 1, 6, 3)
    a, b = normal(random, rows, depth), normal(random, columns, depth)
    bias = normal(random, columns)
    residual = normal(random, *pick(random, (), (rows, 1), (3, 1, columns)))
    expected = np.maximum(a @ b.T / 2 + bias + residual, 0)
    fused = {"transpose_b": 1, "alpha": 0.5, "activation": "Relu"}
    agree("MatMul", [a, b, bias, residual], peer=[expected], domain="ai.sard", **fused)


@seeds(16)
def test_gemm_agrees_with_onnxruntime(random):
    rows, depth, columns = sizes(random, 1, 6, 3)
    turn_a, turn_b = sizes(random, 0, 1, 2)
    a, b = normal(random, rows, depth), normal(random, depth, columns)
    c = normal(random, *pick(random, (), (columns,), (rows, 1), (rows, columns)))
    inputs = [a.T.copy() if turn_a else a, b.T.copy() if turn_b else b, pick(random, c, c, None)]
    scales = {"alpha": pick(random, 1.0, -0.5), "beta": pick(random, 1.0, 0.0, 2.5)}
    agree("Gemm", inputs, transA=turn_a, transB=turn_b, opset=pick(random, 11, 13), **scales)


@pytest.mark.parametrize("shape", [(4,), (4, 3), (2, 5, 4, 3)])
def test_newest_gemm_transposes_the_last_axes_of_any_rank(shape):
    a, b = noise(*shape), noise(4, 2)
    agree("Gemm", [a, b], peer=[(a.swapaxes(-1, -2) if a.ndim > 1 else a) @ b], transA=1, opset=29)


def test_gemm_of_integers_honours_a_fractional_alpha():
    check_op("Gemm", [i64([[2, 4]]), i64([[3], [5]])], i64([[13]]), alpha=0.5)


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bhqd,bhkd->bhqk", [(2, 3, 4, 5), (2, 3, 6, 5)]),
        ("bqc,bchw->bqhw", [(2, 3, 4), (2, 4, 5, 6)]),
        ("ab,cd,bc->ad", [(2, 3), (4, 5), (3, 4)]),
        ("i,j", [(3,), (4,)]),
        ("i,i", [(3,), (3,)]),
        ("bA", [(2, 3)]),
        ("iji->j", [(3, 2, 3)]),
        ("iii->i", [(3, 3, 3)]),
        (",ij->ji", [(), (2, 3)]),
        ("ij,ij->ij", [(2, 1), (1, 3)]),
        ("ij,jk->ik", [(2, 1), (4, 3)]),
        ("ijk,jkl->il", [(2, 1, 3), (4, 1, 5)]),
        ("ij,jk->ik", [(2, 0), (0, 3)]),
        ("aij,ajkl->lai", [(0, 2, 3), (0, 3, 4, 2)]),
        ("...ij, ...jk -> ...ik", [(2, 1, 3, 4), (5, 4, 2)]),
        ("i...j,j", [(2, 3, 4, 5), (5,)]),
        ("a...,a...->a...", [(2,), (2, 3)]),
        ("...ii->i...", [(2, 3, 3)]),
    ],
)
def test_einsum_is_numpys(equation, shapes):
    inputs = [noise(*shape, seed=i) for i, shape in enumerate(shapes)]
    agree("Einsum", inputs, peer=[np.asarray(np.einsum(equation, *inputs))], equation=equation)


@seeds(40)
def test_einsum_is_numpys_for_random_equations(random):
    lengths = dict(zip("abcdE", sizes(random, 1, 4, 5), strict=True))
    terms = [
        "".join(random.choice([*lengths], n)) for n in sizes(random, 0, 4, pick(random, 1, 2, 3))
    ]
    used = sorted(set("".join(terms)))
    output = "".join(random.permutation(used)[: random.integers(len(used) + 1)])
    equation = f"{','.join(terms)}->{output}"
    inputs = [np.asarray(random.integers(-5, 6, [lengths[x] for x in term])) for term in terms]
    agree("Einsum", inputs, peer=[np.asarray(np.einsum(equation, *inputs))], equation=equation)


@pytest.mark.parametrize(
    ("name", "shapes", "attributes", "message"),
    [
        ("MatMul", [(2, 3), (4, 5)], {}, "inner dimensions are 3 and 4"),
        ("MatMul", [(2, 3, 4), (3, 4, 5)], {}, "do not broadcast"),
        ("MatMul", [(), (3,)], {}, r"A has shape \[\], expected rank 1 or more"),
        ("Gemm", [(1, 3), (3, 2), (4, 2)], {}, r"C has shape \[4, 2\].*broadcasts to \[1, 2\]"),
        ("Gemm", [(1, 2, 3), (3, 2)], {"opset": 13}, "expected rank 2"),
        ("Einsum", [(2, 3)], {"equation": "ij,jk"}, "expected 1 terms"),
        ("Einsum", [(2, 3)], {"equation": "i1"}, "expected a letter"),
        ("Einsum", [(2, 3)], {"equation": "ijk"}, "expected rank 3"),
        ("Einsum", [(2, 3)], {"equation": "ij->k"}, "the output has 'k'"),
        ("Einsum", [(2, 3)], {"equation": "ij->ii"}, "the output has 'i'"),
        ("Einsum", [(2, 3)], {"equation": "ii"}, "already has size 2"),
        ("Einsum", [(2, 3), (4,)], {"equation": "ij,j"}, "already has size 3"),
    ],
)
def test_bad_products_are_refused(name, shapes, attributes, message):
    refuse_op(name, [noise(*shape) for shape in shapes], message, **attributes)


def test_grouped_matmul_refuses_a_group_that_does_not_exist():
    inputs = [f32([[1, 2]]), noise(2, 2, 3), i64([[2]])]
    refuse_op("GroupedMatMul", inputs, "group_indices holds 2, expected 0 to 1")
