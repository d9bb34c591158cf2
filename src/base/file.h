// Files and paths.
#pragma once

#include "base/datum.h"
#include "base/path.h"

// A whole file as a read-only vector of bytes, which starts at a page's start. It stays mapped for
// as long as the datum lives, and its on_discard gives pages back.
Status file_map(Arena *holder, const char *path, Datum **file, Error *error);

static inline String file_bytes(const Datum *file) {
    return (String){file->tensor.data, (size_t)file->tensor.count};
}

// A file's contents in pieces, so that large ones need not be copied together.
typedef LIST(String) Pieces;

size_t pieces_size(const Pieces *pieces);

// Writes under a temporary name and then renames, so that the path never names part of a file.
Status file_write(const char *path, const Pieces *pieces, Error *error);

// "a/b" for "a/b/c". The folder of a bare name is ".".
const char *path_folder(Arena *arena, const char *path);

// "a/b" for "a/b.onnx".
const char *path_without_extension(Arena *arena, const char *path);

// An absolute `path` stays as it is.
const char *path_join(Arena *arena, const char *folder, const char *path);

// The absolute path without links, or NULL if nothing is there.
const char *path_resolve(Arena *arena, const char *path);

// Whether the path, once links are followed, lies somewhere under the folder.
bool path_is_inside(Arena *arena, const char *path, const char *folder);
