// The recurrent layers RNN, GRU and LSTM. Kernels see only ONNX's first layout, with time as the
// leading axis: the other is lowered to it.
#pragma once

#include "ops/elementwise.h"

// With T steps, B sequences, I inputs, H hidden units, D directions and G gates:
enum {
    RECURRENT_INPUT,      // [T, B, I]
    RECURRENT_WEIGHTS,    // [D, G * H, I]
    RECURRENT_RECURRENCE, // [D, G * H, H]
    RECURRENT_BIAS,       // [D, 2 * G * H], optional like all that follow
    RECURRENT_LENGTHS,    // int32 [B]
    RECURRENT_HIDDEN,     // [D, B, H]
    RECURRENT_CELL,       // [D, B, H], LSTM only
    RECURRENT_PEEPHOLES,  // [D, 3 * H], LSTM only
};

// All are optional. The history [T, D, B, H] is zero beyond a sequence's length, and the last
// states [D, B, H] are zero for a sequence of length zero.
enum { RECURRENT_HISTORY, RECURRENT_LAST_HIDDEN, RECURRENT_LAST_CELL };

// Each value is the cell's number of gates: z, r, h in a GRU, and i, o, f, c in an LSTM.
typedef enum { CELL_SIMPLE = 1, CELL_GRU = 3, CELL_LSTM = 4 } Cell;

typedef enum { DIRECTION_FORWARD, DIRECTION_REVERSE, DIRECTION_BOTH } Direction;

// scale * formula(gain * x) + shift
typedef struct {
    Formula formula;
    float gain, scale, shift;
} GateFunction;

typedef struct {
    Cell cell;
    Direction direction;
    int64_t hidden_size; // May be absent: the recurrence's last dimension tells it.
    bool batch_first;
    bool input_forget, linear_before_reset;
    float clip; // Infinity for none.
    Texts activations;
    Numbers activation_alpha, activation_beta;

    GateFunction functions[2][3]; // ONNX's f, g and h for each direction.
    bool is_plain;                // The default functions, and neither clip nor input_forget.
} Recurrent;

static inline bool recurrent_runs_backwards(const Recurrent *recurrent, int64_t direction) {
    return recurrent->direction == DIRECTION_REVERSE || direction == 1;
}

// Refuses a length below zero or beyond the steps. `lengths` is dense, or absent.
Status recurrent_check_lengths(const Tensor *lengths, int64_t steps, Error *error);
