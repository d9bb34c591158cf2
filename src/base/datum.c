#include "base/datum.h"

#include <string.h>

static void release_held(void *datum) { datum_release(datum); }

// `extra` bytes follow the datum in the same allocation, from a cache line's start.
static Datum *create(SardKind kind, size_t extra, void **extra_start) {
    size_t head = (size_t)round_up(sizeof(Datum), CACHE_LINE);
    Datum *datum = memory_allocate(head + extra);
    *datum = (Datum){.references = 1, .kind = kind};
    if (extra_start) *extra_start = (char *)datum + head;
    return datum;
}

static Datum *hand_to(Arena *holder, Datum *datum) {
    if (holder) arena_defer(holder, release_held, datum);
    return datum;
}

static void free_separate_data(Datum *datum) { memory_free(datum->tensor.data); }

static void free_device_data(Datum *datum) {
    datum->device->free(datum->device, datum->tensor.data);
}

static Status allocate_on_device(Datum *datum, Error *error) {
    Status status;
    size_t size = tensor_bytes(&datum->tensor);
    GUARDED(status, error,
            (datum->tensor.data = datum->device->allocate(datum->device, size), SARD_OK));
    return status;
}

static Datum *device_tensor(const Tensor *dense, const Device *device) {
    Datum *datum = create(SARD_TENSOR, 0, NULL);
    datum->tensor = *dense;
    datum->device = device;
    Error error;
    if (allocate_on_device(datum, &error)) {
        datum_release(datum);
        memory_pass_on(&error);
    }
    datum->on_free = free_device_data;
    return datum;
}

Datum *datum_tensor(Arena *holder, ElementType type, int rank, const int64_t *dims) {
    Tensor tensor = tensor_dense(type, rank, dims, NULL);
    size_t size = memory_size((size_t)tensor.count, element_size(type));
    Datum *datum = create(SARD_TENSOR, size, &tensor.data);
    datum->tensor = tensor;
    if (type == SARD_STRING)
        for (int64_t i = 0; i < tensor.count; i++) ((String *)tensor.data)[i] = (String){"", 0};
    return hand_to(holder, datum);
}

Datum *datum_like(Arena *holder, const Tensor *like, const Device *device) {
    if (!device) return datum_tensor(holder, like->type, like->rank, like->dims);
    Tensor dense = tensor_dense(like->type, like->rank, like->dims, NULL);
    return hand_to(holder, device_tensor(&dense, device));
}

Datum *datum_borrow(Arena *holder, const Tensor *tensor, Storage storage, Datum *owner) {
    Datum *datum = create(SARD_TENSOR, 0, NULL);
    datum->tensor = *tensor;
    datum->storage = storage;
    datum->owner = datum_retain(owner);
    datum->device = owner ? owner->device : NULL;
    return hand_to(holder, datum);
}

Datum *datum_container(Arena *holder, SardKind kind, Datum *const *items, size_t count) {
    void *slots;
    Datum *datum = create(kind, memory_size(count, sizeof(Datum *)), &slots);
    datum->items = (Datum **)slots;
    datum->item_count = count;
    for (size_t i = 0; i < count; i++) datum->items[i] = datum_retain(items[i]);
    return hand_to(holder, datum);
}

Datum *datum_copy(Arena *holder, const Tensor *tensor) {
    Datum *copy = datum_like(holder, tensor, NULL);
    tensor_copy(tensor, &copy->tensor);
    if (tensor->type == SARD_STRING) datum_own_strings(copy);
    return copy;
}

Datum *datum_retain(Datum *datum) {
    if (datum) atomic_fetch_add_explicit(&datum->references, 1, memory_order_relaxed);
    return datum;
}

void datum_release(Datum *datum) {
    while (datum && atomic_fetch_sub_explicit(&datum->references, 1, memory_order_acq_rel) == 1) {
        if (datum->on_free) datum->on_free(datum);
        datum_discard(datum, 0, tensor_bytes(&datum->tensor));
        for (size_t i = 0; i < datum->item_count; i++) datum_release(datum->items[i]);
        arena_free(&datum->strings);
        Datum *owner = datum->owner;
        memory_free(datum);
        datum = owner;
    }
}

Datum *datum_hold(Arena *holder, Datum *datum) { return hand_to(holder, datum_retain(datum)); }

void datum_own_strings(Datum *datum) {
    String *strings = datum->tensor.data;
    size_t total = 0;
    for (int64_t i = 0; i < datum->tensor.count; i++) total += memory_size(strings[i].length, 1);
    char *bytes = arena_reserve(&datum->strings, total, 1);
    for (int64_t i = 0; i < datum->tensor.count; i++) {
        if (strings[i].length) memcpy(bytes, strings[i].bytes, strings[i].length);
        strings[i].bytes = bytes;
        bytes += strings[i].length;
    }
}

// Lets the source take back each piece as it is copied, so that both are never whole in memory.
static void copy_out(const Datum *datum, char *target) {
    enum { PIECE = 8 << 20 };
    size_t size = tensor_bytes(&datum->tensor);
    for (size_t done = 0; done < size; done += PIECE) {
        size_t length = size - done < PIECE ? size - done : PIECE;
        memcpy(target + done, (const char *)datum->tensor.data + done, length);
        datum_discard(datum, done, length);
    }
}

void datum_discard(const Datum *datum, size_t offset, size_t length) {
    if (datum->storage == STORAGE_TRANSIENT && datum->owner && datum->owner->on_discard)
        datum->owner->on_discard((char *)datum->tensor.data + offset, length);
}

const void *datum_data(Datum *datum) {
    if (datum->storage != STORAGE_TRANSIENT) return datum->tensor.data;
    char *copy = memory_allocate(tensor_bytes(&datum->tensor));
    copy_out(datum, copy);
    datum_release(datum->owner);
    datum->owner = NULL;
    datum->storage = STORAGE_OWN;
    datum->on_free = free_separate_data;
    return datum->tensor.data = copy;
}

// Describes a device tensor's twin on the host, strides and gaps included.
static Status mirror_on_host(const Datum *datum, Arena *scratch, Tensor *mirror, Error *error) {
    *mirror = datum->tensor;
    if (!datum->device) return SARD_OK;
    Tensor span = tensor_span(mirror);
    char *bytes = arena_reserve(scratch, (size_t)span.count, 1);
    mirror->data = bytes + ((char *)mirror->data - (char *)span.data);
    return datum->device->copy(datum->device, span.data, bytes, (size_t)span.count, error);
}

Status datum_assign(const Datum *source, Datum *target, Arena *scratch, Error *error) {
    const Tensor *from = &source->tensor, *to = &target->tensor;
    if (to->count == 0) return SARD_OK;
    const Device *device = source->device ? source->device : target->device;
    if (device && tensor_is_dense(from) && tensor_is_dense(to))
        return device->copy(device, from->data, to->data, tensor_bytes(to), error);

    Tensor host_from, host_to;
    TRY(mirror_on_host(source, scratch, &host_from, error));
    TRY(mirror_on_host(target, scratch, &host_to, error));
    if (to->type == SARD_STRING) {
        if (target->storage != STORAGE_OWN)
            return error_set(error, SARD_INVALID_ARGUMENT,
                             "a string tensor can be filled only if it owns its memory");
        // Through a copy, so that the target's old bytes are freed and a failure changes nothing.
        Datum *copy = datum_copy(scratch, from);
        tensor_copy(&copy->tensor, to);
        Arena old = target->strings;
        target->strings = copy->strings;
        target->string_rooms = NULL;
        copy->strings = old;
        return SARD_OK;
    }
    tensor_copy(&host_from, &host_to);
    if (!target->device) return SARD_OK;
    Tensor span = tensor_span(to);
    return target->device->copy(target->device, tensor_span(&host_to).data, span.data,
                                (size_t)span.count, error);
}

Status datum_place(Arena *holder, Datum *datum, const Device *device, Datum **placed,
                   Error *error) {
    *placed = datum;
    if (datum->kind != SARD_TENSOR) return SARD_OK;
    if (datum->device == device && tensor_is_dense(&datum->tensor)) return SARD_OK;
    *placed = datum_like(holder, &datum->tensor, device);
    return datum_assign(datum, *placed, holder, error);
}

Label datum_text(const Datum *datum) {
    static const Label containers[] = {[SARD_SEQUENCE] = {"a sequence"},
                                       [SARD_MAP] = {"a map"},
                                       [SARD_OPTIONAL] = {"an optional"}};
    return datum->kind == SARD_TENSOR ? tensor_text(&datum->tensor) : containers[datum->kind];
}
