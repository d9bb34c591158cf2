#include "base/map.h"

#include <string.h>

struct MapEntry {
    const void *key; // NULL in a free entry.
    size_t length;
    uint64_t hash;
    void *value;
};

uint64_t hash_bytes(uint64_t seed, const void *bytes, size_t length) {
    const char *next = bytes;
    uint64_t hash = hash_mix(seed, length), word;
    for (; length >= sizeof word; length -= sizeof word, next += sizeof word) {
        memcpy(&word, next, sizeof word);
        hash = hash_mix(hash, word);
    }
    // In a register: reading back a short copy as one word would stall the processor.
    for (word = 0; length > 0; length--) word = word << 8 | (uint8_t)next[length - 1];
    return hash_mix(hash_mix(hash, word), 0);
}

// The key's entry, or the free one where it belongs.
static MapEntry *probe(const Map *map, const void *key, size_t length, uint64_t hash) {
    for (size_t i = hash;; i++) {
        MapEntry *entry = &map->entries[i & (map->capacity - 1)];
        if (!entry->key) return entry;
        if (entry->hash == hash && entry->length == length &&
            (length == 0 || memcmp(entry->key, key, length) == 0))
            return entry;
    }
}

static void grow(Arena *arena, Map *map) {
    Map larger = {.count = map->count, .capacity = map->capacity ? 2 * map->capacity : 8};
    larger.entries = ARENA_ARRAY(arena, MapEntry, larger.capacity);
    for (size_t i = 0; i < map->capacity; i++) {
        const MapEntry *entry = &map->entries[i];
        if (entry->key) *probe(&larger, entry->key, entry->length, entry->hash) = *entry;
    }
    *map = larger;
}

void *map_get(const Map *map, const void *key, size_t length) {
    return map->count ? probe(map, key, length, hash_bytes(0, key, length))->value : NULL;
}

void **map_insert(Arena *arena, Map *map, const void *key, size_t length) {
    if (3 * map->count >= 2 * map->capacity) grow(arena, map);
    uint64_t hash = hash_bytes(0, key, length);
    MapEntry *entry = probe(map, key, length, hash);
    if (!entry->key) {
        *entry = (MapEntry){arena_copy(arena, key, length, 1), length, hash, NULL};
        map->count++;
    }
    return &entry->value;
}

void *map_get_text(const Map *map, const char *key) { return map_get(map, key, strlen(key)); }

void **map_insert_text(Arena *arena, Map *map, const char *key) {
    return map_insert(arena, map, key, strlen(key));
}
