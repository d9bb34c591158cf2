#include "base/file.h"

#include "base/system.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

// Reports errno.
static Status fail(const char *action, const char *path, Error *error) {
    return error_set(error, errno == ENOMEM ? SARD_NO_MEMORY : SARD_FILE_ERROR,
                     "cannot %s '%s': %s", action, path, strerror(errno));
}

static void unmap(Datum *file) { munmap(file->tensor.data, (size_t)file->tensor.count); }

// Whole pages alone: those at the ends are shared with neighbours.
static void discard_pages(void *start, size_t length) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE), lead = -(uintptr_t)start % page;
    if (length >= lead + page)
        madvise((char *)start + lead, (length - lead) / page * page, MADV_DONTNEED);
}

static Status map_descriptor(int descriptor, const char *path, Datum *file, Error *error) {
    struct stat facts;
    if (fstat(descriptor, &facts)) return fail("read", path, error);
    if (!S_ISREG(facts.st_mode))
        return error_set(error, SARD_FILE_ERROR, "'%s' is a %s, expected a file", path,
                         S_ISDIR(facts.st_mode) ? "folder" : "pipe or device");
    int64_t size = facts.st_size;
    if (size == 0) return SARD_OK;
    void *bytes = mmap(NULL, (size_t)size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (bytes == MAP_FAILED) return fail("map", path, error);
    file->tensor = tensor_dense(SARD_UINT8, 1, &size, bytes);
    file->on_free = unmap;
    file->on_discard = discard_pages;
    return SARD_OK;
}

static Status report_missing(const char *path, Error *error) {
    char folder[PATH_MAX];
    struct stat facts;
    error_format(error, SARD_NO_SUCH_FILE, "the file '%s' does not exist", path);
    if (lstat(path, &facts) == 0) error_append(error, ": it is a link to a file that is gone");
    else if (!path_is_absolute(path) && getcwd(folder, sizeof folder))
        error_append(error, " (the working directory is '%s')", folder);
    return SARD_NO_SUCH_FILE;
}

Status file_map(Arena *holder, const char *path, Datum **file, Error *error) {
    *file = datum_tensor(holder, SARD_UINT8, 1, &(int64_t){0});
    // Opening a pipe would otherwise wait for a writer.
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0 && (errno == ENOENT || errno == ENOTDIR)) return report_missing(path, error);
    if (descriptor < 0) return fail("open", path, error);
    Status status = map_descriptor(descriptor, path, *file, error);
    close(descriptor);
    return status;
}

size_t pieces_size(const Pieces *pieces) {
    size_t size = 0;
    for (size_t i = 0; i < pieces->count; i++) size += pieces->items[i].length;
    return size;
}

static bool write_pieces(FILE *stream, const Pieces *pieces) {
    for (size_t i = 0; i < pieces->count; i++) {
        String piece = pieces->items[i];
        if (piece.length && fwrite(piece.bytes, piece.length, 1, stream) != 1) return false;
    }
    return fflush(stream) == 0 && fsync(fileno(stream)) == 0;
}

Status file_write(const char *path, const Pieces *pieces, Error *error) {
    struct stat facts;
    if (stat(path, &facts) == 0 && !S_ISREG(facts.st_mode))
        return error_set(error, SARD_FILE_ERROR, "cannot write '%s': it is a %s, expected a file",
                         path, S_ISDIR(facts.st_mode) ? "folder" : "pipe or device");
    char temporary[PATH_MAX];
    uint64_t token = hash_mix(hash_mix(clock_nanoseconds(), thread_identity()), (uint64_t)getpid());
    (void)snprintf(temporary, sizeof temporary, "%.*s.sard-%016" PRIx64 ".part",
                   (int)minimum(path_name(path) - path, PATH_MAX - 64), path, token);
    FILE *stream = fopen(temporary, "wxe");
    if (!stream) return fail("write", path, error);

    Status status = write_pieces(stream, pieces) ? SARD_OK : fail("write", path, error);
    if (fclose(stream) && !status) status = fail("write", path, error);
    if (!status && rename(temporary, path)) status = fail("write", path, error);
    if (status) unlink(temporary);
    return status;
}

bool file_exists(const char *path) {
    struct stat facts;
    return stat(path, &facts) == 0 && S_ISREG(facts.st_mode);
}

bool folder_exists(const char *path) {
    struct stat facts;
    return stat(path, &facts) == 0 && S_ISDIR(facts.st_mode);
}

Status folder_create(const char *path, Error *error) {
    char part[PATH_MAX];
    for (size_t end = 1; end <= strlen(path); end++) {
        if (path[end] && path[end] != '/') continue;
        (void)snprintf(part, sizeof part, "%.*s", (int)end, path);
        if (mkdir(part, 0777) == 0) continue;
        Status status = fail("create the folder", part, error);
        if (!folder_exists(part)) return status;
    }
    return SARD_OK;
}

const char *path_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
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
    return arena_format(arena, "%s%s%s", folder, *path_name(folder) ? "/" : "", path);
}

const char *path_resolve(Arena *arena, const char *path) {
    char resolved[PATH_MAX];
    return realpath(path, resolved) ? arena_text(arena, resolved, strlen(resolved)) : NULL;
}

bool path_is_inside(Arena *arena, const char *path, const char *folder) {
    path = path_resolve(arena, path);
    folder = path_resolve(arena, folder);
    return path && folder && text_starts_with(path, path_join(arena, folder, ""));
}
