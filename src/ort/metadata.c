// OrtModelMetadata, which is a copy, so that it does not keep a session's weights alive.
#include "internal.h"

struct OrtModelMetadata {
    OrtKeyValuePairs texts, properties;
    int64_t version;
};

static OrtStatus *copy_metadata(const SardModelInfo *info, OrtModelMetadata *metadata) {
    metadata->version = info->model_version;
    for (size_t i = 0; i < info->metadata_count; i++)
        TRY(pairs_set(&metadata->properties, info->metadata[i].key, info->metadata[i].value));
    TRY(pairs_set(&metadata->texts, "ProducerName", info->producer_name));
    TRY(pairs_set(&metadata->texts, "GraphName", info->graph_name));
    TRY(pairs_set(&metadata->texts, "GraphDescription", info->graph_description));
    TRY(pairs_set(&metadata->texts, "Domain", info->domain));
    return pairs_set(&metadata->texts, "Description", info->description);
}

OrtStatus *SessionGetModelMetadata(const OrtSession *session, OrtModelMetadata **metadata) {
    REQUIRE_GIVEN(session);
    ALLOCATE(*metadata, 1);
    OrtStatus *status = copy_metadata(session->info, *metadata);
    if (status) ReleaseModelMetadata(*metadata);
    return status;
}

void ReleaseModelMetadata(OrtModelMetadata *metadata) {
    if (!metadata) return;
    pairs_clear(&metadata->texts);
    pairs_clear(&metadata->properties);
    free(metadata);
}

#define TEXT_SLOT(Name)                                                                          \
    OrtStatus *ModelMetadataGet##Name(const OrtModelMetadata *metadata, OrtAllocator *allocator, \
                                      char **text) {                                             \
        return give_text(GetKeyValue(&metadata->texts, #Name), allocator, text);                 \
    }

TEXT_SLOT(ProducerName)
TEXT_SLOT(GraphName)
TEXT_SLOT(GraphDescription)
TEXT_SLOT(Domain)
TEXT_SLOT(Description)

OrtStatus *ModelMetadataGetVersion(const OrtModelMetadata *metadata, int64_t *version) {
    *version = metadata->version;
    return NULL;
}

OrtStatus *ModelMetadataLookupCustomMetadataMap(const OrtModelMetadata *metadata,
                                                OrtAllocator *allocator, const char *key,
                                                char **text) {
    const char *value = GetKeyValue(&metadata->properties, key);
    *text = NULL;
    return value ? give_text(value, allocator, text) : NULL;
}

OrtStatus *ModelMetadataGetCustomMetadataMapKeys(const OrtModelMetadata *metadata,
                                                 OrtAllocator *allocator, char ***keys,
                                                 int64_t *count) {
    const OrtKeyValuePairs *properties = &metadata->properties;
    *keys = NULL;
    *count = (int64_t)properties->count;
    if (*count) TRY(AllocatorAlloc(allocator, properties->count * sizeof **keys, (void **)keys));
    for (size_t i = 0; i < properties->count; i++) {
        OrtStatus *status = give_text(properties->keys[i], allocator, &(*keys)[i]);
        if (!status) continue;
        while (i) allocator->Free(allocator, (*keys)[--i]);
        allocator->Free(allocator, *keys);
        return status;
    }
    return NULL;
}
