// One step in time of an RNN, a GRU or an LSTM, after a product has made the inputs' share of all
// gates. A warp takes one hidden unit of SEQUENCES sequences, and blockIdx.z is the direction.
#pragma once

#include "functions.cuh"

enum Phase {
    SIMPLE,
    LSTM,
    GRU,        // Where the reset gate comes after the recurrence.
    GRU_RESET,  // Otherwise the state that it lets through is made first,
    GRU_UPDATE, // and then used.
};

template <class T, class Weight, Phase PHASE> DEVICE void recur(const RecurrentArguments &a) {
    const int GATES = PHASE == SIMPLE ? 1 : PHASE == LSTM ? 4 : 3;
    int size = a.size, direction = blockIdx.z, lane = threadIdx.x % 32;
    int unit = blockIdx.y * (blockDim.x / 32) + threadIdx.x / 32, first = blockIdx.x * SEQUENCES;
    await_inputs();
    if (unit >= size) return;
    const Weight *weights =
        global<Weight>(a.recurrence) + ((int64_t)direction * GATES * size + unit) * size;
    auto state_of = [&](int sequence) { return ((int64_t)direction * a.batch + sequence) * size; };
    const float *hidden = global<float>(a.hidden);
    float *let_through = (float *)a.cell, sums[SEQUENCES][GATES] = {};
#pragma unroll 4
    for (int k = lane; k < size; k += 32) UNROLL for (int gate = 0; gate < GATES; gate++) {
            if (PHASE == GRU_RESET ? gate != 1 : PHASE == GRU_UPDATE && gate == 1) continue;
            float weight = widen(weights[(int64_t)gate * size * size + k]);
            const float *source = PHASE == GRU_UPDATE && gate == 2 ? let_through : hidden;
            UNROLL for (int i = 0; i < SEQUENCES; i++) sums[i][gate] +=
                weight * source[state_of(lesser(first + i, a.batch - 1)) + k];
        }
    float recurring[GATES] = {}, direct[GATES];
    UNROLL for (int i = 0; i < SEQUENCES * GATES; i++) {
        float sum = across<32>(sums[i / GATES][i % GATES], Sum());
        if (lane == i / GATES) recurring[i % GATES] = sum;
    }

    int sequence = first + lane;
    if (lane >= SEQUENCES || sequence >= a.batch) return;
    int length = a.lengths ? ((int *)a.lengths)[sequence] : a.steps;
    if (length < 0 || length > a.steps) report_fault(a.site, length, a.steps + 1), length = 0;
    bool is_live = a.step < length;
    int64_t time = is_live && (a.is_reversed || direction == 1) ? length - 1 - a.step : a.step;
    const float *projected = global<float>(a.projected) +
                             ((time * a.batch + sequence) * gridDim.z + direction) * GATES * size +
                             unit;
    auto optional = [&](void *data, int row) {
        return data ? widen(((T *)data)[(int64_t)row * size + unit]) : 0;
    };
    UNROLL for (int gate = 0; gate < GATES; gate++) {
        direct[gate] = projected[gate * size] + optional(a.bias, 2 * direction * GATES + gate);
        recurring[gate] += optional(a.bias, (2 * direction + 1) * GATES + gate);
    }
    auto gate = [&](int i) { return direct[i] + recurring[i]; };

    int64_t place = state_of(sequence) + unit;
    float old = length ? hidden[place] : 0, fresh;
    if constexpr (PHASE == SIMPLE) {
        fresh = tanh(gate(0));
    } else if constexpr (PHASE == LSTM) {
        float &cell = global<float>(a.cell)[place], before = length ? cell : 0;
        auto peeping = [&](int i, float at) {
            return sigmoid(gate(i) + optional(a.peepholes, 3 * direction + i) * at);
        };
        float after = peeping(2, before) * before + peeping(0, before) * tanh(gate(3));
        fresh = peeping(1, after) * tanh(after);
        cell = is_live ? after : before;
    } else if constexpr (PHASE == GRU_RESET) {
        let_through[place] = sigmoid(gate(1)) * old;
        return;
    } else {
        float update = sigmoid(gate(0)), reset = PHASE == GRU ? sigmoid(gate(1)) : 1;
        fresh = (1 - update) * tanh(direct[2] + reset * recurring[2]) + update * old;
    }
    global<float>(a.next_hidden)[place] = is_live ? fresh : old;
    if (a.history)
        global<T>(a.history)[time * gridDim.z * a.batch * size + place] =
            convert<T>(is_live ? fresh : 0);
}
