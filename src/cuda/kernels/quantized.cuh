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
        float shifted = __int_as_float(0x4B000000 | unsigned(fields >> i * BITS) & (1 << BITS) - 1);
        bool is_whole = !is_present<Zero> || is_same<Zero, uint8_t>;
        return is_whole ? shifted - (0x1p23f + zero) : shifted - 0x1p23f - zero;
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

template <class Input, class Scale, class Zero, int BITS>
DEVICE void add_product(float &sum, const Lanes<Input> &x,
                        const PackedLanes<Scale, Zero, BITS> &weights) {
    float part = 0;
    UNROLL for (int i = 0; i < LANES; i++) part += widen(x.at[i]) * weights.at(i);
    sum += part * weights.scale;
}

template <class Input, class Scale, class Zero, int BITS, class F, int ROWS>
DEVICE void packed_product(const PackedArguments &a) {
    multiply_few_rows<Input, F, ROWS, 4>(a, [&](int k, bool valid) {
        PackedLanes<Scale, Zero, BITS> weights;
        if (valid) weights.load(a, column_of_warp(), k);
        return weights;
    });
}

// ---- Products of bytes ----

// 32 lines of a factor, which run along the depth. A thread has 16 bytes of four of them at a time.
template <class T> struct ByteLines {
    const T *lines[4];
    uint4 bytes[4];
    int totals[4] = {}; // Which the other factor's zero points multiply.

    DEVICE ByteLines(const T *data, int64_t stride, int64_t first, int64_t count) {
        UNROLL for (int i = 0; i < 4; i++) lines[i] =
            data + lesser(first + 8 * i + threadIdx.x % 32 / 4, count - 1) * stride;
    }

    DEVICE void load(int64_t k, int64_t depth) {
        UNROLL for (int i = 0; i < 4; i++) bytes[i] =
            k < depth ? *(const uint4 *)(lines[i] + k) : uint4{};
    }

    DEVICE void add_up() {
        UNROLL for (int i = 0; i < 4; i++) {
            const unsigned words[] = {bytes[i].x, bytes[i].y, bytes[i].z, bytes[i].w};
            UNROLL for (unsigned word : words) totals[i] =
                is_signed<T> ? __dp4a(int(word), 0x01010101, totals[i])
                             : __dp4a(word, 0x01010101u, unsigned(totals[i]));
        }
    }
};

// As plain_product, on tensor cores. Both factors are dense along the depth, in aligned lines of a
// multiple of 16 bytes. Each warp makes tiles of 32 x 32, in any order of the depth that suits it.
template <class A, class B, class Output> DEVICE void byte_product(const PlainProductArguments &a) {
    const int TILE = 64;
    int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    int64_t down = (a.rows + TILE - 1) / TILE, along = (a.columns + TILE - 1) / TILE,
            depth = a.depth;
    await_inputs();
    for (int64_t tile = blockIdx.x; tile < a.batch.count * down * along; tile += gridDim.x) {
        int64_t item = tile, left = peel(item, along) * TILE + warp % 2 * 32,
                top = peel(item, down) * TILE + warp / 2 * 32;
        Factor<A, int> first(a.a, a.a_zero, a.batch, item);
        Factor<B, int> second(a.b, a.b_zero, a.batch, item);
        ByteLines<A> rows(first.data, first.strides[0], top, a.rows);
        ByteLines<B> columns(second.data, second.strides[1], left, a.columns);
        int sums[2][4][4] = {};
#pragma unroll 2
        for (int64_t k = 0; k < depth; k += 64) {
            rows.load(k + lane % 4 * 16, depth), columns.load(k + lane % 4 * 16, depth);
            UNROLL for (int i = 0; i < 8; i++) {
                uint4 upper = rows.bytes[i / 4 * 2], lower = rows.bytes[i / 4 * 2 + 1],
                      b = columns.bytes[i % 4];
                warp_multiply_bytes<is_signed<A>, is_signed<B>>(
                    sums[i / 4][i % 4], {upper.x, lower.x, upper.y, lower.y}, b.x, b.y);
                warp_multiply_bytes<is_signed<A>, is_signed<B>>(
                    sums[i / 4][i % 4], {upper.z, lower.z, upper.w, lower.w}, b.z, b.w);
            }
            rows.add_up(), columns.add_up();
        }
        UNROLL for (int i = 0; i < 4; i++) rows.totals[i] = across<4>(rows.totals[i], Sum()),
                                           columns.totals[i] = across<4>(columns.totals[i], Sum());
        UNROLL for (int j = 0; j < 8; j++) {
            int within = lane % 4 * 2 + j % 2;
            int64_t column = left + j / 2 * 8 + within;
            unsigned total = __shfl_sync(~0u, columns.totals[j / 2], 4 * within);
            if (column >= a.columns) continue;
            unsigned zero = second.zero(0, column);
            UNROLL for (int i = 0; i < 4; i++) if (int64_t row = top + 8 * i + lane / 4;
                                                   row < a.rows)
                global<Output>(a.output)[(item * a.rows + row) * a.columns + column] =
                    sums[i / 2][j / 2][i % 2 * 2 + j % 2] - zero * rows.totals[i] -
                    first.zero(row, 0) * (total - zero * unsigned(depth));
        }
    }
}
