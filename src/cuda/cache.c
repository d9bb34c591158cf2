// An entry is a file that holds its contents, its whole key and a checksum.
#include "cuda/cache.h"

#include "base/file.h"

#include <inttypes.h>
#include <string.h>

const char *cache_default_folder(Arena *arena) {
    const char *own = environment_get("SARD_CACHE"), *caches = environment_get("XDG_CACHE_HOME");
    const char *home = environment_get("HOME");
    if (own) return path_join(arena, own, "cuda");
    if (caches) return path_join(arena, caches, "sard/cuda");
    return home ? path_join(arena, home, ".cache/sard/cuda") : NULL;
}

static const char *entry_path(const CudaBackend *backend, String key, Arena *scratch) {
    return arena_format(scratch, "%s/%016" PRIx64, backend->options.cache_folder,
                        hash_bytes(0, key.bytes, key.length));
}

struct Collection {
    Arena *arena;
    Map entries; // Each CacheEntry by its key.
    CacheEntries list;
};

void cuda_adopt_cache(Backend *backend, Arena *arena, const CacheEntries *entries, bool collects) {
    CudaBackend *cuda = (CudaBackend *)backend;
    for (size_t i = 0; i < entries->count; i++) {
        String key = entries->items[i].key;
        *map_insert(arena, &cuda->saved_entries, key.bytes, key.length) = &entries->items[i];
    }
    if (!collects) return;
    cuda->collection = ARENA_NEW(arena, Collection);
    cuda->collection->arena = arena;
}

CacheEntries cuda_take_cache(Backend *backend) {
    CudaBackend *cuda = (CudaBackend *)backend;
    CacheEntries entries = cuda->collection->list;
    cuda->collection = NULL;
    return entries;
}

static void collect(const CudaBackend *backend, String key, String contents) {
    Collection *collection = backend->collection;
    if (!collection || map_get(&collection->entries, key.bytes, key.length)) return;
    Arena *arena = collection->arena;
    CacheEntry *entry = ARENA_NEW(arena, CacheEntry);
    *entry = (CacheEntry){{arena_text(arena, key.bytes, key.length), key.length},
                          {arena_text(arena, contents.bytes, contents.length), contents.length}};
    LIST_PUSH(arena, &collection->list, *entry);
    *map_insert(arena, &collection->entries, key.bytes, key.length) = entry;
}

static String read_file(const CudaBackend *backend, String key, Arena *scratch) {
    Datum *file;
    Error error;
    uint64_t checksum;
    if (!backend->options.cache_folder ||
        file_map(scratch, entry_path(backend, key, scratch), &file, &error))
        return (String){0};
    String entry = file_bytes(file);
    if (entry.length < key.length + sizeof checksum) return (String){0};
    size_t length = entry.length - key.length - sizeof checksum;
    memcpy(&checksum, entry.bytes + length + key.length, sizeof checksum);
    bool sound = memcmp(entry.bytes + length, key.bytes, key.length) == 0 &&
                 checksum == hash_bytes(0, entry.bytes, length);
    return sound ? (String){entry.bytes, length} : (String){0};
}

String cache_read(const CudaBackend *backend, String key, Arena *scratch) {
    const CacheEntry *entry = map_get(&backend->saved_entries, key.bytes, key.length);
    if (!entry && backend->collection)
        entry = map_get(&backend->collection->entries, key.bytes, key.length);
    String contents = entry ? entry->contents : read_file(backend, key, scratch);
    if (contents.bytes) collect(backend, key, contents);
    return contents;
}

void cache_write(const CudaBackend *backend, String key, String contents, Arena *scratch) {
    collect(backend, key, contents);
    const char *folder = backend->options.cache_folder;
    uint64_t checksum = hash_bytes(0, contents.bytes, contents.length);
    String parts[] = {contents, key, {(const char *)&checksum, sizeof checksum}};
    Pieces pieces = {.items = parts, .count = COUNT_OF(parts)};
    Error error;
    if (!folder || (!folder_create(folder, &error) &&
                    !file_write(entry_path(backend, key, scratch), &pieces, &error)))
        return;
    static _Atomic bool warned;
    log_message(backend->options.log,
                atomic_exchange(&warned, true) ? SARD_LOG_DETAIL : SARD_LOG_WARNING,
                "the GPU's kernels will be compiled again next time: %s", error.message);
}
