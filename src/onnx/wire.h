// Protobuf's wire format, and its translation to and from structs that tables describe.
#pragma once

#include "base/file.h"

typedef enum {
    WIRE_VARINT,
    WIRE_FIXED64,
    WIRE_LENGTH,
    WIRE_GROUP_START,
    WIRE_GROUP_END,
    WIRE_FIXED32
} WireType;

typedef struct {
    uint64_t number;
    WireType type;
    String bytes; // The value as encoded, so a packed list and a lone number read alike.
} WireField;

// Each takes from the front of `rest`, and is false if that is empty or malformed. A field that
// runs past the end leaves the length that it claims in field->bytes.
bool wire_take_field(String *rest, WireField *field);
bool wire_take_number(String *rest, WireType type, uint64_t *bits);

// The struct member's type stands beside each kind.
typedef enum {
    SLOT_SKIPPED,
    SLOT_INTEGER, // int64_t
    SLOT_FLOAT,   // float
    SLOT_TEXT,    // const char *, a copy; "" when absent
    SLOT_BYTES,   // String, a view of the encoded bytes
    SLOT_MESSAGE, // A pointer to the struct; NULL when absent
} SlotKind;

// A repeated member. Its messages lie in the array themselves.
#define REPEATED(Type)                                        \
    struct {                                                  \
        Type *items; /* NOLINT(bugprone-macro-parentheses) */ \
        size_t count;                                         \
    }

typedef struct Layout Layout;

typedef struct {
    SlotKind kind;
    bool repeated;
    size_t offset;
    const Layout *layout; // Of a message.
} Slot;

// The bytes that one item of a repeated member takes.
size_t slot_item_size(const Slot *slot);

enum { MAX_SLOTS = 32 };

struct Layout {
    size_t size;
    const Slot *slots; // By field number.
    size_t slot_count;
};

// Every message's struct starts with this.
typedef struct {
    String encoded;
    uint32_t present; // A bit for each field number. In writing, it marks the zeros to keep.
} Message;

#define FIELD_BIT(number) ((uint32_t)1 << (number))

static inline bool message_has(const Message *message, int number) {
    return message->present & FIELD_BIT(number);
}

// Fills a zeroed struct. Malformed bytes are SARD_INVALID_FILE, with the place where they begin.
Status wire_decode(Arena *arena, String bytes, const Layout *layout, void *message, Error *error);

// Appends the message, in which text may also be NULL. Large values are not copied.
void wire_encode(Arena *arena, const Layout *layout, const void *message, Pieces *pieces);
