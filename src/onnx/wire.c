#include "onnx/wire.h"

#include <string.h>

// Enough for subgraphs at their own limit, at three messages a level.
enum { MAX_MESSAGE_DEPTH = 256 };

typedef REPEATED(char) Items;

static bool take_bytes(String *rest, uint64_t length, String *bytes) {
    *bytes = (String){rest->bytes, length < SIZE_MAX ? (size_t)length : SIZE_MAX};
    if (length > rest->length) return false;
    *rest = (String){rest->bytes + length, rest->length - (size_t)length};
    return true;
}

static inline bool take_varint(String *rest, uint64_t *bits) {
    uint64_t value = 0;
    for (size_t i = 0; i < rest->length && i < 10; i++) {
        value |= (uint64_t)(rest->bytes[i] & 0x7F) << (7 * i);
        if (rest->bytes[i] & 0x80) continue;
        *rest = (String){rest->bytes + i + 1, rest->length - i - 1};
        *bits = value;
        return true;
    }
    return false;
}

bool wire_take_number(String *rest, WireType type, uint64_t *bits) {
    if (type == WIRE_VARINT) return take_varint(rest, bits);
    String bytes;
    *bits = 0;
    if (!take_bytes(rest, type == WIRE_FIXED32 ? 4 : 8, &bytes)) return false;
    memcpy(bits, bytes.bytes, bytes.length);
    return true;
}

static inline bool take_token(String *rest, WireField *field) {
    uint64_t tag, bits;
    *field = (WireField){0};
    if (!take_varint(rest, &tag) || tag < 8 || (tag & 7) > WIRE_FIXED32) return false;
    *field = (WireField){tag >> 3, (WireType)(tag & 7), {rest->bytes, 0}};
    if (field->type == WIRE_GROUP_START || field->type == WIRE_GROUP_END) return true;
    if (field->type == WIRE_LENGTH)
        return take_varint(rest, &bits) && take_bytes(rest, bits, &field->bytes);
    if (!wire_take_number(rest, field->type, &bits)) return false;
    field->bytes.length = (size_t)(rest->bytes - field->bytes.bytes);
    return true;
}

bool wire_take_field(String *rest, WireField *field) {
    if (!take_token(rest, field) || field->type == WIRE_GROUP_END) return false;
    // ONNX has no groups, so one can only be an unknown field to pass over.
    for (size_t open = field->type == WIRE_GROUP_START; open;) {
        WireField inner;
        if (!take_token(rest, &inner)) return false;
        open += inner.type == WIRE_GROUP_START;
        open -= inner.type == WIRE_GROUP_END;
    }
    return true;
}

static const struct {
    WireType type;
    size_t size;
} kinds[] = {
    [SLOT_INTEGER] = {WIRE_VARINT, sizeof(int64_t)}, [SLOT_FLOAT] = {WIRE_FIXED32, sizeof(float)},
    [SLOT_TEXT] = {WIRE_LENGTH, sizeof(char *)},     [SLOT_BYTES] = {WIRE_LENGTH, sizeof(String)},
    [SLOT_MESSAGE] = {WIRE_LENGTH, sizeof(void *)},
};

size_t slot_item_size(const Slot *slot) {
    return slot->kind == SLOT_MESSAGE ? slot->layout->size : kinds[slot->kind].size;
}

static bool holds_numbers(const Slot *slot) { return kinds[slot->kind].type != WIRE_LENGTH; }

// ---- Decoding ----

typedef struct {
    Arena *arena;
    const char *start;
    int depth;
    Error *error;
} Decoder;

static Status malformed(const Decoder *decoder, const char *place) {
    return error_set(decoder->error, SARD_INVALID_FILE, "what follows byte %td is not protobuf",
                     place - decoder->start);
}

// As in every protobuf reader, a field of the wrong wire type counts as unknown.
static const Slot *find_slot(const Layout *layout, const WireField *field) {
    if (field->number >= layout->slot_count) return NULL;
    const Slot *slot = &layout->slots[field->number];
    if (slot->kind == SLOT_SKIPPED) return NULL;
    bool may_be_packed = slot->repeated && field->type == WIRE_LENGTH;
    return may_be_packed || field->type == kinds[slot->kind].type ? slot : NULL;
}

static size_t count_items(const Slot *slot, const WireField *field) {
    if (field->type != WIRE_LENGTH || !holds_numbers(slot)) return 1;
    if (slot->kind == SLOT_FLOAT) return field->bytes.length / sizeof(float);
    size_t count = 0;
    for (size_t i = 0; i < field->bytes.length; i++) count += !(field->bytes.bytes[i] & 0x80);
    return count;
}

// The first of two passes: checks the framing, and gives each repeated member its exact room.
static Status make_room(Decoder *decoder, String rest, const Layout *layout, char *message) {
    size_t counts[MAX_SLOTS] = {0};
    while (rest.length) {
        const char *place = rest.bytes;
        WireField field;
        if (!wire_take_field(&rest, &field)) return malformed(decoder, place);
        const Slot *slot = find_slot(layout, &field);
        if (slot && slot->repeated) counts[field.number] += count_items(slot, &field);
    }
    for (size_t i = 1; i < layout->slot_count; i++) {
        const Slot *slot = &layout->slots[i];
        void *member = message + slot->offset;
        if (counts[i])
            ((Items *)member)->items =
                arena_allocate(decoder->arena, counts[i], slot_item_size(slot));
        else if (slot->kind == SLOT_TEXT && !slot->repeated) *(const char **)member = "";
    }
    return SARD_OK;
}

static void *next_item(Decoder *decoder, const Slot *slot, void *member) {
    Items *list = member;
    if (slot->repeated) return list->items + list->count++ * slot_item_size(slot);
    if (slot->kind != SLOT_MESSAGE) return member;
    return *(void **)member = arena_allocate(decoder->arena, 1, slot->layout->size);
}

static Status decode_message(Decoder *decoder, String rest, const Layout *layout, void *message);

static Status decode_field(Decoder *decoder, const Slot *slot, String bytes, void *member) {
    if (holds_numbers(slot)) {
        for (uint64_t bits; wire_take_number(&bytes, kinds[slot->kind].type, &bits);)
            memcpy(next_item(decoder, slot, member), &bits, slot_item_size(slot));
        return bytes.length ? malformed(decoder, bytes.bytes) : SARD_OK;
    }
    void *item = next_item(decoder, slot, member);
    if (slot->kind == SLOT_MESSAGE) return decode_message(decoder, bytes, slot->layout, item);
    if (slot->kind == SLOT_BYTES) *(String *)item = bytes;
    else *(const char **)item = arena_text(decoder->arena, bytes.bytes, bytes.length);
    return SARD_OK;
}

static Status decode_message(Decoder *decoder, String rest, const Layout *layout, void *message) {
    if (++decoder->depth > MAX_MESSAGE_DEPTH)
        return error_set(decoder->error, SARD_UNSUPPORTED,
                         "the model's parts are nested more than %d deep, which is Sard's limit",
                         MAX_MESSAGE_DEPTH);
    Message *head = message;
    head->encoded = rest;
    TRY(make_room(decoder, rest, layout, message));
    for (WireField field; wire_take_field(&rest, &field);) {
        if (field.number < MAX_SLOTS) head->present |= FIELD_BIT(field.number);
        const Slot *slot = find_slot(layout, &field);
        if (slot) TRY(decode_field(decoder, slot, field.bytes, (char *)message + slot->offset));
    }
    decoder->depth--;
    return SARD_OK;
}

Status wire_decode(Arena *arena, String bytes, const Layout *layout, void *message, Error *error) {
    Decoder decoder = {.arena = arena, .start = bytes.bytes, .error = error};
    return decode_message(&decoder, bytes, layout, message);
}

// ---- Encoding ----

typedef struct {
    Pieces *pieces; // NULL when only the size is wanted.
    Text small;     // What has gathered since the last large piece.
    size_t size;
} Encoder;

static void flush(Encoder *encoder) {
    Text *small = &encoder->small;
    LIST_PUSH(small->arena, encoder->pieces, (String){small->bytes, small->length});
    *small = (Text){.arena = small->arena};
}

static void put_bytes(Encoder *encoder, const void *bytes, size_t length) {
    enum { LARGE = 4096 };
    encoder->size += length;
    if (!encoder->pieces) return;
    if (length < LARGE) {
        text_add(&encoder->small, bytes, length);
        return;
    }
    flush(encoder);
    LIST_PUSH(encoder->small.arena, encoder->pieces, (String){bytes, length});
}

static void put_varint(Encoder *encoder, uint64_t bits) {
    uint8_t bytes[10];
    size_t length = 0;
    for (; bits >= 0x80; bits >>= 7) bytes[length++] = (uint8_t)(bits | 0x80);
    bytes[length++] = (uint8_t)bits;
    put_bytes(encoder, bytes, length);
}

static void put_message(Encoder *encoder, const Layout *layout, const void *message);

static void put_item(Encoder *encoder, size_t number, const Slot *slot, const void *item) {
    put_varint(encoder, number << 3 | kinds[slot->kind].type);
    if (slot->kind == SLOT_INTEGER) {
        put_varint(encoder, *(const uint64_t *)item);
    } else if (slot->kind == SLOT_FLOAT) {
        put_bytes(encoder, item, sizeof(float));
    } else if (slot->kind == SLOT_MESSAGE) {
        Encoder measure = {0};
        put_message(&measure, slot->layout, item);
        put_varint(encoder, measure.size);
        if (encoder->pieces) put_message(encoder, slot->layout, item);
        else encoder->size += measure.size;
    } else {
        const char *text = *(const char *const *)item;
        String bytes = slot->kind == SLOT_BYTES ? *(const String *)item
                                                : (String){text, text ? strlen(text) : 0};
        put_varint(encoder, bytes.length);
        put_bytes(encoder, bytes.bytes, bytes.length);
    }
}

static bool is_zero(const Slot *slot, const void *member) {
    static const char zeros[sizeof(String)];
    return memcmp(member, zeros, kinds[slot->kind].size) == 0;
}

static void put_message(Encoder *encoder, const Layout *layout, const void *message) {
    for (size_t number = 1; number < layout->slot_count; number++) {
        const Slot *slot = &layout->slots[number];
        const void *member = (const char *)message + slot->offset;
        if (slot->repeated) {
            const Items *list = member;
            for (size_t i = 0; i < list->count; i++)
                put_item(encoder, number, slot, list->items + i * slot_item_size(slot));
        } else if (slot->kind == SLOT_MESSAGE) {
            if (!is_zero(slot, member)) put_item(encoder, number, slot, *(void *const *)member);
        } else if (slot->kind != SLOT_SKIPPED) {
            if (!is_zero(slot, member) || message_has(message, (int)number))
                put_item(encoder, number, slot, member);
        }
    }
}

void wire_encode(Arena *arena, const Layout *layout, const void *message, Pieces *pieces) {
    Encoder encoder = {.pieces = pieces, .small = {.arena = arena}};
    put_message(&encoder, layout, message);
    flush(&encoder);
}
