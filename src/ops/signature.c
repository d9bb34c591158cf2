// Reads the signatures that operator.h describes, and checks a node's types against them.
#include "ops/operator.h"

#include <string.h>

// One input or output of a signature.
typedef struct {
    String name, class;
    bool optional, repeats, deciding;
} Port;

typedef struct {
    const char *name;
    TypeSet types;
    const char *description;
} Class;

static const Class classes[] = {
    {"index", TYPES_INDEX, "int32 or int64"},       {"integer", TYPES_INTEGER, "an integer type"},
    {"real", TYPES_FLOAT, "a floating-point type"}, {"number", TYPES_NUMBER, "a numeric type"},
    {"U", TYPES_NUMBER, "a numeric type"},          {"tensor", TYPES_ALL, "any type"},
};

// Reads the next port; false at the arrow or the end.
static bool next_port(const char **cursor, Port *port) {
    const char *text = *cursor + strspn(*cursor, " ");
    if (*text == '\0' || *text == '-') return false;
    size_t length = strcspn(text, ":?*! ");
    *port = (Port){.name = {text, length}, .class = {text, length}};
    text += length;
    if (*text == ':') {
        port->class = (String){text + 1, strcspn(text + 1, "?*! ")};
        text += 1 + port->class.length;
    }
    for (; *text && *text != ' '; text++) {
        port->optional |= *text == '?';
        port->repeats |= *text == '*';
        port->deciding |= *text == '!';
    }
    *cursor = text;
    return true;
}

static const char *outputs_of(const Operator *entry) { return strstr(entry->signature, "->") + 2; }

static bool class_is(const Port *port, const char *name) {
    return strlen(name) == port->class.length &&
           memcmp(name, port->class.bytes, port->class.length) == 0;
}

Signature operator_signature(const Operator *entry) {
    Signature signature = {0};
    Port port;
    for (const char *cursor = entry->signature; next_port(&cursor, &port);) {
        signature.deciding |= (uint32_t)port.deciding << signature.input_count;
        signature.moved |= (uint32_t)class_is(&port, "T") << signature.input_count;
        signature.inputs_repeat = port.repeats;
        signature.input_count++;
    }
    for (const char *cursor = outputs_of(entry); next_port(&cursor, &port);) {
        signature.optional_outputs |= (uint32_t)port.optional << signature.output_count;
        signature.outputs_repeat = port.repeats;
        signature.output_count++;
    }
    return signature;
}

static Class class_of(const Operator *entry, const Port *port) {
    if (class_is(port, "T")) {
        TypeSet types = entry->types ? entry->types : TYPES_ALL;
        for (size_t i = 0; i < COUNT_OF(classes); i++)
            if (classes[i].types == types) return classes[i];
        return (Class){.types = types};
    }
    for (size_t i = 0; i < COUNT_OF(classes); i++)
        if (class_is(port, classes[i].name)) return classes[i];
    return (Class){.types = TYPE_BIT(element_from_name(port->class.bytes, port->class.length))};
}

static Status refuse_type(const Port *port, const Shape *input, Class class, Error *error) {
    error_format(error, SARD_INVALID_MODEL, "input '%.*s' is %s, expected a tensor of ",
                 (int)port->name.length, port->name.bytes, shape_type_text(input).text);
    if (class.description) return error_append(error, "%s", class.description);
    const char *separator = "";
    for (int type = 1; type < ELEMENT_TYPE_COUNT; type++) {
        if (!type_in(type, class.types)) continue;
        error_append(error, "%s%s", separator, element_name(type));
        separator = " or ";
    }
    return error->code;
}

// The types that T and U have taken.
typedef struct {
    ElementType t, u;
} Shared;

static ElementType *shared_type(Shared *shared, const Port *port) {
    return class_is(port, "T") ? &shared->t : class_is(port, "U") ? &shared->u : NULL;
}

static Status check_input(const Operator *entry, const Port *port, const Shape *input,
                          Shared *shared, Error *error) {
    if (!input || !shape_is_present(input)) {
        REQUIRE(port->optional, error, "the required input '%.*s' is missing",
                (int)port->name.length, port->name.bytes);
        return SARD_OK;
    }
    if (class_is(port, "any")) return SARD_OK;
    Class class = class_of(entry, port);
    if (input->kind != SARD_TENSOR || !type_in(input->type, class.types))
        return refuse_type(port, input, class, error);

    ElementType *type = shared_type(shared, port);
    if (!type) return SARD_OK;
    REQUIRE(!*type || *type == input->type, error,
            "input '%.*s' holds %s, expected %s like the input before it", (int)port->name.length,
            port->name.bytes, element_name(input->type), element_name(*type));
    *type = input->type;
    return SARD_OK;
}

Status signature_apply(const Operator *entry, const Shape *inputs, int input_count, Shape *outputs,
                       int output_count, Error *error) {
    Shared shared = {SARD_UNDEFINED, SARD_UNDEFINED};
    Port port;
    int i = 0;
    for (const char *cursor = entry->signature; next_port(&cursor, &port);) {
        do TRY(check_input(entry, &port, i < input_count ? &inputs[i] : NULL, &shared, error));
        while (++i < input_count && port.repeats);
    }
    REQUIRE(i >= input_count, error, "it has %d inputs, expected at most %d", input_count, i);

    i = 0;
    for (const char *cursor = outputs_of(entry); i < output_count && next_port(&cursor, &port);) {
        const ElementType *type = shared_type(&shared, &port);
        do
            outputs[i] = shape_unranked(
                type ? *type : element_from_name(port.class.bytes, port.class.length));
        while (++i < output_count && port.repeats);
    }
    REQUIRE(i >= output_count, error, "it has %d outputs, expected at most %d", output_count, i);
    return SARD_OK;
}
