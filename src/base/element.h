// Element types, and the one table through which every type is converted.
#pragma once

#include "base/common.h"
#include "sard.h"

typedef SardElementType ElementType;
typedef SardString String;

enum { ELEMENT_TYPE_COUNT = SARD_FLOAT6_E3M2 + 1 };

// A set of element types.
typedef uint64_t TypeSet;
#define TYPE_BIT(type) ((TypeSet)1 << (type))
#define TYPES_FLOAT                                                                             \
    (TYPE_BIT(SARD_FLOAT32) | TYPE_BIT(SARD_FLOAT64) | TYPE_BIT(SARD_FLOAT16) |                 \
     TYPE_BIT(SARD_BFLOAT16) | TYPE_BIT(SARD_FLOAT8_E4M3FN) | TYPE_BIT(SARD_FLOAT8_E4M3FNUZ) |  \
     TYPE_BIT(SARD_FLOAT8_E5M2) | TYPE_BIT(SARD_FLOAT8_E5M2FNUZ) | TYPE_BIT(SARD_FLOAT4_E2M1) | \
     TYPE_BIT(SARD_FLOAT8_E8M0) | TYPE_BIT(SARD_FLOAT6_E2M3) | TYPE_BIT(SARD_FLOAT6_E3M2))
#define TYPES_SIGNED                                                                          \
    (TYPE_BIT(SARD_INT2) | TYPE_BIT(SARD_INT4) | TYPE_BIT(SARD_INT8) | TYPE_BIT(SARD_INT16) | \
     TYPE_BIT(SARD_INT32) | TYPE_BIT(SARD_INT64))
#define TYPES_UNSIGNED                                                                            \
    (TYPE_BIT(SARD_UINT2) | TYPE_BIT(SARD_UINT4) | TYPE_BIT(SARD_UINT8) | TYPE_BIT(SARD_UINT16) | \
     TYPE_BIT(SARD_UINT32) | TYPE_BIT(SARD_UINT64))
#define TYPES_INTEGER (TYPES_SIGNED | TYPES_UNSIGNED)
#define TYPES_INDEX (TYPE_BIT(SARD_INT32) | TYPE_BIT(SARD_INT64))
#define TYPES_NUMBER (TYPES_FLOAT | TYPES_INTEGER)
#define TYPES_ALL (TYPE_BIT(ELEMENT_TYPE_COUNT) - 2)

static inline bool type_in(ElementType type, TypeSet set) { return (set >> type) & 1; }
static inline bool type_is_half(ElementType type) {
    return type == SARD_FLOAT16 || type == SARD_BFLOAT16;
}

typedef struct {
    const char *name; // ONNX's.
    uint8_t size;     // Bytes in memory.
    uint8_t bits;     // Bits in a file.
    // What arithmetic is done in: double for floats, uint64 for itself, int64 for the other
    // integers and bool. Strings and complex numbers have none.
    ElementType wide;
    void (*widen)(const void *source, void *wide, size_t count);
    // Floats round to nearest and saturate where they have no infinity; integers wrap around.
    void (*narrow)(const void *wide, void *target, size_t count);
    double lowest, highest; // The finite range.
} ElementInfo;

extern const ElementInfo element_infos[ELEMENT_TYPE_COUNT];

static inline bool element_is_valid(int64_t type) { return type > 0 && type < ELEMENT_TYPE_COUNT; }
static inline size_t element_size(ElementType type) { return element_infos[type].size; }
static inline const char *element_name(ElementType type) { return element_infos[type].name; }

// The type of that name, or SARD_UNDEFINED.
ElementType element_from_name(const char *name, size_t length);

// Converts between any two types that have a wide form, as Cast does. A float that no integer can
// hold becomes the nearest 64-bit integer (NaN becomes 0) and then wraps around.
// Beyond the range of a 4-bit or 2-bit integer it becomes 0, as in ONNX's reference.
void elements_convert(ElementType from, const void *source, ElementType to, void *target,
                      size_t count);

// One element of any type that has a wide form.
double element_number(ElementType type, const void *data, size_t index);
int64_t element_integer(ElementType type, const void *data, size_t index);

// The bits of a float narrower than 32, rounded to nearest even. Beyond the range, `saturate` gives
// the largest finite value; without it the result is infinity, or NaN for a type with none.
uint16_t small_float_encode(ElementType type, double number, bool saturate);
double small_float_decode(ElementType type, uint16_t bits);
