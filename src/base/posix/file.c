// Files on POSIX systems.
#include "base/file_system.h"

#include <errno.h>
#include <fcntl.h>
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

static Entry entry_of(const struct stat *facts) {
    return S_ISREG(facts->st_mode)   ? ENTRY_FILE
           : S_ISDIR(facts->st_mode) ? ENTRY_FOLDER
                                     : ENTRY_DEVICE;
}

Entry entry_at(const char *path) {
    struct stat facts;
    if (stat(path, &facts) == 0) return entry_of(&facts);
    return lstat(path, &facts) == 0 ? ENTRY_BROKEN_LINK : ENTRY_NONE;
}

// ---- Reading ----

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
    if (entry_of(&facts) != ENTRY_FILE)
        return report_no_file("read", path, entry_of(&facts), error);
    int64_t size = facts.st_size;
    if (size == 0) return SARD_OK;
    void *bytes = mmap(NULL, (size_t)size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (bytes == MAP_FAILED) return fail("map", path, error);
    file->tensor = tensor_dense(SARD_UINT8, 1, &size, bytes);
    file->on_free = unmap;
    file->on_discard = discard_pages;
    return SARD_OK;
}

Status file_map_into(Datum *file, const char *path, Error *error) {
    // Opening a pipe would otherwise wait for a writer.
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0 && (errno == ENOENT || errno == ENOTDIR)) return SARD_NO_SUCH_FILE;
    if (descriptor < 0) return fail("open", path, error);
    Status status = map_descriptor(descriptor, path, file, error);
    close(descriptor);
    return status;
}

// ---- Writing ----

static bool write_pieces(FILE *stream, const Pieces *pieces) {
    for (size_t i = 0; i < pieces->count; i++) {
        String piece = pieces->items[i];
        if (piece.length && fwrite(piece.bytes, piece.length, 1, stream) != 1) return false;
    }
    return fflush(stream) == 0 && fsync(fileno(stream)) == 0;
}

Status file_write_through(const char *temporary, const char *path, const Pieces *pieces,
                          Error *error) {
    FILE *stream = fopen(temporary, "wxe");
    if (!stream) return fail("write", path, error);

    Status status = write_pieces(stream, pieces) ? SARD_OK : fail("write", path, error);
    if (fclose(stream) && !status) status = fail("write", path, error);
    if (!status && rename(temporary, path)) status = fail("write", path, error);
    if (status) unlink(temporary);
    return status;
}

Status folder_create_one(const char *path, Error *error) {
    return mkdir(path, 0777) ? fail("create the folder", path, error) : SARD_OK;
}

// ---- Paths ----

bool path_is_absolute(const char *path) { return path[0] == '/'; }

const char *path_resolve(Arena *arena, const char *path) {
    char resolved[PATH_MAX];
    return realpath(path, resolved) ? arena_text(arena, resolved, strlen(resolved)) : NULL;
}
