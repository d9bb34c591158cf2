// The ways to do a product or a convolution, among which timing chooses.
#pragma once

enum { LIBRARY_WAYS = 6, STREAM_WAYS = 5 };

typedef enum {
    WAY_FASTEST, // No way itself: whichever turns out so.
    WAY_LIBRARY, // Its first suggestion. The others follow.
    WAY_TILES = WAY_LIBRARY + LIBRARY_WAYS,
    WAY_DIRECT, // For depthwise and shallow convolutions.
    WAY_STREAM, // One for each size of tile.
    WAY_COUNT = WAY_STREAM + STREAM_WAYS
} Way;

// For the option that forces one, and for the cache. It ends with NULL.
extern const char *const way_names[WAY_COUNT + 1];
