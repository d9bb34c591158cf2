// What a caller adds to a session's options besides settings: weights, files and operators.
#include <string.h>

#include "internal.h"

OrtStatus *additions_append(Addition **list, const Addition *addition) {
    for (; *list; list = &(*list)->next)
        if (addition->domain && (*list)->domain == addition->domain) return NULL;
    ALLOCATE(*list, 1);
    **list = (Addition){.domain = addition->domain,
                        .name = strdup(addition->name ? addition->name : ""),
                        .value = addition->value ? value_retain(addition->value) : NULL,
                        .file = addition->file};
    if ((*list)->name) return NULL;
    additions_free(*list);
    *list = NULL;
    return out_of_memory();
}

void additions_free(Addition *list) {
    for (Addition *next; list; list = next) {
        next = list->next;
        ReleaseValue(list->value);
        free(list->name);
        free(list);
    }
}

OrtStatus *additions_translate(const Addition *list, SardOptions *options) {
    for (const Addition *item = list; item; item = item->next) {
        if (item->domain) TRY(domain_translate(list, item->domain, options));
        else if (item->value)
            TRY_SARD(sard_options_add_initializer(options, item->name, item->value->value, &error));
        else
            TRY_SARD(sard_options_add_file(options, item->name, item->file.bytes, item->file.length,
                                           &error));
    }
    return NULL;
}

OrtStatus *AddInitializer(OrtSessionOptions *options, const char *name, const OrtValue *value) {
    REQUIRE_GIVEN(name);
    TRY(value_tensor(value, &(SardTensor){0}, &(size_t){0}));
    return additions_append(&options->additions,
                            &(Addition){.name = (char *)name, .value = (OrtValue *)value});
}

OrtStatus *AddExternalInitializers(OrtSessionOptions *options, const char *const *names,
                                   const OrtValue *const *values, size_t count) {
    for (size_t i = 0; i < count; i++) TRY(AddInitializer(options, names[i], values[i]));
    return NULL;
}

OrtStatus *AddExternalInitializersFromFilesInMemory(OrtSessionOptions *options,
                                                    const OrtChar *const *names,
                                                    char *const *contents, const size_t *sizes,
                                                    size_t count) {
    OrtStatus *status = NULL;
    for (size_t i = 0; i < count && !status; i++) {
        REQUIRE(names[i], "the name of file %zu is NULL", i);
        Addition file = {.name = path_from_native(names[i]), .file = {contents[i], sizes[i]}};
        status = file.name ? additions_append(&options->additions, &file) : out_of_memory();
        free(file.name);
    }
    return status;
}
