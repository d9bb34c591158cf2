// A datum is a value that exists: a tensor with its memory, or a container of data. Constants,
// inputs, outputs and all that passes between the stages of a run are data. sard.h calls it
// SardValue.
#pragma once

#include "base/arena.h"
#include "base/tensor.h"

#include <stdatomic.h>

typedef struct SardValue Datum;

// Memory that is not the host's. A device outlives every datum on it.
typedef struct Device Device;
struct Device {
    SardDevice identity;
    void *(*allocate)(const Device *device, size_t size); // Fails by memory_exhausted.
    void (*free)(const Device *device, void *memory);
    // Either side may be host memory. The copy has finished when this returns.
    Status (*copy)(const Device *device, const void *source, void *target, size_t size,
                   Error *error);
};

typedef enum {
    STORAGE_OWN,      // Freed with the datum.
    STORAGE_SHARED,   // Part of `owner`, which the datum keeps alive.
    STORAGE_CALLER,   // The caller's, so no output may refer to it.
    STORAGE_TRANSIENT // Part of a model's bytes: perhaps unaligned, and gone after loading.
} Storage;

struct SardValue {
    atomic_size_t references;
    SardKind kind;

    Tensor tensor;
    const Device *device; // NULL for the host.
    Storage storage;
    size_t capacity; // In bytes, if a context may use the memory again for another tensor.
    Datum *owner;    // Kept alive for as long as this datum.
    void (*on_free)(Datum *datum); // Optional: frees memory that lies apart, or unmaps a file.
    void (*on_discard)(void *start, size_t length); // Of a mapped file: gives pages back.
    Arena strings;        // The bytes that a string tensor's elements point to.
    String *string_rooms; // In `strings`: the room that a caller was given for each element.

    Datum **items; // Of a sequence or optional; a map has its keys, then its values.
    size_t item_count;
};

// Each function that creates a datum takes a holder: an arena that keeps the first reference until
// it is reset or freed. With NULL the caller has that reference, and must put it somewhere safe
// before anything else allocates.

// A dense tensor of valid dimensions. Numbers are uninitialised, and strings empty.
Datum *datum_tensor(Arena *holder, ElementType type, int rank, const int64_t *dims);

// The same with the type and dimensions of `like`, on a device or (with NULL) on the host.
Datum *datum_like(Arena *holder, const Tensor *like, const Device *device);

// A tensor in memory that exists already. With an owner, that is the owner's memory.
Datum *datum_borrow(Arena *holder, const Tensor *tensor, Storage storage, Datum *owner);

// Takes a reference to each item.
Datum *datum_container(Arena *holder, SardKind kind, Datum *const *items, size_t count);

// A dense host copy of a host tensor, strings included. It needs a holder.
Datum *datum_copy(Arena *holder, const Tensor *tensor);

// Both accept NULL.
Datum *datum_retain(Datum *datum);
void datum_release(Datum *datum);

// Gives the arena one more reference to keep.
Datum *datum_hold(Arena *holder, Datum *datum);

static inline bool datum_is_unshared(const Datum *datum) {
    return atomic_load_explicit(&datum->references, memory_order_acquire) == 1;
}

// Copies the bytes that a dense string tensor's elements point to into the datum itself.
void datum_own_strings(Datum *datum);

// The elements, aligned and lasting as long as the datum: transient storage is copied first. Code
// that can read unaligned bytes during loading uses tensor.data instead, and saves the copy.
const void *datum_data(Datum *datum);

// Says that some bytes of a transient tensor have been read and need not stay in memory. They can
// still be read again.
void datum_discard(const Datum *datum, size_t offset, size_t length);

// Copies between tensors of one type and shape, whatever their strides and devices.
Status datum_assign(const Datum *source, Datum *target, Arena *scratch, Error *error);

// The datum itself if it is dense and on that device, or else a copy that is, held by `holder`.
Status datum_place(Arena *holder, Datum *datum, const Device *device, Datum **placed, Error *error);

// "float[2, 3]", "a sequence"
Label datum_text(const Datum *datum);
