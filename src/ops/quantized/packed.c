// DequantizePacked: the block formats of GGUF files. Each has a function that gives element i of a
// block, in float arithmetic and in the order that the specification prescribes.
#include "ops/expect.h"
#include "ops/quantized.h"
#include "ops/quantized/codebooks.h"

#include <math.h>
#include <string.h>

typedef const uint8_t *Bytes;

// `count` bits from bit `first` on, little-endian.
static int bits_at(Bytes bytes, int first, int count) {
    int value = 0;
    for (int i = 0; i < count; i++) value |= packed_field(bytes, first + i, 1) << i;
    return value;
}

static float half_from(int bits) { return (float)small_float_decode(SARD_FLOAT16, (uint16_t)bits); }
static float half(Bytes bytes) { return half_from(bytes[0] | bytes[1] << 8); }

// Most formats store fields in planes: `width` bytes hold the first `width` fields in their lowest
// bits, the next `width` in the bits above, and so on.
static int plane(Bytes bytes, int i, int bits, int width) {
    int span = width * 8 / bits;
    return packed_field(bytes + i / span * width + i % width, i % span / width, bits);
}

static float times(float scale, int integer) { return scale * (float)integer; }

// ---- One scale for 32 elements ----

static int five_bits(Bytes bytes, int i) {
    return plane(bytes + 4, i, 4, 16) | packed_field(bytes, i, 1) << 4;
}

static float q4_0(Bytes b, int i) { return times(half(b), plane(b + 2, i, 4, 16) - 8); }
static float q4_1(Bytes b, int i) { return times(half(b), plane(b + 4, i, 4, 16)) + half(b + 2); }
static float q5_0(Bytes b, int i) { return times(half(b), five_bits(b + 2, i) - 16); }
static float q5_1(Bytes b, int i) { return times(half(b), five_bits(b + 4, i)) + half(b + 2); }
static float q8_0(Bytes b, int i) { return times(half(b), (int8_t)b[2 + i]); }
static float q8_1(Bytes b, int i) { return times(half(b), (int8_t)b[4 + i]); }

// ---- Blocks of 256, whose parts have quantised scales of their own ----

static float q2_k(Bytes b, int i) {
    float scale = times(half(b + 80), b[i / 16] & 15), floor = times(half(b + 82), b[i / 16] >> 4);
    return times(scale, plane(b + 16, i, 2, 32)) - floor;
}

static float q3_k(Bytes b, int i) {
    int scale = plane(b + 96, i / 16, 4, 8) | plane(b + 104, i / 16, 2, 4) << 4;
    int value = plane(b + 32, i, 2, 32) | plane(b, i, 1, 32) << 2;
    return times(times(half(b + 108), scale - 32), value - 4);
}

// Twelve bytes hold eight 6-bit scales (which = 0) and eight minima (which = 1).
static int six_bits(Bytes bytes, int part, int which) {
    int first = bytes[4 * which + part % 4];
    return part < 4 ? first & 63 : packed_field(bytes + 4 + part, which, 4) | (first >> 6) << 4;
}

static float scale_and_lower(Bytes b, int i, int value) {
    return times(times(half(b), six_bits(b + 4, i / 32, 0)), value) -
           times(half(b + 2), six_bits(b + 4, i / 32, 1));
}

static float q4_k(Bytes b, int i) { return scale_and_lower(b, i, plane(b + 16, i, 4, 32)); }

static float q5_k(Bytes b, int i) {
    return scale_and_lower(b, i, plane(b + 48, i, 4, 32) | plane(b + 16, i, 1, 32) << 4);
}

static float q6_k(Bytes b, int i) {
    int value = plane(b, i, 4, 64) | plane(b + 128, i, 2, 32) << 4;
    return times(times(half(b + 208), (int8_t)b[192 + i / 16]), value - 32);
}

static float q8_k(Bytes b, int i) {
    float scale;
    memcpy(&scale, b, sizeof scale);
    return times(scale, (int8_t)b[4 + i]);
}

// ---- Points of a grid, four or eight elements at a time ----

static int coordinate(const Codebook *book, int point, int i) {
    int width = book->bits == 2 ? 8 : 4;
    return book
        ->levels[(book->points[point] >> (i % width * book->bits)) & ((1 << book->bits) - 1)];
}

// Seven sign bits, and an eighth that makes the number of minus signs even.
static bool even_sign(int signs, int i) {
    return i % 8 == 7 ? __builtin_parity((unsigned)signs) : (signs >> i % 8) & 1;
}

static float grid_value(Bytes b, int scale, float unit, int magnitude, bool negative) {
    float value = times(half(b) * (0.5f + (float)scale) * unit, magnitude);
    return negative ? -value : value;
}

// A word of four groups of signs and a scale serves 32 elements.
static float word_value(Bytes b, Bytes word, int i, float unit, int magnitude) {
    return grid_value(b, word[3] >> 4, unit, magnitude,
                      even_sign(bits_at(word, i % 32 / 8 * 7, 7), i));
}

static float iq2_xxs(Bytes b, int i) {
    Bytes part = b + 2 + i / 32 * 8;
    return word_value(b, part + 4, i, 0.25f, coordinate(&iq2_xxs_codebook, part[i % 32 / 8], i));
}

static float iq3_xxs(Bytes b, int i) {
    return word_value(b, b + 66 + i / 32 * 4, i, 0.5f,
                      coordinate(&iq3_xxs_codebook, b[2 + i / 4], i));
}

static float iq2_xs(Bytes b, int i) {
    Bytes word = b + 2 + i / 8 * 2;
    return grid_value(b, packed_field(b + 66, i / 16, 4), 0.25f,
                      coordinate(&iq2_xs_codebook, bits_at(word, 0, 9), i),
                      even_sign(word[1] >> 1, i));
}

static float iq2_s(Bytes b, int i) {
    int point = b[2 + i / 8] | packed_field(b + 66, i / 8, 2) << 8;
    return grid_value(b, packed_field(b + 74, i / 16, 4), 0.25f,
                      coordinate(&iq2_s_codebook, point, i), packed_field(b + 34, i, 1));
}

static float iq3_s(Bytes b, int i) {
    int point = b[2 + i / 4] | packed_field(b + 66, i / 4, 1) << 8;
    return grid_value(b, packed_field(b + 106, i / 32, 4), 2, coordinate(&iq3_s_codebook, point, i),
                      packed_field(b + 74, i, 1));
}

static float nudged_value(float unit, int scale, int point, int i, bool down) {
    return times(unit, 2 * scale + 1) *
           ((float)coordinate(&iq1_s_codebook, point, i) + (down ? -0.125f : 0.125f));
}

static float iq1_s(Bytes b, int i) {
    Bytes word = b + 34 + i / 32 * 2;
    int point = b[2 + i / 8] | bits_at(word, i % 32 / 8 * 3, 3) << 8;
    return nudged_value(half(b), bits_at(word, 12, 3), point, i, word[1] >> 7);
}

static float iq1_m(Bytes b, int i) {
    int unit = 0, high = packed_field(b + 32, i / 8, 4);
    for (int word = 0; word < 4; word++) unit |= (b[49 + 2 * word] >> 4) << 4 * word;
    int scale = bits_at(b + 48 + i / 64 * 2, i % 64 / 16 * 3, 3);
    return nudged_value(half_from(unit), scale, b[i / 8] | (high & 7) << 8, i, high >> 3);
}

// ---- Sixteen uneven levels ----

static const int8_t uneven_levels[16] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                         1,    13,   25,  38,  53,  69,  89,  113};

static float iq4_nl(Bytes b, int i) {
    return times(half(b), uneven_levels[plane(b + 2, i, 4, 16)]);
}

static float iq4_xs(Bytes b, int i) {
    int scale = packed_field(b + 4, i / 32, 4) | packed_field(b + 2, i / 32, 2) << 4;
    return times(times(half(b), scale - 32), uneven_levels[plane(b + 8, i, 4, 16)]);
}

// Twice a 4-bit float, with one zero only.
static int doubled_float4(int bits) {
    return (int)(2 * small_float_decode(SARD_FLOAT4_E2M1, (uint16_t)bits));
}

static float mxfp4(Bytes b, int i) {
    return times(ldexpf(1, b[0] - 128), doubled_float4(plane(b + 1, i, 4, 16)));
}

static float nvfp4(Bytes b, int i) {
    int code = b[i / 16], exponent = (code >> 3) & 15;
    float scale = ldexpf((float)((code & 7) + (exponent ? 8 : 0)), (exponent ? exponent : 1) - 11);
    return times(code == 127 ? 0 : scale, doubled_float4(plane(b + 4, i, 4, 8)));
}

// ---- One or two bits ----

// A byte is a fraction whose first base-3 digits are the elements.
static float tq1_0(Bytes b, int i) {
    static const int powers[] = {1, 3, 9, 27, 81};
    int start = i < 160 ? 0 : i < 240 ? 32 : 48, width = i < 160 ? 32 : i < 240 ? 16 : 4;
    int at = i - 5 * start;
    return times(half(b + 52), (uint8_t)(b[start + at % width] * powers[at / width]) * 3 / 256 - 1);
}

static float tq2_0(Bytes b, int i) { return times(half(b + 64), plane(b, i, 2, 32) - 1); }
static float q1_0(Bytes b, int i) { return packed_field(b + 2, i, 1) ? half(b) : -half(b); }
static float q2_0(Bytes b, int i) { return times(half(b), packed_field(b + 2, i, 2) - 1); }

// ---- The operator ----

typedef struct {
    const char *name;
    float (*element)(Bytes block, int i);
    int elements, bytes; // Of a block.
} Format;

enum { MAX_BLOCK = 256 };

#define GGUF(name, elements, bytes) {"gguf:" #name, name, elements, bytes}
static const Format formats[] = {
    GGUF(q4_0, 32, 18),     GGUF(q4_1, 32, 20),    GGUF(q5_0, 32, 22),   GGUF(q5_1, 32, 24),
    GGUF(q8_0, 32, 34),     GGUF(q8_1, 32, 36),    GGUF(q2_k, 256, 84),  GGUF(q3_k, 256, 110),
    GGUF(q4_k, 256, 144),   GGUF(q5_k, 256, 176),  GGUF(q6_k, 256, 210), GGUF(q8_k, 256, 292),
    GGUF(iq2_xxs, 256, 66), GGUF(iq2_xs, 256, 74), GGUF(iq2_s, 256, 82), GGUF(iq3_xxs, 256, 98),
    GGUF(iq3_s, 256, 110),  GGUF(iq1_s, 256, 50),  GGUF(iq1_m, 256, 56), GGUF(iq4_nl, 32, 18),
    GGUF(iq4_xs, 256, 136), GGUF(mxfp4, 32, 17),   GGUF(nvfp4, 64, 36),  GGUF(tq1_0, 256, 54),
    GGUF(tq2_0, 256, 66),   GGUF(q1_0, 128, 18),   GGUF(q2_0, 64, 18)};

typedef struct {
    String format;
    Integers shape;
    ElementType output_dtype;
    const Format *known;
} DequantizePacked;

static const Field packed_fields[] = {{FIELD(DequantizePacked, format), .required = true},
                                      {FIELD(DequantizePacked, shape), .required = true},
                                      {FIELD(DequantizePacked, output_dtype)},
                                      {0}};

static Status packed_prepare(Arena *arena, void *attributes, Error *error) {
    (void)arena;
    DequantizePacked *packed = attributes;
    packed->known = NULL;
    for (size_t i = 0; i < COUNT_OF(formats); i++)
        if (text_equal(formats[i].name, packed->format.bytes)) packed->known = &formats[i];
    if (!packed->known)
        return error_set(error, SARD_UNSUPPORTED, "it has the unknown format '%s'",
                         packed->format.bytes);
    Integers shape = packed->shape;
    TRY(dims_check(shape.items, (int64_t)shape.count, error));
    REQUIRE(shape.count > 0 && shape.items[shape.count - 1] % packed->known->elements == 0, error,
            "shape is %s, expected a last dimension that is a multiple of %d",
            dims_text(shape.items, (int)shape.count).text, packed->known->elements);
    return SARD_OK;
}

static Status packed_type(const ShapeCall *call, Error *error) {
    ElementType type = call->outputs[0].type =
        ((const DequantizePacked *)call->attributes)->output_dtype;
    REQUIRE(type_in(type, TYPES_FLOAT) && element_size(type) > 1, error,
            "output_dtype must be float, float16, bfloat16 or double");
    return SARD_OK;
}

static Status packed_shape(const ShapeCall *call, Error *error) {
    const DequantizePacked *packed = call->attributes;
    Tensor output =
        tensor_dense(packed->output_dtype, (int)packed->shape.count, packed->shape.items, NULL);
    shape_from_tensor(&call->outputs[0], &output);
    int64_t bytes = output.count / packed->known->elements * packed->known->bytes;
    return EXPECT_DIMS(&call->inputs[0], "x", error, dim_integer(bytes));
}

static Status packed_reference(const RunCall *call, Error *error) {
    (void)error;
    const Format *format = ((const DequantizePacked *)call->attributes)->known;
    const Tensor *output = &call->outputs[0];
    Bytes block = call->inputs[0].data;
    for (int64_t first = 0; first < output->count;
         first += format->elements, block += format->bytes) {
        float values[MAX_BLOCK];
        for (int i = 0; i < format->elements; i++) values[i] = format->element(block, i);
        elements_convert(SARD_FLOAT32, values, output->type,
                         (char *)output->data + (size_t)first * element_size(output->type),
                         (size_t)format->elements);
    }
    return SARD_OK;
}

const Operator packed_operators[] = {
    {"DequantizePacked", .opsets = {29, OPSET_LATEST}, .signature = "x:uint8 -> own",
     ATTRIBUTES(DequantizePacked, packed_fields, .output_dtype = SARD_FLOAT32),
     .prepare = packed_prepare, .type = packed_type, .shape = packed_shape,
     .reference = packed_reference},
    {0},
};
