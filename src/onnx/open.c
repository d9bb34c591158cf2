// Opening a model's file or an engine's, and saying why one cannot be decoded.
#include "onnx/reader.h"

enum { FIRST_TAG = 1 << 3 }; // That of ir_version, with which every writer starts.

// If the bytes begin as a model does and end within a field: a size that they must at least have.
static size_t size_if_whole(String bytes) {
    if (bytes.bytes[0] != FIRST_TAG) return 0;
    WireField field;
    for (String rest = bytes; rest.length;) {
        if (wire_take_field(&rest, &field)) continue;
        if (field.type != WIRE_LENGTH || field.number >= MAX_SLOTS) return 0;
        size_t missing = field.bytes.length > rest.length ? field.bytes.length - rest.length : 1;
        return missing < INT32_MAX ? bytes.length + missing : 0;
    }
    return 0;
}

// Downloaders set a file's size first and fill it in later. A model ends with its imports or
// metadata.
static bool ends_in_zeros(String bytes) {
    static const char zeros[256];
    return bytes.length >= sizeof zeros && (bytes.bytes[0] == FIRST_TAG || !bytes.bytes[0]) &&
           memcmp(bytes.bytes + bytes.length - sizeof zeros, zeros, sizeof zeros) == 0;
}

// The error holds the bare cause.
static Status explain(const Reader *reader, const char *subject) {
    const char *foreign = foreign_format(reader->scratch, reader->bytes);
    if (foreign)
        return error_set(reader->error, SARD_INVALID_FILE, "%s is not an ONNX model: %s", subject,
                         foreign);
    size_t whole = size_if_whole(reader->bytes);
    if (whole)
        return error_set(reader->error, SARD_INVALID_FILE,
                         "%s is cut short: it has %zu bytes, and the model needs at least %zu; "
                         "download or copy it again",
                         subject, reader->bytes.length, whole);
    if (ends_in_zeros(reader->bytes))
        return error_set(reader->error, SARD_INVALID_FILE,
                         "%s ends in zeros, as a download that has not finished does; download or "
                         "copy it again",
                         subject);
    error_prefix(reader->error, "%s is damaged, or is not an ONNX model: ", subject);
    return error_append(reader->error, "; check that it is the right file, and get it again");
}

static Status decode(Reader *reader) {
    reader->proto = (ModelProto){0};
    const ModelProto *proto = &reader->proto;
    TRY(wire_decode(reader->scratch, reader->bytes, &model_layout, &reader->proto, reader->error));
    if (!proto->graph) return error_set(reader->error, SARD_INVALID_FILE, "it holds no graph");
    // The imports follow the graph, so this is also what a file cut just there looks like.
    if (proto->opset_import.count == 0 && proto->ir_version != 1 && proto->ir_version != 2)
        return error_set(reader->error, SARD_INVALID_FILE, "it names no opset");
    return SARD_OK;
}

static Status decode_explained(Reader *reader, const char *subject) {
    Status status = decode(reader);
    return status == SARD_INVALID_FILE ? explain(reader, subject) : status;
}

static Status decode_engine(Reader *reader, const char *subject) {
    TRY(engine_open(reader, subject));
    return decode_explained(reader, subject);
}

static Status decode_any(Reader *reader, const char *subject) {
    if (is_engine(reader->bytes)) return decode_engine(reader, subject);
    TRY(decode_explained(reader, subject));
    if (!is_wrapper(reader)) return SARD_OK;
    ModelProto wrapper = reader->proto;
    TRY(wrapper_open(reader, &subject));
    TRY(decode_engine(reader, subject));
    reader->proto.metadata_props = wrapper.metadata_props; // ONNX's tools may have edited them.
    return wrapper_check(wrapper.graph, reader->proto.graph, reader->error);
}

Status reader_open(Reader *reader, Arena *arena, const ModelSource *source, Error *error) {
    Arena *scratch = arena_child(arena);
    *reader = (Reader){.arena = arena,
                       .scratch = scratch,
                       .source = source,
                       .error = error,
                       .bytes = {source->bytes, source->size},
                       .key = {.arena = scratch}};
    if (source->path) {
        if (folder_exists(source->path))
            return error_set(error, SARD_INVALID_FILE,
                             "'%s' is a folder; give the path of the .onnx file in it",
                             source->path);
        TRY(file_map(scratch, source->path, &reader->file, error));
        reader->bytes = file_bytes(reader->file);
    }
    return decode_any(reader, source->path ? arena_format(scratch, "'%s'", source->path)
                                           : "the data given");
}
