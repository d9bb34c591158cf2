#include "base/element.h"

#include "base/half.h"

#include <float.h>
#include <math.h>
#include <string.h>

// Defines widen_NAME and narrow_NAME from an expression of x for each direction.
#define CONVERSIONS(name, Narrow, Wide, widened, narrowed)                    \
    static void widen_##name(const void *source, void *wide, size_t count) {  \
        for (size_t i = 0; i < count; i++) {                                  \
            Narrow x = ((const Narrow *)source)[i];                           \
            ((Wide *)wide)[i] = (Wide)(widened);                              \
        }                                                                     \
    }                                                                         \
    static void narrow_##name(const void *wide, void *target, size_t count) { \
        for (size_t i = 0; i < count; i++) {                                  \
            Wide x = ((const Wide *)wide)[i];                                 \
            ((Narrow *)target)[i] = (Narrow)(narrowed);                       \
        }                                                                     \
    }

#define SMALL_FLOAT(name, Narrow, type, saturate)                  \
    CONVERSIONS(name, Narrow, double, small_float_decode(type, x), \
                small_float_encode(type, x, saturate))

CONVERSIONS(float32, float, double, x, x)
CONVERSIONS(bits64, uint64_t, uint64_t, x, x)
CONVERSIONS(int32, int32_t, int64_t, x, x)
CONVERSIONS(uint32, uint32_t, int64_t, x, x)
CONVERSIONS(int16, int16_t, int64_t, x, x)
CONVERSIONS(uint16, uint16_t, int64_t, x, x)
CONVERSIONS(int8, uint8_t, int64_t, (x ^ 128) - 128, x)
CONVERSIONS(uint8, uint8_t, int64_t, x, x)
CONVERSIONS(int4, uint8_t, int64_t, ((x & 15) ^ 8) - 8, x & 15)
CONVERSIONS(uint4, uint8_t, int64_t, x & 15, x & 15)
CONVERSIONS(int2, uint8_t, int64_t, ((x & 3) ^ 2) - 2, x & 3)
CONVERSIONS(uint2, uint8_t, int64_t, x & 3, x & 3)
CONVERSIONS(boolean, uint8_t, int64_t, x != 0, x != 0)
SMALL_FLOAT(float16, uint16_t, SARD_FLOAT16, false)
SMALL_FLOAT(bfloat16, uint16_t, SARD_BFLOAT16, false)
SMALL_FLOAT(e4m3fn, uint8_t, SARD_FLOAT8_E4M3FN, true)
SMALL_FLOAT(e4m3fnuz, uint8_t, SARD_FLOAT8_E4M3FNUZ, true)
SMALL_FLOAT(e5m2, uint8_t, SARD_FLOAT8_E5M2, true)
SMALL_FLOAT(e5m2fnuz, uint8_t, SARD_FLOAT8_E5M2FNUZ, true)
SMALL_FLOAT(e2m3, uint8_t, SARD_FLOAT6_E2M3, true)
SMALL_FLOAT(e3m2, uint8_t, SARD_FLOAT6_E3M2, true)
SMALL_FLOAT(e2m1, uint8_t, SARD_FLOAT4_E2M1, true)
SMALL_FLOAT(e8m0, uint8_t, SARD_FLOAT8_E8M0, true)

static void copy_doubles(const void *source, void *target, size_t count) {
    if (count) memcpy(target, source, count * sizeof(double));
}

#define FLOAT(name, highest) SARD_FLOAT64, widen_##name, narrow_##name, -(highest), highest
#define INTEGER(name, lowest, highest) SARD_INT64, widen_##name, narrow_##name, lowest, highest

const ElementInfo element_infos[ELEMENT_TYPE_COUNT] = {
    [SARD_UNDEFINED] = {.name = "undefined"},
    [SARD_FLOAT32] = {"float", 4, 32, FLOAT(float32, FLT_MAX)},
    [SARD_FLOAT64] = {"double", 8, 64, SARD_FLOAT64, copy_doubles, copy_doubles, -DBL_MAX, DBL_MAX},
    [SARD_FLOAT16] = {"float16", 2, 16, FLOAT(float16, 65504)},
    [SARD_BFLOAT16] = {"bfloat16", 2, 16, FLOAT(bfloat16, 0x1.FEp127)},
    [SARD_FLOAT8_E4M3FN] = {"float8e4m3fn", 1, 8, FLOAT(e4m3fn, 448)},
    [SARD_FLOAT8_E4M3FNUZ] = {"float8e4m3fnuz", 1, 8, FLOAT(e4m3fnuz, 240)},
    [SARD_FLOAT8_E5M2] = {"float8e5m2", 1, 8, FLOAT(e5m2, 57344)},
    [SARD_FLOAT8_E5M2FNUZ] = {"float8e5m2fnuz", 1, 8, FLOAT(e5m2fnuz, 57344)},
    [SARD_FLOAT6_E2M3] = {"float6e2m3", 1, 6, FLOAT(e2m3, 7.5)},
    [SARD_FLOAT6_E3M2] = {"float6e3m2", 1, 6, FLOAT(e3m2, 28)},
    [SARD_FLOAT4_E2M1] = {"float4e2m1", 1, 4, FLOAT(e2m1, 6)},
    [SARD_FLOAT8_E8M0] = {"float8e8m0", 1, 8, SARD_FLOAT64, widen_e8m0, narrow_e8m0, 0x1p-127,
                          0x1p127},
    [SARD_INT64] = {"int64", 8, 64, INTEGER(bits64, -0x1p63, 0x1p63)},
    [SARD_UINT64] = {"uint64", 8, 64, SARD_UINT64, widen_bits64, narrow_bits64, 0, 0x1p64},
    [SARD_INT32] = {"int32", 4, 32, INTEGER(int32, INT32_MIN, INT32_MAX)},
    [SARD_UINT32] = {"uint32", 4, 32, INTEGER(uint32, 0, UINT32_MAX)},
    [SARD_INT16] = {"int16", 2, 16, INTEGER(int16, INT16_MIN, INT16_MAX)},
    [SARD_UINT16] = {"uint16", 2, 16, INTEGER(uint16, 0, UINT16_MAX)},
    [SARD_INT8] = {"int8", 1, 8, INTEGER(int8, INT8_MIN, INT8_MAX)},
    [SARD_UINT8] = {"uint8", 1, 8, INTEGER(uint8, 0, UINT8_MAX)},
    [SARD_INT4] = {"int4", 1, 4, INTEGER(int4, -8, 7)},
    [SARD_UINT4] = {"uint4", 1, 4, INTEGER(uint4, 0, 15)},
    [SARD_INT2] = {"int2", 1, 2, INTEGER(int2, -2, 1)},
    [SARD_UINT2] = {"uint2", 1, 2, INTEGER(uint2, 0, 3)},
    [SARD_BOOL] = {"bool", 1, 8, INTEGER(boolean, 0, 1)},
    [SARD_STRING] = {.name = "string", .size = sizeof(String)},
    [SARD_COMPLEX64] = {.name = "complex64", .size = 8, .bits = 64},
    [SARD_COMPLEX128] = {.name = "complex128", .size = 16, .bits = 128},
};

ElementType element_from_name(const char *name, size_t length) {
    for (int type = 1; type < ELEMENT_TYPE_COUNT; type++) {
        const char *candidate = element_infos[type].name;
        if (strncmp(candidate, name, length) == 0 && candidate[length] == '\0') return type;
    }
    return SARD_UNDEFINED;
}

enum { BLOCK = 256 }; // Small enough to stay in the L1 cache.

typedef union {
    double numbers[BLOCK];
    int64_t integers[BLOCK];
    uint64_t naturals[BLOCK];
} Block;

static uint64_t truncate_number(double number, ElementType to) {
    if (to == SARD_BOOL) return number != 0;
    const ElementInfo *info = &element_infos[to];
    if (isnan(number)) return 0;
    if (info->bits < 8 && (number <= info->lowest - 1 || number >= info->highest + 1)) return 0;
    if (number < 0) return (uint64_t)(number > -0x1p63 ? (int64_t)number : INT64_MIN);
    if (to == SARD_UINT64) return number < 0x1p64 ? (uint64_t)number : UINT64_MAX;
    return number < 0x1p63 ? (uint64_t)number : INT64_MAX;
}

// Takes a block from one wide form to the wide form of `to`.
static void change_family(Block *block, size_t count, ElementType wide, ElementType to) {
    bool to_float = element_infos[to].wide == SARD_FLOAT64;
    if (wide == SARD_FLOAT64 && !to_float)
        for (size_t i = 0; i < count; i++)
            block->naturals[i] = truncate_number(block->numbers[i], to);
    else if (wide == SARD_INT64 && to_float)
        for (size_t i = 0; i < count; i++) block->numbers[i] = (double)block->integers[i];
    else if (wide == SARD_UINT64 && to_float)
        for (size_t i = 0; i < count; i++) block->numbers[i] = (double)block->naturals[i];
}

void elements_convert(ElementType from, const void *source, ElementType to, void *target,
                      size_t count) {
    if (halves_convert(from, source, to, target, count)) return;
    const ElementInfo *in = &element_infos[from], *out = &element_infos[to];
    Block block;
    for (size_t first = 0; first < count; first += BLOCK) {
        size_t length = count - first < BLOCK ? count - first : BLOCK;
        in->widen((const char *)source + first * in->size, &block, length);
        change_family(&block, length, in->wide, to);
        out->narrow(&block, (char *)target + first * out->size, length);
    }
}

double element_number(ElementType type, const void *data, size_t index) {
    double number;
    elements_convert(type, (const char *)data + index * element_size(type), SARD_FLOAT64, &number,
                     1);
    return number;
}

int64_t element_integer(ElementType type, const void *data, size_t index) {
    if (type == SARD_INT64) return ((const int64_t *)data)[index];
    int64_t integer;
    elements_convert(type, (const char *)data + index * element_size(type), SARD_INT64, &integer,
                     1);
    return integer;
}
