// Pack and Unpack: small codes as the digits of groups, and the groups as a stream of bits.
#include "ops/expect.h"
#include "ops/tensor/lists.h"

#include <inttypes.h>

typedef struct {
    int64_t axis, bits, radix, group_size;
    ElementType output_type;
    // Derived, whichever way the attributes spell them.
    uint64_t base, limit; // Of a digit, and what every group lies below.
    int digits, group_bits;
} Packing;

static const Field pack_fields[] = {{FIELD(Packing, output_type)}, {FIELD(Packing, axis)},
                                    {FIELD(Packing, bits)},        {FIELD(Packing, radix)},
                                    {FIELD(Packing, group_size)},  {0}};

static Status packing_prepare(Arena *arena, void *attributes, Error *error) {
    (void)arena;
    Packing *packing = attributes;
    int64_t radix = packing->radix, digits = packing->group_size, limit = 1;
    bool by_bits = packing->bits != INTEGER_ABSENT;
    REQUIRE(by_bits == (radix == INTEGER_ABSENT) && by_bits == (digits == INTEGER_ABSENT), error,
            "it needs either the attribute 'bits', or both 'radix' and 'group_size'");
    if (by_bits) {
        REQUIRE(packing->bits >= 1 && packing->bits <= 8, error,
                "bits is %" PRId64 ", expected 1 to 8", packing->bits);
        radix = (int64_t)1 << packing->bits;
        digits = 1;
    }
    REQUIRE(radix >= 2 && radix <= 256, error, "radix is %" PRId64 ", expected 2 to 256", radix);
    bool fits = digits >= 1;
    for (int64_t i = 0; fits && i < digits; i++)
        fits = !__builtin_mul_overflow(limit, radix, &limit);
    REQUIRE(fits, error, "group_size is %" PRId64 ", expected 1 to as many digits as 63 bits hold",
            digits);
    REQUIRE(packing->output_type == SARD_UINT8 || packing->output_type == SARD_UINT32, error,
            "output_type is %s, expected uint8 or uint32", element_name(packing->output_type));
    packing->base = (uint64_t)radix;
    packing->limit = (uint64_t)limit;
    packing->digits = (int)digits;
    packing->group_bits = 64 - __builtin_clzll(packing->limit - 1);
    return SARD_OK;
}

static Dim word_count(const Packing *packing, Dim codes, ElementType word) {
    Dim groups = dim_divide_up(codes, dim_integer(packing->digits));
    return dim_divide_up(dim_multiply(groups, dim_integer(packing->group_bits)),
                         dim_integer(element_infos[word].bits));
}

// One line of words, with a place in its bits.
typedef struct {
    const Tensor *words;
    int64_t start, stride, position;
} Stream;

static int64_t next_bit(Stream *stream, int *shift) {
    int bits = element_infos[stream->words->type].bits;
    *shift = (int)(stream->position % bits);
    return stream->start + stream->position++ / bits * stream->stride;
}

static void write_group(Stream *stream, uint64_t group, int bit_count) {
    for (int i = 0, shift; i < bit_count; i++) {
        void *word = element_at(stream->words, next_bit(stream, &shift));
        uint32_t bit = (uint32_t)(group >> i & 1) << shift;
        if (stream->words->type == SARD_UINT8) *(uint8_t *)word |= bit;
        else *(uint32_t *)word |= bit;
    }
}

static uint64_t read_group(Stream *stream, int bit_count) {
    uint64_t group = 0;
    for (int i = 0, shift; i < bit_count; i++) {
        const void *word = element_at(stream->words, next_bit(stream, &shift));
        uint64_t bits =
            stream->words->type == SARD_UINT8 ? *(const uint8_t *)word : *(const uint32_t *)word;
        group |= (bits >> shift & 1) << i;
    }
    return group;
}

static Status pack_type(const ShapeCall *call, Error *error) {
    (void)error;
    call->outputs[0].type = ((const Packing *)call->attributes)->output_type;
    return SARD_OK;
}

static Status pack_shape(const ShapeCall *call, Error *error) {
    const Packing *packing = call->attributes;
    Shape *output = &call->outputs[0];
    shape_copy_dims(output, &call->inputs[0]);
    TRY(axis_check(packing->axis, output->rank, error));
    Dim *size = &output->dims[axis_wrap(packing->axis, output->rank)];
    *size = word_count(packing, *size, packing->output_type);
    return SARD_OK;
}

static Status pack_reference(const RunCall *call, Error *error) {
    const Packing *packing = call->attributes;
    const Tensor *output = &call->outputs[0];
    Lines lines = lines_along(&call->inputs[0], packing->axis);
    Lines words = lines_along(output, packing->axis);
    elements_fill(output, 0, output->count, NULL);
    for (int64_t line = 0; line < lines.count; line++) {
        const uint8_t *codes = element_at(&call->inputs[0], line_start(&lines, line));
        Stream stream = {output, line_start(&words, line), words.stride, 0};
        for (int64_t first = 0; first < lines.length; first += packing->digits) {
            uint64_t group = 0;
            for (int64_t i = minimum(first + packing->digits, lines.length) - 1; i >= first; i--) {
                uint8_t code = codes[i * lines.stride];
                REQUIRE(code < packing->base, error, "a code is %d, expected one below %" PRIu64,
                        code, packing->base);
                group = group * packing->base + code;
            }
            write_group(&stream, group, packing->group_bits);
        }
    }
    return SARD_OK;
}

static Status unpack_shape(const ShapeCall *call, Error *error) {
    const Packing *packing = call->attributes;
    const Shape *input = &call->inputs[0];
    TRY(axis_check(packing->axis, input->rank, error));
    TRY(expect_single(&call->inputs[1], "count", error));
    int axis = axis_wrap(packing->axis, input->rank);
    Dim count = shape_element(&call->inputs[1], 0), words = word_count(packing, count, input->type);
    REQUIRE(!dim_is_invalid(words) && !dim_differs(words, input->dims[axis]), error,
            "%s codes take %s words, but axis %d of the input has %s", dim_text(count).text,
            dim_text(words).text, axis, dim_text(input->dims[axis]).text);
    shape_copy_dims(&call->outputs[0], input);
    call->outputs[0].dims[axis] = count;
    return SARD_OK;
}

static Status unpack_reference(const RunCall *call, Error *error) {
    const Packing *packing = call->attributes;
    Lines words = lines_along(&call->inputs[0], packing->axis);
    Lines lines = lines_along(&call->outputs[0], packing->axis);
    for (int64_t line = 0; line < lines.count; line++) {
        uint8_t *codes = element_at(&call->outputs[0], line_start(&lines, line));
        Stream stream = {&call->inputs[0], line_start(&words, line), words.stride, 0};
        uint64_t group = 0;
        for (int64_t i = 0; i < lines.length; i++, group /= packing->base) {
            if (i % packing->digits == 0) group = read_group(&stream, packing->group_bits);
            REQUIRE(group < packing->limit, error,
                    "a packed group is %" PRIu64 ", expected one below %" PRIu64, group,
                    packing->limit);
            codes[i * lines.stride] = (uint8_t)(group % packing->base);
        }
    }
    return SARD_OK;
}

#define PACKING(table)                                                             \
    ATTRIBUTES(Packing, table, -1, INTEGER_ABSENT, INTEGER_ABSENT, INTEGER_ABSENT, \
               .output_type = SARD_UINT8),                                         \
        .prepare = packing_prepare

const Operator pack_operators[] = {
    {"Pack", .signature = "X:uint8 -> own", .flags = OPERATOR_KEEPS_RANK, PACKING(pack_fields),
     .type = pack_type, .shape = pack_shape, .reference = pack_reference},
    {"Unpack", .signature = "X:T count:int64! -> uint8",
     .types = TYPE_BIT(SARD_UINT8) | TYPE_BIT(SARD_UINT32),
     .flags = OPERATOR_SYMBOLIC | OPERATOR_KEEPS_RANK, PACKING(&pack_fields[1]),
     .shape = unpack_shape, .reference = unpack_reference},
    {0},
};
