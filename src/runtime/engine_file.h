// Saving engines, starting from saved ones, and the cache that does both unasked.
#pragma once

#include "runtime/engine.h"

// What loading learns of engine files on its way.
typedef struct {
    SardEngine *engine;
    const SardOptions *options;
    ModelSource source;
    const char *hardware;   // What the engine will compute on, or NULL if that is not known.
    const char *libraries;  // Those of NVIDIA's that it relies on, once that is known.
    const char *cache_path; // Where the engine belongs, if the cache lacks it.
    bool is_cached;         // The cache had it.
} Loading;

// Reads the model into the engine, from the cache if that has it.
Status engine_file_read(Loading *loading, Error *error);

// Fits a saved engine's graph to this machine and these options, and warns of each difference.
Status engine_file_adopt(const Loading *loading, Error *error);

// The text of each point of the shape profiles: the options', or else a saved engine's own.
void engine_file_shapes(const Loading *loading, const char **texts);

// Whether all that is asked is to give a saved engine another form, as it is.
bool engine_file_is_rewrapped(const Loading *loading);

// Whether engine_file_save has anything to write.
bool engine_file_is_due(const Loading *loading);

// Writes the files that the options ask for, and fills the cache.
Status engine_file_save(const Loading *loading, Error *error);
