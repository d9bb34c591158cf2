// Files in WebAssembly: the host's, which can only be read. All lie in one folder, without links.
#include "base/file_system.h"
#include "base/web/imports.h"

Entry entry_at(const char *path) { return host_file_size(path) < 0 ? ENTRY_NONE : ENTRY_FILE; }

static void free_copy(Datum *file) { memory_free(file->tensor.data); }

Status file_map_into(Datum *file, const char *path, Error *error) {
    (void)error;
    int64_t size = (int64_t)host_file_size(path);
    if (size < 0) return SARD_NO_SUCH_FILE;
    void *copy = memory_allocate((size_t)minimum(size, SIZE_MAX));
    host_file_read(path, copy);
    file->tensor = tensor_dense(SARD_UINT8, 1, &size, copy);
    file->on_free = free_copy;
    return SARD_OK;
}

Status folder_create_one(const char *path, Error *error) {
    return error_set(error, SARD_UNSUPPORTED,
                     "cannot write '%s': in WebAssembly, Sard can only read files", path);
}

Status file_write_through(const char *temporary, const char *path, const Pieces *pieces,
                          Error *error) {
    (void)temporary, (void)pieces;
    return folder_create_one(path, error);
}

bool path_is_absolute(const char *path) { return path[0] == '/'; }

const char *path_resolve(Arena *arena, const char *path) {
    if (text_equal(path, ".")) return "/";
    return file_exists(path) ? path_join(arena, "/", path) : NULL;
}
