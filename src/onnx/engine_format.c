// The engine file, which docs/engines.md specifies: a header, the graph as an ONNX model in Sard's
// domain, and that model's external data.
#include "base/checksum.h"
#include "onnx/reader.h"
#include "onnx/writer.h"

#include <inttypes.h>

#define MAGIC "\x89SARD\r\n\x1A"
#define COMPILE_AGAIN "copy it again, or make a new one from the model with 'sard compile'"

enum { FORMAT_VERSION = 1, WEIGHTS_ALIGNMENT = 4096 };

typedef struct {
    char magic[8];
    uint64_t version;
    uint64_t checksum; // Of all that follows it.
    uint64_t size;     // Of the whole.
    uint64_t graph_size;
    uint64_t weights_offset;
} Header;

enum { CHECKED_FROM = offsetof(Header, size) };

bool is_engine(String bytes) {
    return bytes.length >= strlen(MAGIC) && memcmp(bytes.bytes, MAGIC, strlen(MAGIC)) == 0;
}

static Status check(Reader *reader, Header *header) {
    Error *error = reader->error;
    String bytes = reader->bytes;
    if (!is_engine(bytes)) {
        const char *foreign = foreign_format(reader->scratch, bytes);
        return error_set(error, SARD_INVALID_FILE, "is not one of Sard's: %s",
                         foreign ? foreign : COMPILE_AGAIN);
    }
    if (bytes.length < sizeof *header)
        return error_set(error, SARD_INVALID_FILE, "is cut short; " COMPILE_AGAIN);
    memcpy(header, bytes.bytes, sizeof *header);
    if (header->version != FORMAT_VERSION)
        return error_set(error, SARD_UNSUPPORTED,
                         "has format %" PRIu64 ", and this version of Sard reads format %d; make a "
                         "new one from the model with 'sard compile'",
                         header->version, FORMAT_VERSION);
    if (header->size != bytes.length)
        return error_set(error, SARD_INVALID_FILE,
                         "%s: it has %zu bytes, expected %" PRIu64 "; " COMPILE_AGAIN,
                         bytes.length < header->size ? "is cut short" : "is damaged", bytes.length,
                         header->size);
    String checked = {bytes.bytes + CHECKED_FROM, bytes.length - CHECKED_FROM};
    if (header->graph_size > header->size - sizeof *header ||
        header->weights_offset > header->size || header->weights_offset % WEIGHTS_ALIGNMENT ||
        checksum(reader->scratch, &checked, 1, reader->source->threads) != header->checksum)
        return error_set(error, SARD_INVALID_FILE,
                         "is damaged: its checksum does not match; " COMPILE_AGAIN);
    return SARD_OK;
}

Status engine_open(Reader *reader, const char *subject) {
    Header header;
    if (check(reader, &header)) return error_prefix(reader->error, "the engine in %s ", subject);
    int64_t size = (int64_t)(header.size - header.weights_offset);
    Tensor weights =
        tensor_dense(SARD_UINT8, 1, &size, (char *)reader->bytes.bytes + header.weights_offset);
    if (reader->file && (uintptr_t)weights.data % CACHE_LINE == 0)
        reader->weights = datum_borrow(reader->scratch, &weights, STORAGE_SHARED, reader->file);
    else reader->weights = datum_copy(reader->scratch, &weights);
    reader->bytes = (String){reader->bytes.bytes + sizeof header, (size_t)header.graph_size};
    return SARD_OK;
}

CacheEntries engine_read_cache(const Reader *reader) {
    const GraphProto *graph = reader->proto.graph;
    CacheEntries entries = {0};
    for (size_t i = 0; reader->weights && i < graph->cache.count; i++)
        LIST_PUSH(reader->arena, &entries,
                  (CacheEntry){reader_keep_bytes(reader, graph->cache.items[i].key),
                               reader_keep_bytes(reader, graph->cache.items[i].contents)});
    return entries;
}

static void write_cache(Writer *writer) {
    const CacheEntries *entries = &writer->model->cache;
    GraphProto *graph = writer->proto.graph;
    graph->cache.items = ARENA_ARRAY(writer->arena, CacheEntryProto, entries->count);
    graph->cache.count = entries->count;
    for (size_t i = 0; i < entries->count; i++)
        graph->cache.items[i] =
            (CacheEntryProto){.key = entries->items[i].key, .contents = entries->items[i].contents};
}

static Status encode(Writer *writer, const EngineTarget *target, Pieces *pieces) {
    Arena *arena = writer->arena;
    TRY(write_model(writer));
    writer->proto.graph->metadata_props =
        write_properties(writer, target->facts, target->fact_count);
    write_cache(writer);
    Pieces weights = {0};
    write_weights_apart(writer, "engine", &weights);
    Pieces graph = write_encoded(writer);

    Header *header =
        WRITER_KEEP(writer, Header, .version = FORMAT_VERSION, .graph_size = pieces_size(&graph));
    memcpy(header->magic, MAGIC, sizeof header->magic);
    LIST_PUSH(arena, pieces, (String){(char *)header, CHECKED_FROM});
    LIST_PUSH(arena, pieces,
              (String){(char *)header + CHECKED_FROM, sizeof *header - CHECKED_FROM});
    for (size_t i = 0; i < graph.count; i++) LIST_PUSH(arena, pieces, graph.items[i]);
    header->weights_offset = pieces_pad(arena, pieces, pieces_size(pieces), WEIGHTS_ALIGNMENT);
    for (size_t i = 0; i < weights.count; i++) LIST_PUSH(arena, pieces, weights.items[i]);
    header->size = pieces_size(pieces);
    header->checksum = checksum(arena, pieces->items + 1, pieces->count - 1, target->threads);
    return SARD_OK;
}

static Status write_files(Writer *writer, const EngineTarget *target) {
    Pieces engine = {0};
    TRY(encode(writer, target, &engine));
    if (target->form == ENGINE_BARE) return file_write(target->path, &engine, writer->error);
    Writer wrapper = {.arena = writer->arena, .error = writer->error, .model = writer->model};
    return wrapper_write(&wrapper, target, &engine);
}

Status model_write_engine(const Model *model, const EngineTarget *target, Error *error) {
    Writer writer = {.arena = arena_child(model->graph->arena),
                     .error = error,
                     .model = model,
                     .is_engine = true};
    Status status = write_files(&writer, target);
    arena_free(writer.arena);
    return status;
}
