#include "cuda/libraries.h"

#include "cuda/driver.h"

#include <stdio.h>
#include <string.h>

enum { OLDEST_CUDA = 12, NEWEST_CUDA = 13, PATH_LIMIT = 4096 };

static Mutex lock = MUTEX_INITIALIZER;

// The folder holds the file itself, or is the `nvidia` folder that pip fills.
static void *open_under(const Library *library, const char *folder, int length, const char *file) {
    const char *places[][2] = {{".", "."}, {"cu13", "lib"}, {library->package, "lib"}};
    for (size_t i = 0; i < COUNT_OF(places) && places[i][0]; i++) {
        char path[PATH_LIMIT];
        int size = snprintf(path, sizeof path, "%.*s/%s/%s/%s", length, folder, places[i][0],
                            places[i][1], file);
        void *handle = size < PATH_LIMIT ? library_open(path) : NULL;
        if (handle) return handle;
    }
    return NULL;
}

// pip's copy comes before the system's, since PyTorch cannot work beside another cuDNN.
static void *open_version(const Library *library, int version) {
    char file[64], packages[PATH_LIMIT];
    snprintf(file, sizeof file, "%s.%d", library->file, version);
    void *handle = NULL;
    for (const char *list = environment_get("SARD_CUDA_PATH"); list && *list && !handle;) {
        size_t length = strcspn(list, ":");
        if (length) handle = open_under(library, list, (int)length, file);
        list += length + (list[length] == ':');
    }
    const char *own = library_own_path(), *slash = own ? strrchr(own, '/') : NULL;
    if (!handle && slash && library->package) {
        int length = snprintf(packages, sizeof packages, "%.*s/../nvidia", (int)(slash - own), own);
        handle = open_under(library, packages, length, file);
    }
    return handle ? handle : library_open(file);
}

static void *open_library(const Library *library) {
    if (library->version) return open_version(library, library->version);
    int newest = NEWEST_CUDA, supported = 0;
    if (cuda_driver_library.loaded && !driver.version(&supported))
        newest = (int)minimum(newest, supported / 1000);
    void *handle = NULL;
    for (int version = newest; version >= OLDEST_CUDA && !handle; version--)
        handle = open_version(library, version);
    return handle;
}

static Status load(Library *library, Error *error) {
    void *handle = open_library(library);
    if (!handle)
        return error_set(error, SARD_DEVICE_ERROR, "%s (%s) was not found; %s", library->title,
                         library->file, library->advice);
    for (const LibraryFunction *function = library->functions; function->name; function++) {
        void *address = library_symbol(handle, function->name);
        if (!address)
            return error_set(error, SARD_DEVICE_ERROR, "%s is too old, since it lacks %s; %s",
                             library->title, function->name, library->advice);
        memcpy(function->slot, (const void *)&address, sizeof address);
    }
    library->loaded = true;
    return SARD_OK;
}

Status cuda_library_load(Library *library, Error *error) {
    if (library->loaded) return SARD_OK;
    mutex_lock(&lock);
    Status status = library->loaded ? SARD_OK : load(library, error);
    mutex_unlock(&lock);
    return status;
}

Status cuda_library_version(int (*property)(int, int *), Label *version) {
    for (int i = 0; i < 3; i++) {
        int part = 0;
        property(i, &part);
        label_append(version, "%s%d", i ? "." : "", part);
    }
    return SARD_OK;
}
