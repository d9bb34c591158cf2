// Quantising, its reverse, and products with weights of a few bits.
#pragma once

#include "product.cuh"

DEVICE int64_t scale_position(const QuantizeArguments &a, int64_t position) {
    if (!(a.outer_stride | a.block_stride | a.inner_stride)) return 0;
    int64_t inner = peel(position, a.inner), block = peel(position, a.length);
    peel(block, a.block);
    return position * a.outer_stride + block * a.block_stride + inner * a.inner_stride;
}

template <class T, class M> DEVICE T saturated(const QuantizeArguments &a, M x) {
    return convert<T>(x > a.maximum ? a.maximum : x > a.minimum ? x : a.minimum);
}

// The division is rounded as if it were done in the type Precision.
template <class Input, class Scale, class Precision, class Output>
DEVICE void quantize(const QuantizeArguments &a) {
    await_inputs();
    FOR_EACH(position, a.count) {
        int64_t at = scale_position(a, position);
        auto x = rounded<Precision>(rounded<Precision>(global<Input>(a.input)[position]) /
                                    rounded<Precision>(global<Scale>(a.scale)[at]));
        int zero = a.zero ? widen(global<Output>(a.zero)[at]) : 0;
        global<Output>(a.output)[position] = saturated<Output>(a, rint(x) + zero);
    }
}

template <class Input, class Scale, class Output>
DEVICE void dequantize(const QuantizeArguments &a) {
    await_inputs();
    FOR_EACH(position, a.count) {
        int64_t at = scale_position(a, position);
        int64_t x = int64_t(widen(global<Input>(a.input)[position])) -
                    (a.zero ? widen(global<Input>(a.zero)[at]) : 0);
        global<Output>(a.output)[position] =
            convert<Output>(float(x) * widen(global<Scale>(a.scale)[at]));
    }
}

template <class Input> DEVICE void quantize_dynamically(const QuantizeArguments &a) {
    await_inputs();
    float lowest = *global<float>(a.lowest), highest = *global<float>(a.highest);
    float scale = highest == lowest ? 1 : (highest - lowest) / a.maximum;
    uint8_t zero = saturated<uint8_t>(a, rint(-lowest / scale));
    if (blockIdx.x == 0 && threadIdx.x == 0) {
        if (a.scale) *global<float>(a.scale) = scale;
        if (a.zero) *global<uint8_t>(a.zero) = zero;
    }
    FOR_EACH(position, a.output ? a.count : 0)
    global<uint8_t>(a.output)[position] =
        saturated<uint8_t>(a, rint(widen(global<Input>(a.input)[position]) / scale) + zero);
}

// LANES neighbouring weights of one column, which share a block.
template <class Scale, class Zero, int BITS> struct PackedLanes {
    uint64_t fields = 0;
    float scale = 0, zero = 1 << (BITS - 1);

    DEVICE void load(const PackedArguments &a, int64_t column, int k) {
        int block = k >> a.block_shift;
        const char *bytes =
            global<char>(a.weights) + ((column * a.blocks << a.block_shift) + k) * BITS / 8;
        if constexpr (BITS == 2) fields = *(const uint16_t *)bytes;
        else if constexpr (BITS == 4) fields = *(const uint32_t *)bytes;
        else fields = *(const uint64_t *)bytes;
        scale = widen(global<Scale>(a.scales)[column * a.blocks + block]);
        if constexpr (is_same<Zero, uint8_t>)
            zero = global<Zero>(a.zeros)[column * ((a.blocks * BITS + 7) / 8) + block * BITS / 8] >>
                       block * BITS % 8 &
                   (1 << BITS) - 1;
        else if constexpr (is_present<Zero>)
            zero = widen(global<Zero>(a.zeros)[column * a.blocks + block]);
    }

    // Without its scale. Placing a field in a float's mantissa is quicker than converting it.
    DEVICE float at(int i) const {
        return __int_as_float(0x4B000000 | unsigned(fields >> i * BITS) & (1 << BITS) - 1) -
               0x1p23f - zero;
    }
};

// Writes the weights as a dense matrix [columns, depth], for the epilogue's output.
template <class Scale, class Zero, int BITS, class Output>
DEVICE void unpack_weights(const PackedArguments &a) {
    int64_t sets = (a.depth + LANES - 1) / LANES;
    await_inputs();
    FOR_EACH(task, a.columns * sets) {
        int64_t column = task;
        int k = peel(column, sets) * LANES;
        PackedLanes<Scale, Zero, BITS> packed;
        packed.load(a, column, k);
        Lanes<float> weights;
        UNROLL for (int i = 0; i < LANES; i++) weights.at[i] = packed.at(i) * packed.scale;
        store_lanes(global<Output>(a.epilogue.output) + column * a.depth + k, 1,
                    lanes_before(a.depth, k), weights);
    }
}

// As few_rows_product.
template <class Input, class Scale, class Zero, int BITS, class F, int ROWS>
DEVICE void packed_product(const PackedArguments &a) {
    const int STEP = 32 * LANES, BATCH = 4;
    int lane = threadIdx.x % 32, column = blockIdx.x * (blockDim.x / 32) + threadIdx.x / 32;
    int depth = column < a.columns ? a.depth : 0;
    PackedLanes<Scale, Zero, BITS> batch[BATCH];
    auto fetch = [&](int first) {
        UNROLL for (int i = 0; i < BATCH; i++) if (first + i * STEP < depth) batch[i].load(
            a, column, first + i * STEP);
    };
    fetch(lane * LANES);
    await_inputs();
    if (column >= a.columns) return;

    ColumnEnd<F> end(a.epilogue, lesser(lane, a.rows - 1), column);
    float sums[ROWS] = {};
    for (int first = lane * LANES; first < depth; fetch(first += BATCH * STEP))
        UNROLL for (int row = 0; row < ROWS; row++) {
            const Input *input =
                global<Input>(a.input) + lesser(row, a.rows - 1) * a.input_stride + first;
            UNROLL for (int i = 0; i < BATCH; i++) {
                Lanes<Input> x = load_aligned(input + i * STEP, first + i * STEP < depth);
                float part = 0;
                UNROLL for (int j = 0; j < LANES; j++) part += widen(x.at[j]) * batch[i].at(j);
                sums[row] += part * batch[i].scale;
            }
        }
    end.write(a.epilogue, sums, a.rows, column);
}
