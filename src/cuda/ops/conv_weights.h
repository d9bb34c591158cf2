// The forms in which a convolution's constant weights lie on the GPU. They are channels-last,
// except that tensor cores need a multiple of LANES channels, which an image seldom has.
#pragma once

#include "cuda/ops/operands.h"
#include "ops/convolution.h"

static inline bool conv_has_few_channels(int64_t channels) { return channels % LANES != 0; }

// Whether each channel has a filter of its own, and they come in whole sets of lanes. Then the
// filters' axis is the last in memory.
static inline bool conv_is_depthwise(int64_t group, int64_t filters, int64_t channels) {
    return group == filters && channels == 1 && filters % LANES == 0;
}
void depthwise_order(int rank, int *order);

// Whether the windows lie side by side, as they do for 1 x 1 kernels and for patch embeddings. Then
// few channels stay before the kernel's axes, whose rows are longer. Otherwise they are padded.
bool conv_tiles_the_image(const Conv *conv, const Shape *weights);

// Whether padded weights take two neighbouring pixels for one of LANES channels. That halves the
// padding for a colour image that is read with a stride of two.
bool conv_pairs_pixels(const Node *node);

Status conv_pack(CudaBackend *backend, Graph *graph, Node *node, Error *error);
