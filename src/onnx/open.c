// Opening a model's file, and explaining the files that turn out to be something else.
#include "onnx/reader.h"

#define DOWNLOAD_AGAIN "download the file again, by the link to its raw contents"
#define EXPORT_FROM_TORCH "load it in PyTorch and save it with torch.onnx.export"
#define MAGIC(offset, text) (offset), {(text), sizeof(text) - 1}

static const struct {
    size_t offset;
    String magic;
    const char *explanation;
} foreign_formats[] = {
    {MAGIC(0, "version https://git-lfs"),
     "it is a Git LFS pointer, which stands in for the real file; fetch that with 'git lfs pull'"},
    {MAGIC(0, "PK\3\4"), "it is a zip archive, as PyTorch checkpoints and Keras models are; unpack "
                         "it if it holds an .onnx file, or else export the model to ONNX "
                         "(torch.onnx.export, tf2onnx)"},
    {MAGIC(0, "\x1F\x8B"), "it is compressed with gzip; unpack it with gunzip or tar"},
    {MAGIC(0, "BZh"), "it is compressed with bzip2; unpack it with bunzip2 or tar"},
    {MAGIC(0, "\3757zXZ"), "it is compressed with xz; unpack it with unxz or tar"},
    {MAGIC(0, "\x28\xB5\x2F\xFD"), "it is compressed with zstd; unpack it with unzstd or tar"},
    {MAGIC(257, "ustar"), "it is a tar archive; unpack it and load the .onnx file inside"},
    {MAGIC(0, "GGUF"), "it is a GGUF file, for llama.cpp; get an ONNX export of the same model"},
    {MAGIC(4, "TFL3"), "it is a TensorFlow Lite model; convert it with tf2onnx --tflite"},
    {MAGIC(4, "ORTM"), "it is in ONNX Runtime's own .ort format; load the .onnx file that it was "
                       "converted from"},
    {MAGIC(8, "{\""), "it is a safetensors file, which holds weights but no graph; export the "
                      "model to ONNX (optimum-cli export onnx, torch.onnx.export)"},
    {MAGIC(0, "\x89HDF"), "it is an HDF5 file, as older Keras models are; convert it with tf2onnx"},
    {MAGIC(0, "\x93NUMPY"), "it is a NumPy array; give it as an input, not as the model"},
    {MAGIC(0, "\x80\2"),
     "it is a Python pickle, as older PyTorch checkpoints are; " EXPORT_FROM_TORCH},
    {MAGIC(0, "\x80\4"), "it is a Python pickle; convert the model in it to ONNX"},
    {MAGIC(0, "\x80\5"), "it is a Python pickle; convert the model in it to ONNX"},
    {MAGIC(0, "ftrt"), "it is a TensorRT engine; load the .onnx file that it was built from"},
    {MAGIC(0, "ptrt"), "it is a TensorRT engine; load the .onnx file that it was built from"},
    {MAGIC(0, "ir_version:"), "it is ONNX in text form; save it in binary form with onnx.save"},
};

const char *foreign_format(String bytes) {
    if (bytes.length == 0) return "it is empty; download or export it again";
    const char *as_text = NULL;
    size_t first = 0; // Past blank space and a byte-order mark.
    while (first < bytes.length - 1 && first < 256 && bytes.bytes[first] &&
           strchr(" \t\r\n\xEF\xBB\xBF", bytes.bytes[first]))
        first++;
    bool is_text = !memchr(bytes.bytes, 0, bytes.length < 64 ? bytes.length : 64);
    if (is_text && bytes.bytes[first] == '<')
        as_text = "it is a web page (HTML or XML); " DOWNLOAD_AGAIN;
    if (is_text && bytes.bytes[first] == '{')
        as_text = "it is JSON text, such as a configuration or a server's error; load the "
                  ".onnx file instead, or " DOWNLOAD_AGAIN;
    for (size_t i = 0; i < COUNT_OF(foreign_formats) && !as_text; i++) {
        String magic = foreign_formats[i].magic;
        size_t offset = foreign_formats[i].offset;
        if (bytes.length >= offset + magic.length &&
            memcmp(bytes.bytes + offset, magic.bytes, magic.length) == 0)
            return foreign_formats[i].explanation;
    }
    return as_text;
}

// If the bytes begin as a model does and end within a field: a size that they must at least have.
static size_t size_if_whole(String bytes) {
    if (bytes.bytes[0] != 1 << 3) return 0;
    WireField field;
    for (String rest = bytes; rest.length;) {
        if (wire_take_field(&rest, &field)) continue;
        if (field.type != WIRE_LENGTH || field.number >= MAX_SLOTS) return 0;
        size_t missing = field.bytes.length > rest.length ? field.bytes.length - rest.length : 1;
        return missing < INT32_MAX ? bytes.length + missing : 0;
    }
    return 0;
}

// The error holds the bare cause.
static Status explain(const Reader *reader, const char *subject) {
    const char *foreign = foreign_format(reader->bytes);
    if (foreign)
        return error_set(reader->error, SARD_INVALID_FILE, "%s is not an ONNX model: %s", subject,
                         foreign);
    size_t whole = size_if_whole(reader->bytes);
    if (whole)
        return error_set(reader->error, SARD_INVALID_FILE,
                         "%s is cut short: it has %zu bytes, and the model needs at least %zu; "
                         "download or copy it again",
                         subject, reader->bytes.length, whole);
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
