#include "ops/ml/vocabulary.h"
#include "ops/neural/arithmetic.h"

#include <math.h>

typedef union {
    int64_t integer;
    double number;
} NumericKey;

// Equal values get equal bytes.
static String key_of(ElementType word_type, const Tensor *tensor, int64_t index, NumericKey *key) {
    if (word_type == SARD_STRING) return ((const String *)tensor->data)[index];
    double number = element_number(tensor->type, tensor->data, (size_t)index);
    if (isnan(number)) return (String){"", 0};
    if (type_in(word_type, TYPES_FLOAT)) key->number = number == 0 ? 0 : number;
    else key->integer = element_integer(tensor->type, tensor->data, (size_t)index);
    return (String){(const char *)key, sizeof *key};
}

static void index_small_numbers(Arena *arena, Vocabulary *vocabulary) {
    const Tensor *words = &vocabulary->words;
    int64_t count = words->type == SARD_STRING ? 0 : minimum(2 * words->count + 16, 1 << 16);
    vocabulary->direct = ARENA_ARRAY(arena, int64_t, (size_t)count);
    vocabulary->direct_count = count;
    for (int64_t i = 0; i < count; i++) {
        Tensor number = tensor_dense(SARD_INT64, 0, NULL, &i);
        vocabulary->direct[i] = vocabulary_find(vocabulary, &number, 0);
    }
}

// A word's entry in the map is its own address.
void vocabulary_index(Arena *arena, Vocabulary *vocabulary) {
    const Tensor *words = &vocabulary->words;
    vocabulary->places = (Map){0};
    for (int64_t i = 0; i < words->count; i++) {
        NumericKey room;
        String key = key_of(words->type, words, i, &room);
        *map_insert(arena, &vocabulary->places, key.bytes, key.length) =
            (char *)words->data + (size_t)i * element_size(words->type);
    }
    index_small_numbers(arena, vocabulary);
}

int64_t vocabulary_find(const Vocabulary *vocabulary, const Tensor *tensor, int64_t index) {
    const Tensor *words = &vocabulary->words;
    NumericKey room;
    String key = key_of(words->type, tensor, index, &room);
    const char *word = map_get(&vocabulary->places, key.bytes, key.length);
    return word ? (word - (const char *)words->data) / (int64_t)element_size(words->type) : -1;
}

int64_t *vocabulary_find_all(const Vocabulary *vocabulary, const Tensor *tensor, Arena *scratch) {
    int64_t *places = arena_reserve(scratch, (size_t)tensor->count, sizeof *places);
    const double *numbers = vocabulary->direct_count ? doubles_load(tensor, scratch) : NULL;
    for (int64_t i = 0; i < tensor->count; i++) {
        double number = numbers ? numbers[i] : -1;
        bool is_direct =
            number >= 0 && number < (double)vocabulary->direct_count && number == (int32_t)number;
        places[i] = is_direct ? vocabulary->direct[(int32_t)number]
                              : vocabulary_find(vocabulary, tensor, i);
    }
    return places;
}
