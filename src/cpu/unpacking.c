// Turning a saved engine's packed weights back into plain ones, for another back end.
#include "base/half.h"
#include "cpu/cpu.h"
#include "cpu/packing.h"
#include "cpu/winograd.h"
#include "ops/infer.h"

#include <string.h>

// Every layout but Winograd's, which has its positions outermost, is
// [group][panel][tap][channel][column within the panel].
typedef struct {
    int64_t groups, columns, taps, channels; // The columns are those of one group.
    bool columns_are_last;                   // In the plain weight. Otherwise they are first.
    int64_t column_taps; // If they are last: how many taps they run through, the slowest axis.
} Panels;

// The number of groups in a name that starts with the prefix, or zero.
static int64_t groups_in(const char *name, const char *prefix) {
    double groups = text_starts_with(name, prefix) ? number_parse(name + strlen(prefix), NULL) : 0;
    return groups >= 1 && groups <= (double)MAX_ELEMENTS ? (int64_t)groups : 0;
}

static bool find_panels(const char *name, const Tensor *weight, Panels *panels) {
    if (weight->type != SARD_FLOAT32 || weight->rank < 2) return false;
    const int64_t *dims = weight->dims;
    *panels = (Panels){1, dims[0], count_from(weight, 2), dims[1], false, 1};
    if (text_equal(name, PACKING_TRANSPOSE)) return weight->rank == 2;
    if (text_equal(name, PACKING_PANELS)) {
        *panels = (Panels){1, dims[1], 1, dims[0], true, 1};
        return weight->rank == 2;
    }
    if (text_equal(name, PACKING_TAPS)) {
        *panels = (Panels){1, dims[0], 1, count_from(weight, 1), false, 1};
        return true;
    }
    if (winograd_size_of(name)) {
        panels->taps = winograd_positions(winograd_size_of(name));
        return weight->rank == 4 && dims[2] == 3 && dims[3] == 3;
    }
    int64_t groups = groups_in(name, PACKING_SPREAD);
    if (groups) {
        *panels = (Panels){groups, count_from(weight, 1), 1, dims[0] / groups,
                           true,   count_from(weight, 2)};
        return dims[0] % groups == 0;
    }
    groups = groups_in(name, PACKING_GATES);
    if (groups && weight->rank == 3) {
        *panels = (Panels){groups, dims[0] * dims[1] / groups, 1, dims[2], false, 1};
        return dims[0] * dims[1] % groups == 0;
    }
    groups = groups_in(name, PACKING_FILTERS);
    if (!groups) return false;
    panels->groups = groups;
    panels->columns /= groups;
    return dims[0] % groups == 0;
}

// How many narrow groups share each panel, with zeros between them; zero if they cannot.
static int64_t joined_in(const char *name, const Panels *panels) {
    const char *suffix = strstr(name, PACKING_JOINED);
    if (!suffix) return 1;
    int64_t joined = groups_in(suffix, PACKING_JOINED);
    bool fits = joined > 0 && joined <= PANEL && joined * panels->columns <= PANEL;
    return fits && panels->groups % joined == 0 ? joined : 0;
}

// Where a column starts in the plain weight. It counts through all groups.
static int64_t plain_start(const Panels *panels, int64_t column) {
    int64_t depth = panels->taps * panels->channels, columns = panels->columns;
    if (!panels->columns_are_last) return column * depth;
    int64_t filters = columns / panels->column_taps, own = column % columns;
    return column / columns * depth * columns + own % filters * panels->column_taps + own / filters;
}

static void copy_out(const Panels *panels, int64_t joined, const float *source, float *target) {
    int64_t depth = panels->taps * panels->channels;
    int64_t padded = round_up(panels->columns, PANEL);
    for (int64_t column = 0; column < panels->groups * panels->columns; column++) {
        int64_t group = column / panels->columns, together = joined * panels->columns;
        int64_t place = group / joined * padded + column % together;
        const float *next = source + place / PANEL * PANEL * depth * joined + place % PANEL +
                            group % joined * panels->channels * PANEL;
        int64_t start = plain_start(panels, column),
                step = panels->columns_are_last ? panels->columns : 1;
        for (int64_t tap = 0; tap < panels->taps;
             tap++, next += (joined - 1) * panels->channels * PANEL)
            for (int64_t channel = 0; channel < panels->channels; channel++, next += PANEL)
                target[start + (channel * panels->taps + tap) * step] = *next;
    }
}

static void widen_panels(Value *value, ElementType type, int64_t depth, int64_t columns) {
    extern const Kernels kernels_portable;
    Datum *floats =
        datum_tensor(NULL, SARD_UINT8, 1, (int64_t[]){(int64_t)panels_size(depth, columns)});
    for (int64_t column = 0; column < columns; column += PANEL)
        kernels_portable.halves->widen(
            type, (const float *)value->packed->tensor.data + column * panel_rows(type, depth),
            depth, (float *)floats->tensor.data + column * depth);
    datum_release(value->packed);
    value->packed = floats;
}

static void unpack_panels(Value *value, const char *name, ElementType type, const Panels *panels) {
    if (type != SARD_FLOAT32)
        widen_panels(value, type, panels->taps * panels->channels, panels->columns);
    const float *packed = value->packed->tensor.data;
    const Tensor *plain = &value->constant->tensor;
    int tile = winograd_size_of(name);
    if (tile) winograd_unpack(tile, packed, plain);
    else if (plain->count) copy_out(panels, joined_in(name, panels), packed, plain->data);
}

static Status unpack(Value *value, Error *error) {
    Tensor weight;
    Panels panels = {0};
    shape_to_tensor(&value->shape, &weight);
    ElementType type;
    const char *name = packing_without_type(value->packing, &type);
    bool is_table =
        text_equal(name, PACKING_ROWS) && type != weight.type && weight.type == SARD_FLOAT32;
    if (!is_table && (!find_panels(name, &weight, &panels) || !joined_in(name, &panels) ||
                      (type != SARD_FLOAT32 && (panels.groups > 1 || winograd_size_of(name)))))
        return error_set(error, SARD_UNSUPPORTED,
                         "the engine holds its weight as '%s', which only the tuned CPU kernels "
                         "read; use the original model here",
                         value->packing);
    int64_t depth = panels.taps * panels.channels;
    TRY(packing_check_size(value,
                           is_table
                               ? tensor_bytes(&weight) / 2
                               : memory_size(panels_size(panel_rows(type, depth), panels.columns),
                                             (size_t)panels.groups),
                           error));

    value->constant = datum_like(NULL, &weight, NULL);
    value->shape.data = value->constant->tensor.data;
    if (is_table)
        halves_convert(type, value->packed->tensor.data, SARD_FLOAT32, value->constant->tensor.data,
                       (size_t)weight.count);
    else unpack_panels(value, name, type, &panels);
    datum_release(value->packed);
    value->packed = NULL;
    value->packing = NULL;
    return SARD_OK;
}

Status cpu_unpack_input(Graph *graph, Node *node, int input, Error *error) {
    const Value *stored = node->inputs[input];
    Value *own = graph_add_value(graph, stored->name);
    own->shape = stored->shape;
    own->packing = stored->packing;
    own->packed = datum_retain(stored->packed);
    node_set_input(node, input, own);
    return unpack(own, error);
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
