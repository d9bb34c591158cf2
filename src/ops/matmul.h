// The matrix product. Gemm, Einsum and the vendors' fused products are lowered to it.
#pragma once

#include "ops/elementwise.h"

// MatMul(a, b, bias?, residual?) = activation(alpha * a @ b + bias + residual), where @ is numpy's.
// All but a and b is fused. The bias is a vector as long as the product's last axis. The residual
// broadcasts with the product, either way.
enum { MATMUL_A, MATMUL_B, MATMUL_BIAS, MATMUL_RESIDUAL };

typedef struct {
    bool transpose_b; // b's last two axes are swapped, which saves copying a weight.
    float alpha;
    Formula activation;
} MatMul;

// The dimensions of a @ b, before any residual. The shapes have been checked.
Tensor matmul_product(const MatMul *matmul, const Tensor *a, const Tensor *b);
