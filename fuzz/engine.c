// Fuzzes reading and running a forged engine: the input is its graph, and the checksum is right.
#include "base/checksum.h"
#include "fuzz.h"

#include <string.h>

enum { MAGIC, VERSION, CHECKSUM, SIZE, GRAPH_SIZE, WEIGHTS_OFFSET, HEADER_WORDS };
enum { PAGE = 4096, WEIGHTS_SIZE = 4 * PAGE };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    Arena arena = {0};
    size_t offset = (size_t)round_up((int64_t)(HEADER_WORDS * sizeof(uint64_t) + size), PAGE);
    uint64_t *words = arena_allocate(&arena, offset + WEIGHTS_SIZE, 1);
    memcpy(&words[MAGIC], "\x89SARD\r\n\x1A", sizeof *words);
    words[VERSION] = 1;
    words[SIZE] = offset + WEIGHTS_SIZE;
    words[GRAPH_SIZE] = size;
    words[WEIGHTS_OFFSET] = offset;
    if (size) memcpy(words + HEADER_WORDS, data, size);
    String checked = {(char *)&words[SIZE], words[SIZE] - SIZE * sizeof *words};
    words[CHECKSUM] = checksum(&arena, &checked, 1, 1);
    load_and_run(words, words[SIZE]);
    arena_free(&arena);
    return 0;
}
