// The checksum of a model with its external data, by which the cache of engines knows it.
#include "base/checksum.h"
#include "onnx/reader.h"

static Status fingerprint(Reader *reader, uint64_t *sum) {
    SardModelInfo info = {0};
    TRY(reader_survey(reader, &info));
    Pieces files = {0};
    Map seen = {0};
    LIST_PUSH(reader->scratch, &files, reader->bytes);
    for (size_t i = 0; i < reader->external_tensors.count; i++) {
        Datum *file;
        TRY(external_open(reader, reader->external_tensors.items[i], &file));
        void **slot = map_insert(reader->scratch, &seen, (void *)&file, sizeof(Datum *));
        if (!*slot) LIST_PUSH(reader->scratch, &files, file_bytes(file));
        *slot = file;
    }
    *sum = checksum(reader->scratch, files.items, files.count, reader->source->threads);
    return SARD_OK;
}

bool model_fingerprint(Arena *arena, const ModelSource *source, uint64_t *sum) {
    Reader reader;
    Error ignored; // Reading the model reports it.
    bool found = !reader_open(&reader, arena, source, &ignored) && !reader.weights &&
                 !fingerprint(&reader, sum);
    arena_free(reader.scratch);
    return found;
}
