// A hash table from byte strings to pointers, in an arena.
#pragma once

#include "base/arena.h"

typedef struct MapEntry MapEntry;

// All zeros is an empty map.
typedef struct {
    MapEntry *entries;
    size_t count, capacity;
} Map;

// The key's value, or NULL.
void *map_get(const Map *map, const void *key, size_t length);

// Where the key's value is kept, NULL for a new key, valid until the next insertion. The key is
// copied.
void **map_insert(Arena *arena, Map *map, const void *key, size_t length);

// The same for keys that end with a NUL.
void *map_get_text(const Map *map, const char *key);
void **map_insert_text(Arena *arena, Map *map, const char *key);

// Quick and well mixed, but no defence against deliberate collisions.
uint64_t hash_bytes(uint64_t seed, const void *bytes, size_t length);
