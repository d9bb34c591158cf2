// What all systems do alike with files and paths.
#include "base/file_system.h"
#include "base/system.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

Status report_no_file(const char *action, const char *path, Entry entry, Error *error) {
    return error_set(error, SARD_FILE_ERROR, "cannot %s '%s': it is a %s, expected a file", action,
                     path, entry == ENTRY_FOLDER ? "folder" : "pipe or device");
}

static Status report_missing(Arena *arena, const char *path, Error *error) {
    const char *folder = path_is_absolute(path) ? NULL : path_resolve(arena, ".");
    error_format(error, SARD_NO_SUCH_FILE, "the file '%s' does not exist", path);
    if (entry_at(path) == ENTRY_BROKEN_LINK)
        error_append(error, ": it is a link to a file that is gone");
    else if (folder) error_append(error, " (the working directory is '%s')", folder);
    return SARD_NO_SUCH_FILE;
}

Status file_map(Arena *holder, const char *path, Datum **file, Error *error) {
    *file = datum_tensor(holder, SARD_UINT8, 1, &(int64_t){0});
    Status status = file_map_into(*file, path, error);
    return status == SARD_NO_SUCH_FILE ? report_missing(holder, path, error) : status;
}

size_t pieces_size(const Pieces *pieces) {
    size_t size = 0;
    for (size_t i = 0; i < pieces->count; i++) size += pieces->items[i].length;
    return size;
}

Status file_write(const char *path, const Pieces *pieces, Error *error) {
    Entry entry = entry_at(path);
    if (entry == ENTRY_FOLDER || entry == ENTRY_DEVICE)
        return report_no_file("write", path, entry, error);
    char temporary[PATH_CAPACITY];
    uint64_t token = hash_mix(hash_mix(clock_nanoseconds(), thread_identity()), process_identity());
    (void)snprintf(temporary, sizeof temporary, "%.*s.sard-%016" PRIx64 ".part",
                   (int)minimum(path_name(path) - path, PATH_CAPACITY - 64), path, token);
    return file_write_through(temporary, path, pieces, error);
}

bool file_exists(const char *path) { return entry_at(path) == ENTRY_FILE; }
bool folder_exists(const char *path) { return entry_at(path) == ENTRY_FOLDER; }

// A part that fails does not end it: on Windows, a path may start with a server, which is no
// folder.
Status folder_create(const char *path, Error *error) {
    char part[PATH_CAPACITY];
    Error later;
    Status first = SARD_OK;
    for (size_t end = 1; end <= strlen(path); end++) {
        if (path[end] && !strchr(PATH_SEPARATORS, path[end])) continue;
        (void)snprintf(part, sizeof part, "%.*s", (int)end, path);
        Status status = folder_create_one(part, first ? &later : error);
        if (!first && !folder_exists(part)) first = status;
    }
    return folder_exists(path) ? SARD_OK : first;
}

const char *path_name(const char *path) {
    for (const char *next; (next = strpbrk(path, PATH_SEPARATORS));) path = next + 1;
    return path;
}

const char *path_folder(Arena *arena, const char *path) {
    int64_t length = path_name(path) - path;
    return length ? arena_text(arena, path, (size_t)maximum(length - 1, 1)) : ".";
}

const char *path_without_extension(Arena *arena, const char *path) {
    const char *dot = strrchr(path_name(path), '.');
    return dot && dot != path_name(path) ? arena_text(arena, path, (size_t)(dot - path)) : path;
}

const char *path_join(Arena *arena, const char *folder, const char *path) {
    if (path_is_absolute(path) || !*folder || text_equal(folder, ".")) return path;
    return arena_format(arena, "%s%.1s%s", folder, *path_name(folder) ? PATH_SEPARATORS : "", path);
}

bool path_is_inside(Arena *arena, const char *path, const char *folder) {
    path = path_resolve(arena, path);
    folder = path_resolve(arena, folder);
    return path && folder && text_starts_with(path, path_join(arena, folder, ""));
}
