#include "support/scratch.h"

#include "base/file.h"
#include "base/host.h"
#include "support/harness.h"

static void remove_path(void *path) { path_remove(path); }

const char *scratch_folder(Arena *arena) {
    char *folder = arena_reserve(arena, PATH_CAPACITY, 1);
    assert_true(temporary_folder_create(folder));
    arena_defer(arena, remove_path, folder);
    return folder;
}

const char *scratch_path(Arena *arena, const char *folder, const char *name) {
    const char *path = path_join(arena, folder, name);
    arena_defer(arena, remove_path, (void *)path);
    return path;
}
