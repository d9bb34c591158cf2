#include "cuda/tensor_map.h"

#include <string.h>

enum {
    CU_TENSOR_MAP_DATA_TYPE_UINT16 = 1,
    CU_TENSOR_MAP_INTERLEAVE_NONE = 0,
    CU_TENSOR_MAP_SWIZZLE_128B = 3,
    CU_TENSOR_MAP_L2_PROMOTION_L2_128B = 2,
    CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE = 0,
};

#define SHARED_SETTINGS                                                                            \
    CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B, CU_TENSOR_MAP_L2_PROMOTION_L2_128B, \
        CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE

static int encode(const TensorMap *map, void *encoded) {
    if (map->rank == MAP_AXES)
        return driver.map_patches(encoded, CU_TENSOR_MAP_DATA_TYPE_UINT16, map->rank, map->address,
                                  map->dims, map->byte_strides, map->first, map->last, BOX_WIDTH,
                                  map->box_rows, (unsigned[]){1, map->steps[0], map->steps[1], 1},
                                  SHARED_SETTINGS);
    unsigned box[MAP_AXES] = {BOX_WIDTH, 1, 1};
    box[map->rank - 1] = map->box_rows;
    return driver.map_tiles(encoded, CU_TENSOR_MAP_DATA_TYPE_UINT16, map->rank, map->address,
                            map->dims, map->byte_strides, box, (unsigned[]){1, 1, 1},
                            SHARED_SETTINGS);
}

Status tensor_map_encode(TensorMap *map, Error *error) {
    if (map->encoded_address == map->address) return SARD_OK;
    _Alignas(TENSOR_MAP_BYTES) char encoded[TENSOR_MAP_BYTES] = {0};
    TRY(cuda_check(encode(map, encoded), "describing a tensor", error));
    memcpy(map->encoded, encoded, sizeof encoded);
    map->encoded_address = map->address;
    return SARD_OK;
}
