#include "base/arena.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
enum { RED_ZONE = 16 }; // Lets the sanitizer catch an overrun between two pieces.
#else
#define ASAN_POISON_MEMORY_REGION(start, size) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(start, size) ((void)0)
enum { RED_ZONE = 0 };
#endif

enum { ALIGNMENT = 16, FIRST_BLOCK = 1024, LARGEST_STEP = 1 << 20, MOST_KEPT = 16 << 20 };

struct ArenaBlock {
    ArenaBlock *older;
    size_t size;
    _Alignas(ALIGNMENT) char bytes[];
};

struct ArenaCleanup {
    ArenaCleanup *older;
    void (*function)(void *);
    void *object;
};

static void use_block(Arena *arena, ArenaBlock *block) {
    arena->blocks = block;
    arena->next = block->bytes;
    arena->end = block->bytes + block->size;
    ASAN_POISON_MEMORY_REGION(block->bytes, block->size);
}

static void add_block(Arena *arena, size_t needed) {
    size_t size = arena->blocks ? 2 * arena->blocks->size : FIRST_BLOCK;
    if (size > LARGEST_STEP) size = LARGEST_STEP;
    if (size < needed) size = needed;
    ArenaBlock *block = memory_allocate(sizeof(ArenaBlock) + size);
    *block = (ArenaBlock){.older = arena->blocks, .size = size};
    use_block(arena, block);
}

static size_t padded_size(size_t size) {
    return ((size + ALIGNMENT - 1) & ~(size_t)(ALIGNMENT - 1)) + RED_ZONE;
}

static bool has_room(const Arena *arena, size_t size) {
    return arena->next && padded_size(size) <= (size_t)(arena->end - arena->next);
}

void *arena_reserve(Arena *arena, size_t count, size_t size) {
    size = memory_size(count, size);
    if (!has_room(arena, size)) add_block(arena, padded_size(size));
    char *piece = arena->next;
    arena->next += padded_size(size);
    ASAN_UNPOISON_MEMORY_REGION(piece, size);
    return piece;
}

void *arena_allocate(Arena *arena, size_t count, size_t size) {
    return memset(arena_reserve(arena, count, size), 0, count * size);
}

void *arena_copy(Arena *arena, const void *source, size_t count, size_t size) {
    void *copy = arena_reserve(arena, count, size);
    return count && size ? memcpy(copy, source, count * size) : copy;
}

char *arena_text(Arena *arena, const char *bytes, size_t length) {
    char *text = arena_reserve(arena, length + 1, 1);
    if (length) memcpy(text, bytes, length);
    text[length] = '\0';
    return text;
}

char *arena_format(Arena *arena, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    size_t size = (size_t)maximum(vsnprintf(NULL, 0, format, arguments), 0) + 1;
    va_end(arguments);
    char *text = arena_allocate(arena, size, 1);
    va_start(arguments, format);
    (void)vsnprintf(text, size, format, arguments);
    va_end(arguments);
    return text;
}

void *arena_grow(Arena *arena, const void *items, size_t *capacity, size_t size) {
    size_t larger = *capacity ? 2 * *capacity : 4;
    void *grown = arena_reserve(arena, larger, size);
    if (*capacity) memcpy(grown, items, *capacity * size);
    *capacity = larger;
    return grown;
}

static Status make_room(Arena *arena, size_t size, Error *error) {
    Status status;
    GUARDED(status, error, (add_block(arena, padded_size(size)), SARD_OK));
    return status;
}

void arena_defer(Arena *arena, void (*cleanup)(void *), void *object) {
    Error error;
    if (!has_room(arena, sizeof(ArenaCleanup)) && make_room(arena, sizeof(ArenaCleanup), &error)) {
        cleanup(object);
        memory_pass_on(&error);
    }
    ArenaCleanup *entry = arena_reserve(arena, 1, sizeof(ArenaCleanup));
    *entry = (ArenaCleanup){.older = arena->cleanups, .function = cleanup, .object = object};
    arena->cleanups = entry;
}

static void free_child(void *child) { arena_free(child); }

Arena *arena_child(Arena *parent) {
    Arena *child = ARENA_NEW(parent, Arena);
    arena_defer(parent, free_child, child);
    return child;
}

static void run_cleanups(Arena *arena) {
    while (arena->cleanups) {
        ArenaCleanup *entry = arena->cleanups;
        arena->cleanups = entry->older;
        entry->function(entry->object);
    }
}

void arena_free(Arena *arena) {
    run_cleanups(arena);
    ArenaBlock *block = arena->blocks;
    *arena = (Arena){0}; // First, since an arena may live in its own memory.
    while (block) {
        ArenaBlock *older = block->older;
        ASAN_UNPOISON_MEMORY_REGION(block->bytes, block->size);
        memory_free(block);
        block = older;
    }
}

void arena_reset(Arena *arena) {
    run_cleanups(arena);
    ArenaBlock *block = arena->blocks;
    if (!block) return;
    if (!block->older && block->size <= MOST_KEPT + RED_ZONE) {
        use_block(arena, block);
        return;
    }
    size_t total = 0;
    for (; block; block = block->older) total += block->size;
    arena_free(arena);
    // One block that would have held it all. Failing to get it only costs allocations later.
    Error ignored;
    if (total <= MOST_KEPT) (void)make_room(arena, total, &ignored);
}
