// Matrix products that the libraries are slow at or cannot do: those of a few rows, and those of
// integers or with unusual strides.
#pragma once

#include "functions.cuh"

// What follows the sum. Each type may be `absent`, apart from the output's.
template <class OutputType, class BiasType, class ResidualType, class Inner, class Activation>
struct Finish {
    typedef OutputType Output;
    typedef BiasType Bias;
    typedef ResidualType Residual;

    static DEVICE float apply(const Epilogue &e, float sum, Bias bias, Residual residual) {
        float x = e.alpha * sum;
        if constexpr (is_present<Bias>) x += widen(bias);
        x = Inner::apply(x, e.functions.inner[0], e.functions.inner[1]);
        if constexpr (is_present<Residual>) x += widen(residual);
        return Activation::apply(x, e.functions.activation[0], e.functions.activation[1]);
    }
};

// Lane `row` of a warp finishes that row's element of a column.
template <class F> struct ColumnEnd {
    typename F::Bias bias = {};
    typename F::Residual residual = {};

    DEVICE ColumnEnd(const Epilogue &e, int64_t row, int column) {
        if constexpr (is_present<typename F::Bias>) bias = global<typename F::Bias>(e.bias)[column];
        if constexpr (is_present<typename F::Residual>)
            residual = global<typename F::Residual>(e.residual)[row * e.residual_stride + column];
    }

    template <int ROWS>
    DEVICE void write(const Epilogue &e, const float (&sums)[ROWS], int rows, int column) const {
        int lane = threadIdx.x % 32;
        float own = 0;
        UNROLL for (int row = 0; row < ROWS; row++) {
            float total = across<32>(sums[row], Sum());
            if (row == lane) own = total;
        }
        if (lane < rows)
            global<typename F::Output>(e.output)[lane * e.output_stride + column] =
                convert<typename F::Output>(F::apply(e, own, bias, residual));
    }
};

template <class Input, class Weight>
DEVICE void add_product(float &sum, const Lanes<Input> &x, const Lanes<Weight> &weights) {
    UNROLL for (int i = 0; i < LANES; i++) sum += widen(x.at[i]) * widen(weights.at[i]);
}

DEVICE int column_of_warp() { return blockIdx.x * (blockDim.x / 32) + threadIdx.x / 32; }

// A warp for each column, which has BATCH sets of weights for each thread on their way at once. The
// weights are constant, so the first batch is asked for before the input exists. The depth is a
// multiple of LANES, and all rows are aligned. load(k, valid) gives a set for add_product.
template <class Input, class F, int ROWS, int BATCH, class Arguments, class Load>
DEVICE void multiply_few_rows(const Arguments &a, Load load) {
    const int STEP = 32 * LANES;
    int lane = threadIdx.x % 32, column = column_of_warp(),
        depth = column < a.columns ? a.depth : 0;
    decltype(load(0, true)) batch[BATCH];
    auto fetch = [&](int first) {
        UNROLL for (int i = 0; i < BATCH; i++) batch[i] =
            load(first + i * STEP, first + i * STEP < depth);
    };
    fetch(lane * LANES);
    if (a.epilogue.bias && column < a.columns)
        prefetch((typename F::Bias *)a.epilogue.bias + column);
    await_inputs();
    if (column >= a.columns) return;

    ColumnEnd<F> end(a.epilogue, lesser(lane, a.rows - 1), column);
    float sums[ROWS] = {};
    for (int first = lane * LANES; first < depth; fetch(first += BATCH * STEP))
        UNROLL for (int row = 0; row < ROWS; row++) {
            const Input *input =
                global<Input>(a.input) + lesser(row, a.rows - 1) * a.input_stride + first;
            UNROLL for (int i = 0; i < BATCH; i++) add_product(
                sums[row], load_aligned(input + i * STEP, first + i * STEP < depth), batch[i]);
        }
    end.write(a.epilogue, sums, a.rows, column);
}

template <class Input, class Weight, class F, int ROWS, int BATCH>
DEVICE void few_rows_product(const ProductArguments &a) {
    const Weight *weights = global<Weight>(a.weights) + column_of_warp() * a.weight_stride;
    multiply_few_rows<Input, F, ROWS, BATCH>(
        a, [=](int k, bool valid) { return load_aligned(weights + k, valid); });
}

// A matrix within a batch, less its zero points if it has any.
template <class T, class M> struct Factor {
    const T *data, *zeros;
    const int64_t *strides, *zero_strides;

    DEVICE Factor(const Strided &operand, const Strided &zero, const Extent &batch, int64_t item)
        : data(locate<T>(operand, batch, item)),
          zeros(zero.data ? locate<T>(zero, batch, item) : nullptr),
          strides(operand.strides + batch.rank), zero_strides(zero.strides + batch.rank) {}

    DEVICE M zero(int64_t row, int64_t column) const {
        return zeros ? widen(zeros[row * zero_strides[0] + column * zero_strides[1]]) : 0;
    }
    DEVICE M at(int64_t row, int64_t column) const {
        return M(widen(data[row * strides[0] + column * strides[1]])) - zero(row, column);
    }
};

// Each block of 256 threads makes tiles of 32 x 32.
template <class A, class B, class Output>
DEVICE void plain_product(const PlainProductArguments &a) {
    typedef Math<Output> M;
    const int TILE = 32, EACH = 4;
    __shared__ M left[TILE][TILE + 1], right[TILE][TILE + 1];
    int x = threadIdx.x % TILE, y = threadIdx.x / TILE * EACH;
    int64_t down = (a.rows + TILE - 1) / TILE, along = (a.columns + TILE - 1) / TILE;
    await_inputs();
    for (int64_t tile = blockIdx.x; tile < a.batch.count * down * along; tile += gridDim.x) {
        int64_t item = tile, column = peel(item, along) * TILE + x,
                row = peel(item, down) * TILE + y;
        Factor<A, M> first(a.a, a.a_zero, a.batch, item);
        Factor<B, M> second(a.b, a.b_zero, a.batch, item);
        M sums[EACH] = {};
        for (int64_t k = 0; k < a.depth; k += TILE) {
            __syncthreads();
            UNROLL for (int i = 0; i < EACH; i++) {
                left[y + i][x] = row + i < a.rows && k + x < a.depth ? first.at(row + i, k + x) : 0;
                right[y + i][x] =
                    k + y + i < a.depth && column < a.columns ? second.at(k + y + i, column) : 0;
            }
            __syncthreads();
            for (int j = 0; j < TILE; j++)
                UNROLL for (int i = 0; i < EACH; i++) sums[i] += left[y + i][j] * right[j][x];
        }
        Output *output = global<Output>(a.output) + (item * a.rows + row) * a.columns + column;
        UNROLL for (int i = 0; i < EACH; i++) if (row + i < a.rows && column < a.columns)
            output[i * a.columns] = convert<Output>(sums[i]);
    }
}
