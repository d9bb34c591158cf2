// Attributes. Each operator keeps its own in a struct, and describes that struct by a table of
// fields, from which they are parsed, checked, compared and written.
#pragma once

#include "ir/graph.h"

// A list that is left out has NULL items.
typedef struct {
    const int64_t *items;
    size_t count;
} Integers;
typedef struct {
    const float *items;
    size_t count;
} Numbers;
typedef struct {
    const String *items; // Each also ends with a NUL.
    size_t count;
} Texts;

// The default of an integer that has none. For a number, NAN serves.
#define INTEGER_ABSENT INT64_MIN

// The struct member's type stands beside each kind.
typedef enum {
    ATTRIBUTE_INTEGER,  // int64_t
    ATTRIBUTE_NUMBER,   // float
    ATTRIBUTE_TEXT,     // String, which also ends with a NUL
    ATTRIBUTE_INTEGERS, // Integers
    ATTRIBUTE_NUMBERS,  // Numbers
    ATTRIBUTE_TEXTS,    // Texts
    ATTRIBUTE_TENSOR,   // Datum *, dense, held by the graph's arena, and not transient once parsed
    ATTRIBUTE_GRAPH,    // Graph *
    ATTRIBUTE_TYPE,     // const Shape *
    // The rest are for fields alone.
    ATTRIBUTE_FLAG,    // bool, from an integer
    ATTRIBUTE_ELEMENT, // ElementType, from an integer
    ATTRIBUTE_CHOICE,  // An enum, from text
    ATTRIBUTE_IGNORED, // No member: accepted, and without effect by its own definition
} AttributeKind;

// An attribute as a model gives it. What it points to lasts as long as the graph.
typedef struct {
    const char *name;
    AttributeKind kind;
    union {
        int64_t integer;
        float number;
        String text;
        Integers integers;
        Numbers numbers;
        Texts texts;
        Datum *tensor;
        Graph *graph;
        const Shape *type;
    };
} Attribute;

typedef struct {
    const char *name; // NULL ends the table.
    AttributeKind kind;
    size_t offset;
    bool required;
    bool fused;                 // Sard's own addition to a standard operator.
    const char *const *choices; // The enum's names in order, then NULL.
} Field;

#define FIELD_KIND(Struct, member)     \
    _Generic(((Struct *)0)->member,    \
        int64_t: ATTRIBUTE_INTEGER,    \
        float: ATTRIBUTE_NUMBER,       \
        String: ATTRIBUTE_TEXT,        \
        Integers: ATTRIBUTE_INTEGERS,  \
        Numbers: ATTRIBUTE_NUMBERS,    \
        Texts: ATTRIBUTE_TEXTS,        \
        Datum *: ATTRIBUTE_TENSOR,     \
        Graph *: ATTRIBUTE_GRAPH,      \
        const Shape *: ATTRIBUTE_TYPE, \
        bool: ATTRIBUTE_FLAG,          \
        ElementType: ATTRIBUTE_ELEMENT)

// Each fills in part of a Field: {FIELD(Concat, axis), .required = true}.
#define FIELD(Struct, member) FIELD_NAMED(#member, Struct, member)
#define FIELD_NAMED(text, Struct, member) \
    .name = (text), .kind = FIELD_KIND(Struct, member), .offset = offsetof(Struct, member)
#define CHOICE(text, Struct, member, names) \
    .name = (text), .kind = ATTRIBUTE_CHOICE, .offset = offsetof(Struct, member), .choices = (names)
#define IGNORED(text) .name = (text), .kind = ATTRIBUTE_IGNORED

// Builds the operator's struct from its defaults and the given attributes, and prepares it. An
// attribute that the operator does not know is SARD_UNSUPPORTED, as is a fused one unless allowed.
Status attributes_parse(Arena *arena, const Operator *entry, const Attribute *given, size_t count,
                        bool allow_fused, void **attributes, Error *error);

// Copies one of the operator's structs, or with NULL its defaults, and prepares the copy.
Status attributes_copy(Arena *arena, const Operator *entry, const void *source, void **attributes,
                       Error *error);

// The operator's field of that name, or NULL.
const Field *attribute_field(const Operator *entry, const char *name);

// The reverse of parsing for one field, in a kind that a model holds. False if it has its default.
bool attribute_export(const Operator *entry, const void *attributes, const Field *field,
                      Attribute *attribute);

// Whether two structs of one operator mean the same. Graphs and types are equal only to themselves.
bool attributes_equal(const Operator *entry, const void *a, const void *b);

// Parses " name=value name=value" for the operator's fields: 3, 0.5, word, [1,2], [a,b]. An element
// type is its number or its name.
Status attributes_from_text(Arena *arena, const Operator *entry, const char *text,
                            void **attributes, Error *error);
