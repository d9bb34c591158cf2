// Casts: between numbers, to and from text, and of bare bits.
#include "ops/infer.h"
#include "ops/tensor/functions.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef enum { ROUND_UP, ROUND_DOWN, ROUND_NEAREST } RoundMode;

typedef struct {
    Formula formula;
    ElementType to;
    bool saturate;
    RoundMode round_mode; // For float8e8m0 alone.
} Cast;

static const char *const round_modes[] = {"up", "down", "nearest", NULL};

static const Field cast_fields[] = {{FIELD(Cast, to), .required = true},
                                    {FIELD(Cast, saturate)},
                                    {CHOICE("round_mode", Cast, round_mode, round_modes)},
                                    {0}};

#define TYPES_CASTABLE (TYPES_NUMBER | TYPE_BIT(SARD_BOOL) | TYPE_BIT(SARD_STRING))

// Whether the result differs from what elements_convert gives.
static bool has_own_rounding(const Cast *cast) {
    if (cast->to == SARD_FLOAT8_E8M0) return true;
    return !cast->saturate && cast->to >= SARD_FLOAT8_E4M3FN && cast->to <= SARD_FLOAT8_E5M2FNUZ;
}

const Formula *node_formula(const Node *node) {
    if (!node || !node->entry || !(node->entry->flags & OPERATOR_ELEMENTWISE)) return NULL;
    const Formula *formula = node->attributes;
    if (!node_is(node, "Cast")) return formula;
    const Cast *cast = node->attributes;
    bool has_text = cast->to == SARD_STRING || node->inputs[0]->shape.type == SARD_STRING;
    return has_text || has_own_rounding(cast) ? NULL : formula;
}

static Status cast_type(const ShapeCall *call, Error *error) {
    const Cast *cast = call->attributes;
    REQUIRE(type_in(cast->to, TYPES_CASTABLE), error,
            "it casts to %s, expected a real number, bool or string", element_name(cast->to));
    call->outputs[0].type = cast->to;
    return SARD_OK;
}

// Rounds to a power of two, where the mode is not the encoder's own.
static double round_exponent(double number, RoundMode mode) {
    if (mode == ROUND_NEAREST || number == 0 || !isfinite(number)) return number;
    int exponent;
    bool exact = frexp(fabs(number), &exponent) == 0.5;
    return ldexp(1, exponent - (exact || mode == ROUND_DOWN));
}

static void store_number(const Cast *cast, double number, void *target) {
    if (cast->to == SARD_FLOAT8_E8M0) number = round_exponent(number, cast->round_mode);
    if (has_own_rounding(cast))
        *(uint8_t *)target = (uint8_t)small_float_encode(cast->to, number, cast->saturate);
    else elements_convert(SARD_FLOAT64, &number, cast->to, target, 1);
}

// Eight digits, and these words for what is not finite, are what ONNX Runtime writes.
static String element_to_text(const Tensor *input, size_t index, Arena *arena) {
    Label label = {""};
    if (input->type == SARD_UINT64) {
        label_append(&label, "%" PRIu64, ((const uint64_t *)input->data)[index]);
    } else if (!type_in(input->type, TYPES_FLOAT)) {
        label_append(&label, "%" PRId64, element_integer(input->type, input->data, index));
    } else {
        double number = element_number(input->type, input->data, index);
        if (isfinite(number)) label = number_text(number, 8);
        else label_append(&label, "%s", isnan(number) ? "NaN" : number < 0 ? "-INF" : "INF");
    }
    size_t length = strlen(label.text);
    return (String){arena_text(arena, label.text, length), length};
}

// Whether a parser read something, and stopped with nothing but spaces left.
static bool is_all_read(const char *text, size_t length, const char *stop) {
    return stop != text && stop + strspn(stop, " \t\r\n") == text + length;
}

// A double cannot hold every 64-bit integer, so whole numbers are read as such.
static bool parse_integer(const char *text, size_t length, ElementType to, void *target) {
    char *stop;
    errno = 0;
    uint64_t integer = strtoull(text, &stop, 10);
    if (errno || !is_all_read(text, length, stop)) return false;
    elements_convert(SARD_UINT64, &integer, to, target, 1);
    return true;
}

static Status element_from_text(const Cast *cast, String string, void *target, Arena *arena,
                                Error *error) {
    const char *text = arena_text(arena, string.bytes, string.length), *stop;
    if (type_in(cast->to, TYPES_INTEGER) && parse_integer(text, string.length, cast->to, target))
        return SARD_OK;
    double number = number_parse(text, &stop);
    REQUIRE(is_all_read(text, string.length, stop), error,
            "the text '%.60s' cannot be cast to %s, since it is not a number", text,
            element_name(cast->to));
    store_number(cast, number, target);
    return SARD_OK;
}

static Status cast_reference(const RunCall *call, Error *error) {
    const Cast *cast = call->attributes;
    const Tensor *input = &call->inputs[0], *output = &call->outputs[0];
    if (input->type == output->type) {
        tensor_copy(input, output);
        return SARD_OK;
    }
    if (node_formula(call->node)) {
        elements_convert(input->type, input->data, cast->to, output->data, (size_t)input->count);
        return SARD_OK;
    }
    for (size_t i = 0; i < (size_t)input->count; i++) {
        void *target = (char *)output->data + i * element_size(cast->to);
        if (cast->to == SARD_STRING) *(String *)target = element_to_text(input, i, call->scratch);
        else if (input->type == SARD_STRING)
            TRY(element_from_text(cast, ((String *)input->data)[i], target, call->scratch, error));
        else store_number(cast, element_number(input->type, input->data, i), target);
    }
    return SARD_OK;
}

static Status cast_like_lower(const LowerCall *call, Error *error) {
    (void)error;
    Cast cast = *(const Cast *)call->attributes;
    cast.to = call->inputs[1]->shape.type;
    return lower_to(call, VALUES(call->inputs[0]), "Cast", &cast);
}

// Opset 1 named the type, in capitals.
typedef struct {
    String to;
} OldCast;

static const Field old_cast_fields[] = {{FIELD(OldCast, to), .required = true}, {0}};

static Status old_cast_lower(const LowerCall *call, Error *error) {
    String to = ((const OldCast *)call->attributes)->to;
    char *name = arena_text(call->builder->graph->arena, to.bytes, to.length);
    for (char *letter = name; *letter; letter++)
        if (*letter >= 'A' && *letter <= 'Z') *letter += 'a' - 'A';
    ElementType type = element_from_name(name, strlen(name));
    REQUIRE(type, error, "attribute 'to' is '%s', which names no element type", to.bytes);
    call->outputs[0] = emit(call->builder, VALUES(call->inputs[0]), "Cast to=%d", type);
    return SARD_OK;
}

typedef struct {
    ElementType to;
} BitCast;

static const Field bit_cast_fields[] = {{FIELD(BitCast, to), .required = true}, {0}};

static Status bit_cast_type(const ShapeCall *call, Error *error) {
    const BitCast *cast = call->attributes;
    const ElementInfo *from = &element_infos[call->inputs[0].type], *to = &element_infos[cast->to];
    REQUIRE(from->bits == to->bits, error, "%s has %d bits, expected %d like the input's %s",
            to->name, to->bits, from->bits, from->name);
    call->outputs[0].type = cast->to;
    return SARD_OK;
}

static Status bit_cast_reference(const RunCall *call, Error *error) {
    (void)error;
    tensor_copy(&call->inputs[0], &call->outputs[0]);
    return SARD_OK;
}

#define CAST_ATTRIBUTES(table) ATTRIBUTES(Cast, table, {FUNCTION_CAST, 0, 0}, .saturate = true)

const Operator cast_operators[] = {
    {"Cast", .opsets = {1, 5}, .signature = "input:T -> own", .types = TYPES_CASTABLE,
     ATTRIBUTES(OldCast, old_cast_fields, {0}), .lower = old_cast_lower},
    {"Cast", .opsets = {6, OPSET_LATEST}, .signature = "input:T -> own", .types = TYPES_CASTABLE,
     .flags = OPERATOR_ELEMENTWISE, CAST_ATTRIBUTES(cast_fields), .type = cast_type,
     .shape = shape_like_input, .reference = cast_reference},
    {"CastLike", .signature = "input:T target_type:tensor -> own", .types = TYPES_CASTABLE,
     CAST_ATTRIBUTES(&cast_fields[1]), .lower = cast_like_lower},
    {"BitCast", .signature = "input:T -> own", .types = TYPES_ALL & ~TYPE_BIT(SARD_STRING),
     ATTRIBUTES(BitCast, bit_cast_fields, 0), .type = bit_cast_type, .shape = shape_like_input,
     .reference = bit_cast_reference},
    {0},
};
