// Memory that is handed out piece by piece and freed all at once. See memory.h for failure.
#pragma once

#include "base/memory.h"

typedef struct ArenaBlock ArenaBlock;
typedef struct ArenaCleanup ArenaCleanup;

// All zeros is an empty arena. One thread at a time may use it.
typedef struct {
    ArenaBlock *blocks;
    char *next;
    char *end;
    ArenaCleanup *cleanups;
} Arena;

// Zeroed, and aligned for any scalar.
void *arena_allocate(Arena *arena, size_t count, size_t size);
#define ARENA_NEW(arena, Type) ((Type *)arena_allocate(arena, 1, sizeof(Type)))
#define ARENA_ARRAY(arena, Type, count) ((Type *)arena_allocate(arena, count, sizeof(Type)))

void *arena_reserve(Arena *arena, size_t count, size_t size); // Not zeroed.
void *arena_copy(Arena *arena, const void *source, size_t count, size_t size);
char *arena_text(Arena *arena, const char *bytes, size_t length); // Adds the NUL.
char *arena_format(Arena *arena, const char *format, ...) PRINTF_LIKE(2);

// Calls cleanup(object) when the arena is next reset or freed, newest first; or at once, if there
// is no memory to note it.
void arena_defer(Arena *arena, void (*cleanup)(void *), void *object);

// An arena for temporaries, which is freed with its parent unless arena_free empties it sooner.
Arena *arena_child(Arena *parent);

// Both leave the arena empty and usable. Resetting keeps a modest amount of memory, so that doing
// the same work again allocates nothing.
void arena_reset(Arena *arena);
void arena_free(Arena *arena);

// A growable array in an arena: LIST(Node *) nodes = {0}; LIST_PUSH(arena, &nodes, node);
#define LIST(Type)                                            \
    struct {                                                  \
        Type *items; /* NOLINT(bugprone-macro-parentheses) */ \
        size_t count, capacity;                               \
    }

// Takes the item as its last arguments, since a compound literal may hold commas.
#define LIST_PUSH(arena, list, ...)                                                         \
    do {                                                                                    \
        if ((list)->count == (list)->capacity)                                              \
            (list)->items =                                                                 \
                arena_grow(arena, (list)->items, &(list)->capacity, sizeof *(list)->items); \
        (list)->items[(list)->count] = (__VA_ARGS__);                                       \
        (list)->count++;                                                                    \
    } while (0)

// Returns a copy of a full array with twice the capacity.
void *arena_grow(Arena *arena, const void *items, size_t *capacity, size_t size);
