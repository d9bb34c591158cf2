// Turning a saved engine's packed weights back into plain ones, for another back end.
#include "cpu/cpu.h"
#include "cpu/packing.h"
#include "cpu/winograd.h"
#include "ops/infer.h"

// Every layout but Winograd's, which has its positions outermost, is
// [group][panel][tap][channel][column within the panel].
typedef struct {
    int64_t groups, columns, taps, channels; // The columns are those of one group.
    int64_t width;                           // Of a panel.
    bool columns_are_last;                   // In the plain weight. Otherwise they are first.
} Panels;

static bool find_panels(const char *name, const Tensor *weight, Panels *panels) {
    if (weight->type != SARD_FLOAT32 || weight->rank < 2) return false;
    const int64_t *dims = weight->dims;
    *panels = (Panels){1, dims[0], count_from(weight, 2), dims[1], PANEL, false};
    if (text_equal(name, PACKING_TRANSPOSE)) return weight->rank == 2;
    if (text_equal(name, PACKING_PANELS)) {
        *panels = (Panels){1, dims[1], 1, dims[0], PANEL, true};
        return weight->rank == 2;
    }
    if (text_equal(name, PACKING_TAPS)) {
        panels->width = round_up(maximum(dims[0], 1), PANEL);
        return dims[1] == 1;
    }
    if (winograd_size_of(name)) {
        panels->taps = winograd_positions(winograd_size_of(name));
        return weight->rank == 4 && dims[2] == 3 && dims[3] == 3;
    }
    if (!text_starts_with(name, PACKING_FILTERS)) return false;
    double groups = number_parse(name + sizeof PACKING_FILTERS - 1, NULL);
    if (!(groups >= 1 && groups <= (double)MAX_ELEMENTS)) return false;
    panels->groups = (int64_t)groups;
    panels->columns /= panels->groups;
    return dims[0] % panels->groups == 0;
}

static void copy_out(const Panels *panels, const float *source, float *target) {
    int64_t depth = panels->taps * panels->channels, width = panels->width;
    int64_t padded = round_up(panels->columns, width);
    for (int64_t column = 0; column < panels->groups * panels->columns; column++) {
        int64_t place = column / panels->columns * padded + column % panels->columns;
        const float *next = source + place / width * width * depth + place % width;
        for (int64_t tap = 0; tap < panels->taps; tap++)
            for (int64_t channel = 0; channel < panels->channels; channel++, next += width) {
                int64_t row = channel * panels->taps + tap;
                target[panels->columns_are_last ? row * panels->columns + column
                                                : column * depth + row] = *next;
            }
    }
}

static Status unpack(Value *value, Error *error) {
    Tensor weight;
    Panels panels;
    shape_to_tensor(&value->shape, &weight);
    if (!find_panels(value->packing, &weight, &panels))
        return error_set(error, SARD_UNSUPPORTED,
                         "the engine holds its weight as '%s', which only the tuned CPU kernels "
                         "read; use the original model here",
                         value->packing);
    size_t size = tensor_bytes(&value->packed->tensor);
    size_t expected = memory_size(panels_size(panels.taps * panels.channels, panels.columns),
                                  (size_t)panels.groups);
    if (size != expected)
        return error_set(error, SARD_INVALID_FILE,
                         "its weight is stored in %zu bytes, expected %zu", size, expected);

    value->constant = datum_like(NULL, &weight, NULL);
    value->shape.data = value->constant->tensor.data;
    const float *packed = value->packed->tensor.data;
    int tile = winograd_size_of(value->packing);
    if (tile) winograd_unpack(tile, packed, &value->constant->tensor);
    else if (weight.count) copy_out(&panels, packed, value->constant->tensor.data);
    datum_release(value->packed);
    value->packed = NULL;
    value->packing = NULL;
    return SARD_OK;
}

static Status unpack_inputs(const Node *node, Error *error) {
    for (int i = 0; i < node->input_count; i++)
        if (node->inputs[i] && node->inputs[i]->packed) TRY(unpack(node->inputs[i], error));
    return SARD_OK;
}

Status cpu_unpack(const Graph *graph, Error *error) {
    for (const Node *node = graph->first; node; node = node->next) {
        if (unpack_inputs(node, error)) return node_blame(node, error);
        for (int i = 0; i < node->subgraph_count; i++) TRY(cpu_unpack(node->subgraphs[i], error));
    }
    return unpack_inputs(&graph->sink, error);
}
