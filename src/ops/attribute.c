#include "ops/operator.h"

#include <inttypes.h>
#include <string.h>

typedef struct {
    const char *description;
    AttributeKind given_as;
    size_t size; // Of the member.
} KindInfo;

static const KindInfo kinds[] = {
    [ATTRIBUTE_INTEGER] = {"an integer", ATTRIBUTE_INTEGER, sizeof(int64_t)},
    [ATTRIBUTE_NUMBER] = {"a float", ATTRIBUTE_NUMBER, sizeof(float)},
    [ATTRIBUTE_TEXT] = {"a string", ATTRIBUTE_TEXT, sizeof(String)},
    [ATTRIBUTE_INTEGERS] = {"a list of integers", ATTRIBUTE_INTEGERS, sizeof(Integers)},
    [ATTRIBUTE_NUMBERS] = {"a list of floats", ATTRIBUTE_NUMBERS, sizeof(Numbers)},
    [ATTRIBUTE_TEXTS] = {"a list of strings", ATTRIBUTE_TEXTS, sizeof(Texts)},
    [ATTRIBUTE_TENSOR] = {"a tensor", ATTRIBUTE_TENSOR, sizeof(Datum *)},
    [ATTRIBUTE_GRAPH] = {"a graph", ATTRIBUTE_GRAPH, sizeof(Graph *)},
    [ATTRIBUTE_TYPE] = {"a type", ATTRIBUTE_TYPE, sizeof(Shape *)},
    [ATTRIBUTE_FLAG] = {"an integer", ATTRIBUTE_INTEGER, sizeof(bool)},
    [ATTRIBUTE_ELEMENT] = {"an integer", ATTRIBUTE_INTEGER, sizeof(ElementType)},
    [ATTRIBUTE_CHOICE] = {"a string", ATTRIBUTE_TEXT, sizeof(int)},
    [ATTRIBUTE_IGNORED] = {"anything", ATTRIBUTE_IGNORED, 0},
};

const Field *attribute_field(const Operator *entry, const char *name) {
    for (const Field *field = entry->fields; field && field->name; field++)
        if (text_equal(field->name, name)) return field;
    return NULL;
}

static Status store_choice(const Field *field, const char *word, int *member, Error *error) {
    for (*member = 0; field->choices[*member]; ++*member)
        if (text_equal(field->choices[*member], word)) return SARD_OK;
    error_format(error, SARD_INVALID_MODEL, "attribute '%s' is '%s', expected one of ", field->name,
                 word);
    for (int i = 0; field->choices[i]; i++)
        error_append(error, "%s'%s'", i ? ", " : "", field->choices[i]);
    return error->code;
}

static bool is_list(AttributeKind kind) {
    return kind == ATTRIBUTE_INTEGERS || kind == ATTRIBUTE_NUMBERS || kind == ATTRIBUTE_TEXTS;
}

static Status store(Arena *arena, const Field *field, Attribute given, void *member, Error *error) {
    if (field->kind == ATTRIBUTE_IGNORED) return SARD_OK;
    // Writers often mistake the kind of a whole number or of an empty list.
    if (field->kind == ATTRIBUTE_NUMBER && given.kind == ATTRIBUTE_INTEGER)
        given = (Attribute){.kind = ATTRIBUTE_NUMBER, .number = (float)given.integer};
    if (is_list(field->kind) && is_list(given.kind) && given.integers.count == 0)
        given = (Attribute){.kind = field->kind, .integers = {ARENA_NEW(arena, int64_t), 0}};
    REQUIRE(given.kind == kinds[field->kind].given_as, error, "attribute '%s' is %s, expected %s",
            field->name, kinds[given.kind].description, kinds[field->kind].description);

    if (field->kind == ATTRIBUTE_CHOICE)
        return store_choice(field, given.text.bytes, member, error);
    if (field->kind == ATTRIBUTE_FLAG) {
        *(bool *)member = given.integer != 0;
    } else if (field->kind == ATTRIBUTE_ELEMENT) {
        REQUIRE(element_is_valid(given.integer) || (given.integer == 0 && !field->required), error,
                "attribute '%s' is %" PRId64 ", which names no element type", field->name,
                given.integer);
        *(ElementType *)member = (ElementType)given.integer;
    } else {
        memcpy(member, &given.integer, kinds[field->kind].size);
    }
    return SARD_OK;
}

static bool is_given(const char *name, const Attribute *given, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (text_equal(given[i].name, name)) return true;
    return false;
}

Status attributes_copy(Arena *arena, const Operator *entry, const void *source, void **attributes,
                       Error *error) {
    *attributes = arena_copy(arena, source ? source : entry->defaults, 1, entry->attributes_size);
    return entry->prepare ? entry->prepare(arena, *attributes, error) : SARD_OK;
}

Status attributes_parse(Arena *arena, const Operator *entry, const Attribute *given, size_t count,
                        bool allow_fused, void **attributes, Error *error) {
    char *members = arena_copy(arena, entry->defaults, 1, entry->attributes_size);
    *attributes = members;
    for (size_t i = 0; i < count; i++) {
        if (text_starts_with(given[i].name, "__")) continue; // ONNX leaves these to tools.
        const Field *field = attribute_field(entry, given[i].name);
        if (!field || (field->fused && !allow_fused))
            return error_set(error, SARD_UNSUPPORTED, "it has the unknown attribute '%s'",
                             given[i].name);
        TRY(store(arena, field, given[i], members + field->offset, error));
        // A Constant's tensor becomes a constant of the graph, which can stay transient.
        if (field->kind == ATTRIBUTE_TENSOR && !text_equal(entry->name, "Constant"))
            datum_data(given[i].tensor);
    }
    for (const Field *field = entry->fields; field && field->name; field++)
        REQUIRE(!field->required || is_given(field->name, given, count), error,
                "the required attribute '%s' is missing", field->name);
    return entry->prepare ? entry->prepare(arena, members, error) : SARD_OK;
}

static bool bytes_equal(const void *a, size_t a_size, const void *b, size_t b_size) {
    return a_size == b_size && (a == b || a_size == 0 || memcmp(a, b, a_size) == 0);
}

static bool strings_equal(const String *a, const String *b, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (!bytes_equal(a[i].bytes, a[i].length, b[i].bytes, b[i].length)) return false;
    return true;
}

static bool tensors_equal(const Datum *a, const Datum *b) {
    if (!a || !b) return a == b;
    const Tensor *x = &a->tensor, *y = &b->tensor;
    if (x->type != y->type || !tensor_same_dims(x, y)) return false;
    if (x->type == SARD_STRING) return strings_equal(x->data, y->data, (size_t)x->count);
    return bytes_equal(x->data, tensor_bytes(x), y->data, tensor_bytes(y));
}

static Attribute load(const Field *field, const void *attributes) {
    Attribute attribute = {.name = field->name, .kind = kinds[field->kind].given_as};
    if (field->kind == ATTRIBUTE_IGNORED) return attribute; // Its operator may have no struct.
    const void *member = (const char *)attributes + field->offset;
    if (field->kind == ATTRIBUTE_FLAG) {
        attribute.integer = *(const bool *)member;
    } else if (field->kind == ATTRIBUTE_ELEMENT) {
        attribute.integer = *(const ElementType *)member;
    } else if (field->kind == ATTRIBUTE_CHOICE) {
        // A default may lie beyond the names, to stand for "not given".
        int chosen = *(const int *)member, i = 0;
        while (i != chosen && field->choices[i]) i++;
        const char *word = field->choices[i] ? field->choices[i] : "";
        attribute.text = (String){word, strlen(word)};
    } else {
        memcpy(&attribute.integer, member, kinds[field->kind].size);
    }
    return attribute;
}

static bool field_equal(const Field *field, const void *first, const void *second) {
    Attribute a = load(field, first), b = load(field, second);
    size_t count = a.integers.count;
    if (is_list(a.kind) && (count != b.integers.count || !a.integers.items != !b.integers.items))
        return false;
    switch (a.kind) {
    case ATTRIBUTE_TEXT: return strings_equal(&a.text, &b.text, 1);
    case ATTRIBUTE_TEXTS: return strings_equal(a.texts.items, b.texts.items, count);
    case ATTRIBUTE_TENSOR: return tensors_equal(a.tensor, b.tensor);
    case ATTRIBUTE_INTEGERS: count *= sizeof(int64_t); break;
    case ATTRIBUTE_NUMBERS: count *= sizeof(float); break;
    default: return bytes_equal(&a.integer, kinds[a.kind].size, &b.integer, kinds[a.kind].size);
    }
    return bytes_equal(a.integers.items, count, b.integers.items, count);
}

bool attribute_export(const Operator *entry, const void *attributes, const Field *field,
                      Attribute *attribute) {
    *attribute = load(field, attributes);
    return field->required || !field_equal(field, attributes, entry->defaults);
}

bool attributes_equal(const Operator *entry, const void *a, const void *b) {
    for (const Field *field = entry->fields; field && field->name; field++)
        if (!field_equal(field, a, b)) return false;
    return true;
}
