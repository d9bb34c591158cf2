// The grids that the IQ formats of DequantizePacked choose from, as ONNX's specification lists
// them.
#pragma once

#include <stdint.h>

typedef struct {
    const uint16_t *points; // Each holds `bits` bits for each of its coordinates, the first lowest.
    int bits;
    int8_t levels[8]; // What those bits stand for.
} Codebook;

extern const Codebook iq1_s_codebook, iq2_xxs_codebook, iq2_xs_codebook, iq2_s_codebook,
    iq3_xxs_codebook, iq3_s_codebook;
