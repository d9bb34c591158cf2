// Lists of keys and values, which hold every kind of option.
#include <stdio.h>
#include <string.h>

#include "internal.h"

// Gives the count for a key that is absent.
static size_t position_of(const OrtKeyValuePairs *pairs, const char *key) {
    size_t i = 0;
    while (i < pairs->count && strcmp(pairs->keys[i], key) != 0) i++;
    return i;
}

static bool set_slot(char ***list, size_t index, char *text) {
    char **longer = realloc(*list, (index + 1) * sizeof *longer);
    if (longer) (*list = longer)[index] = text;
    return longer;
}

OrtStatus *pairs_set(OrtKeyValuePairs *pairs, const char *key, const char *value) {
    REQUIRE(key && value, "an option's key or value is NULL");
    size_t i = position_of(pairs, key);
    char *value_copy = strdup(value);
    if (!value_copy) return out_of_memory();
    if (i < pairs->count) {
        free(pairs->values[i]);
        pairs->values[i] = value_copy;
        return NULL;
    }
    char *key_copy = strdup(key);
    if (key_copy && set_slot(&pairs->keys, i, key_copy) &&
        set_slot(&pairs->values, i, value_copy)) {
        pairs->count++;
        return NULL;
    }
    free(key_copy);
    free(value_copy);
    return out_of_memory();
}

OrtStatus *pairs_set_number(OrtKeyValuePairs *pairs, const char *key, long long number) {
    char text[24];
    snprintf(text, sizeof text, "%lld", number);
    return pairs_set(pairs, key, text);
}

OrtStatus *pairs_set_many(OrtKeyValuePairs *pairs, const char *const *keys,
                          const char *const *values, size_t count) {
    for (size_t i = 0; i < count; i++) TRY(pairs_set(pairs, keys[i], values[i]));
    return NULL;
}

OrtStatus *pairs_merge(OrtKeyValuePairs *pairs, const OrtKeyValuePairs *other) {
    for (size_t i = 0; i < other->count; i++)
        TRY(pairs_set(pairs, other->keys[i], other->values[i]));
    return NULL;
}

void pairs_clear(OrtKeyValuePairs *pairs) {
    while (pairs->count) RemoveKeyValuePair(pairs, pairs->keys[pairs->count - 1]);
    free(pairs->keys);
    free(pairs->values);
    *pairs = (OrtKeyValuePairs){0};
}

void CreateKeyValuePairs(OrtKeyValuePairs **pairs) { *pairs = calloc(1, sizeof **pairs); }

void AddKeyValuePair(OrtKeyValuePairs *pairs, const char *key, const char *value) {
    ReleaseStatus(pairs_set(pairs, key, value));
}

const char *GetKeyValue(const OrtKeyValuePairs *pairs, const char *key) {
    size_t i = key ? position_of(pairs, key) : pairs->count;
    return i < pairs->count ? pairs->values[i] : NULL;
}

void GetKeyValuePairs(const OrtKeyValuePairs *pairs, const char *const **keys,
                      const char *const **values, size_t *count) {
    *keys = (const char *const *)pairs->keys;
    *values = (const char *const *)pairs->values;
    *count = pairs->count;
}

void RemoveKeyValuePair(OrtKeyValuePairs *pairs, const char *key) {
    size_t i = key ? position_of(pairs, key) : pairs->count;
    if (i == pairs->count) return;
    free(pairs->keys[i]);
    free(pairs->values[i]);
    for (pairs->count--; i < pairs->count; i++) {
        pairs->keys[i] = pairs->keys[i + 1];
        pairs->values[i] = pairs->values[i + 1];
    }
}

void ReleaseKeyValuePairs(OrtKeyValuePairs *pairs) {
    if (pairs) pairs_clear(pairs);
    free(pairs);
}
