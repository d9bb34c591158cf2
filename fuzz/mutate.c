// Mutates a model field by field, so that most mutants get past the decoder. The tables that decode
// and encode it also say where its fields are.
#include "fuzz.h"
#include "onnx/reader.h"
#include "ops/operator.h"

#include <math.h>
#include <string.h>

typedef REPEATED(char) Items;

// One value, or one whole list.
typedef struct {
    const Slot *slot;
    void *place;
    bool is_list;
} Site;

typedef struct {
    Arena arena;
    uint64_t state;
    LIST(Site) sites;
    LIST(TensorProto *) tensors;
} Mutator;

static size_t draw(Mutator *mutator, size_t count) {
    mutator->state = hash_mix(mutator->state, 1);
    return (size_t)(mutator->state >> 16) % count;
}

static bool is_tensor(const Layout *layout) {
    enum { GRAPH = 7, INITIALIZER = 5 }; // Numbers of fields.
    return layout == model_layout.slots[GRAPH].layout->slots[INITIALIZER].layout;
}

static void find_sites(Mutator *mutator, const Layout *layout, char *message) {
    if (is_tensor(layout)) LIST_PUSH(&mutator->arena, &mutator->tensors, (TensorProto *)message);
    for (const Slot *slot = layout->slots; slot < layout->slots + layout->slot_count; slot++) {
        char *member = message + slot->offset;
        Items list = slot->repeated ? *(Items *)member : (Items){member, 1};
        if (slot->kind == SLOT_MESSAGE && !slot->repeated) list.items = *(char **)member;
        // Most fields are absent, and few of those would mean anything.
        bool is_present = message_has((Message *)message, (int)(slot - layout->slots));
        if (slot->kind == SLOT_SKIPPED || !list.items || (!is_present && draw(mutator, 8)))
            continue;
        if (slot->repeated) LIST_PUSH(&mutator->arena, &mutator->sites, (Site){slot, member, true});
        for (size_t i = 0; i < list.count; i++) {
            char *item = list.items + i * slot_item_size(slot);
            if (slot->kind == SLOT_MESSAGE) find_sites(mutator, slot->layout, item);
            else LIST_PUSH(&mutator->arena, &mutator->sites, (Site){slot, item, false});
        }
    }
}

static int64_t draw_integer(Mutator *mutator, int64_t old) {
    static const int64_t edges[] = {INT64_MIN, INT32_MIN, 65536, INT32_MAX, 1LL << 56, INT64_MAX};
    int64_t choices[] = {(int64_t)draw(mutator, 7) - 3, (int64_t)draw(mutator, 30), old ^ 1,
                         edges[draw(mutator, COUNT_OF(edges))]};
    return choices[draw(mutator, COUNT_OF(choices))];
}

static const Operator *draw_operator(Mutator *mutator) {
    const Operator *chosen = NULL;
    size_t seen = 0;
    for (const Operator *const *family = operator_families; *family; family++)
        for (const Operator *row = *family; row->name; row++)
            if (draw(mutator, ++seen) == 0) chosen = row;
    return chosen;
}

// Another of the model's texts, or the name of an operator or attribute.
static const char *draw_text(Mutator *mutator, const char *old) {
    const Operator *row = draw_operator(mutator);
    if (operator_newest(old)) return row->name;
    const Field *field = row->fields;
    while (field && field->name && field[1].name && draw(mutator, 3)) field++;
    if (field && field->name && draw(mutator, 8) == 0) return field->name;
    for (int tries = 0; tries < 16; tries++) {
        const Site *other = &mutator->sites.items[draw(mutator, mutator->sites.count)];
        if (other->slot->kind == SLOT_TEXT && !other->is_list) return *(const char **)other->place;
    }
    return "";
}

// Bytes are often a tensor of int64, so one element is replaced as such.
static void mutate_bytes(Mutator *mutator, String *bytes) {
    enum { GROWTH = 16 };
    char *copy = arena_allocate(&mutator->arena, bytes->length + GROWTH, 1);
    if (bytes->length) memcpy(copy, bytes->bytes, bytes->length);
    bytes->bytes = copy;
    int64_t number = draw_integer(mutator, 0);
    if (bytes->length >= sizeof number && draw(mutator, 4))
        memcpy(copy + draw(mutator, bytes->length / sizeof number) * sizeof number, &number,
               sizeof number);
    else bytes->length = LLVMFuzzerMutate((uint8_t *)copy, bytes->length, bytes->length + GROWTH);
}

// Drops an item, or appends a copy of one.
static void mutate_list(Mutator *mutator, Items *list, size_t size) {
    if (list->count == 0) return;
    char *items = arena_allocate(&mutator->arena, list->count + 1, size);
    size_t chosen = draw(mutator, list->count) * size, end = list->count * size;
    memcpy(items, list->items, end);
    bool drops = draw(mutator, 2);
    if (drops) memmove(items + chosen, items + chosen + size, end - chosen - size);
    else memcpy(items + end, items + chosen, size);
    *list = (Items){items, drops ? list->count - 1 : list->count + 1};
}

static void mutate_site(Mutator *mutator, const Site *site) {
    static const float numbers[] = {0, -1, 0.5f, 1e-30f, 3e9f, 1e30f, INFINITY, NAN};
    SlotKind kind = site->slot->kind;
    void *place = site->place;
    if (site->is_list) mutate_list(mutator, place, slot_item_size(site->slot));
    else if (kind == SLOT_INTEGER) *(int64_t *)place = draw_integer(mutator, *(int64_t *)place);
    else if (kind == SLOT_FLOAT) *(float *)place = numbers[draw(mutator, COUNT_OF(numbers))];
    else if (kind == SLOT_TEXT) *(const char **)place = draw_text(mutator, *(const char **)place);
    else mutate_bytes(mutator, place);
}

// Repeats or cuts a tensor's bytes to suit its type and shape, so that a change of those gets past
// the reader and reaches the operators.
static void mend_tensor(Arena *arena, TensorProto *proto) {
    enum { LARGEST = 4096 };
    Tensor tensor;
    Error error;
    if (proto->packed || proto->data_location ||
        tensor_describe(proto->data_type, &proto->dims, &tensor, &error))
        return;
    String old = proto->raw_data;
    size_t size = stored_size(tensor.type, tensor.count);
    if (tensor.type == SARD_STRING || size == old.length || size > LARGEST) return;
    char *bytes = arena_allocate(arena, size, 1);
    for (size_t i = 0; old.length && i < size; i++) bytes[i] = old.bytes[i % old.length];
    proto->raw_data = (String){bytes, size};
}

// The new size, or zero if there is no such mutant.
static size_t mutate_fields(Mutator *mutator, uint8_t *data, size_t size, size_t capacity) {
    ModelProto model = {0};
    Error error;
    String bytes = {arena_copy(&mutator->arena, data, size, 1), size};
    if (wire_decode(&mutator->arena, bytes, &model_layout, &model, &error)) return 0;
    find_sites(mutator, &model_layout, (char *)&model);
    if (mutator->sites.count == 0) return 0;
    mutate_site(mutator, &mutator->sites.items[draw(mutator, mutator->sites.count)]);
    for (size_t i = 0; i < mutator->tensors.count; i++)
        mend_tensor(&mutator->arena, mutator->tensors.items[i]);

    Pieces pieces = {0};
    wire_encode(&mutator->arena, &model_layout, &model, &pieces);
    if (pieces_size(&pieces) > capacity) return 0;
    size = 0;
    for (const String *piece = pieces.items; piece < pieces.items + pieces.count; piece++) {
        if (piece->length) memcpy(data + size, piece->bytes, piece->length);
        size += piece->length;
    }
    return size;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed) {
    Mutator mutator = {.state = seed};
    size_t new_size = draw(&mutator, 8) ? mutate_fields(&mutator, data, size, capacity) : 0;
    arena_free(&mutator.arena);
    return new_size ? new_size : LLVMFuzzerMutate(data, size, capacity);
}
