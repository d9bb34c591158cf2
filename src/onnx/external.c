// Tensors whose bytes are in another file, which must lie within the model's folder.
#include "onnx/reader.h"

#include <inttypes.h>

// Whether the path climbs out of its folder by its words alone, whatever exists there.
static bool climbs_out(const char *path) {
    int64_t depth = 0;
    for (const char *part = path; *part && depth >= 0; part += strspn(part, PATH_SEPARATORS)) {
        size_t length = strcspn(part, PATH_SEPARATORS);
        if (length == 2 && text_starts_with(part, "..")) depth--;
        else if (length != 1 || *part != '.') depth++;
        part += length;
    }
    return depth < 0 || path_is_absolute(path);
}

// Both paths are resolved. A "blobs" that is itself a link could lead anywhere, and never matches.
static bool is_blob_of(Arena *arena, const char *path, const char *owner) {
    return text_starts_with(path, path_join(arena, path_join(arena, owner, "blobs"), ""));
}

// In Hugging Face's cache, the files under HUB/REPOSITORY/snapshots are links into
// HUB/REPOSITORY/blobs, and from there some lead on into HUB/blobs.
static bool is_blob_of_snapshot(Arena *arena, const char *path, const char *folder) {
    path = path_resolve(arena, path);
    folder = path_resolve(arena, folder);
    while (path && folder) {
        const char *parent = path_folder(arena, folder);
        if (text_equal(path_name(folder), "snapshots") &&
            (is_blob_of(arena, path, parent) ||
             is_blob_of(arena, path, path_folder(arena, parent))))
            return true;
        folder = strlen(parent) < strlen(folder) ? parent : NULL;
    }
    return false;
}

// If the model is a link, the folder that it leads to counts too.
static bool stays_inside(Arena *arena, const char *path, const char *folder, const char *model) {
    if (path_is_inside(arena, path, folder) || is_blob_of_snapshot(arena, path, folder))
        return true;
    const char *real_model = model ? path_resolve(arena, model) : NULL;
    return real_model && path_is_inside(arena, path, path_folder(arena, real_model));
}

Status find_companion(Arena *arena, const char *model_path, const char *folder,
                      const char *location, const char **path, Error *error) {
    if (!folder) folder = path_folder(arena, model_path);
    *path = path_join(arena, folder, location);
    bool climbs = climbs_out(location);
    if (!climbs && !file_exists(*path))
        return error_set(error, SARD_FILE_ERROR,
                         "the file '%s' is missing; it belongs with the model, so download or copy "
                         "it there too",
                         *path);
    REQUIRE(!climbs && stays_inside(arena, *path, folder, model_path), error,
            "'%s' leads out of the model's folder '%s', and a model may read only files within it",
            location, folder);
    return SARD_OK;
}

Status external_open(Reader *reader, const TensorProto *proto, Datum **file) {
    const ModelSource *source = reader->source;
    const char *location = entries_find(&proto->external_data, "location");
    REQUIRE(location && *location, reader->error, "its data is external, but it names no file");
    *file = reader->weights ? reader->weights : map_get_text(&reader->external_files, location);
    if (!*file && text_starts_with(location, "./"))
        *file = map_get_text(&reader->external_files, location + 2);
    if (*file) return SARD_OK;
    if (!source->path && !source->external_folder)
        return error_set(reader->error, SARD_INVALID_ARGUMENT,
                         "its data is in the file '%s', and a model given as bytes has no folder; "
                         "load it by its path, or set the option external_data_folder",
                         location);
    const char *path;
    TRY(find_companion(reader->scratch, source->path, source->external_folder, location, &path,
                       reader->error));
    TRY(file_map(reader->scratch, path, file, reader->error));
    *map_insert_text(reader->scratch, &reader->external_files, location) = *file;
    return SARD_OK;
}

// Leaves *size as it is if there is no such entry.
static Status read_size(const Entries *entries, const char *key, uint64_t *size, Error *error) {
    const char *text = entries_find(entries, key);
    if (!text) return SARD_OK;
    size_t length = strlen(text);
    REQUIRE(length && length <= 18 && strspn(text, "0123456789") == length, error,
            "its external %s is '%s', expected a number of bytes", key, text);
    for (*size = 0; *text; text++) *size = 10 * *size + (uint64_t)(*text - '0');
    return SARD_OK;
}

static bool is_known_key(const char *key) {
    static const char *const known[] = {"location", "offset", "length", "checksum", "basepath"};
    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (text_equal(key, known[i])) return true;
    return text_starts_with(key, "prepacked_"); // ONNX Runtime's own extra copies.
}

Status external_read(Reader *reader, const TensorProto *proto, size_t size, const char **bytes,
                     Datum **file) {
    Error *error = reader->error;
    const Entries *entries = &proto->external_data;
    for (size_t i = 0; i < entries->count; i++)
        REQUIRE(is_known_key(entries->items[i].key), error,
                "its external data has the key '%s', expected location, offset, length or checksum",
                entries->items[i].key);
    uint64_t offset = 0, length = size;
    TRY(read_size(entries, "offset", &offset, error));
    TRY(read_size(entries, "length", &length, error));
    REQUIRE(length == size || length == 0, error,
            "its external length is %" PRIu64 " bytes, expected %zu for its type and shape", length,
            size);

    REQUIRE(!reader->weights || offset % CACHE_LINE == 0, error, "its offset is not aligned");

    TRY(external_open(reader, proto, file));
    String whole = file_bytes(*file);
    if (offset + size > whole.length) {
        const char *foreign = foreign_format(reader->scratch, whole);
        return error_set(error, SARD_FILE_ERROR,
                         "the file '%s' has %zu bytes, expected at least %" PRIu64 ": %s",
                         entries_find(entries, "location"), whole.length, offset + size,
                         foreign ? foreign
                                 : "it is cut short or belongs to another model; download or copy "
                                   "it again");
    }
    *bytes = whole.bytes + offset;
    return SARD_OK;
}
