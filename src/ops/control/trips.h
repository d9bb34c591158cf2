// What Loop and Scan share: state that is carried from trip to trip, and histories that gain an
// entry on each.
#pragma once

#include "ops/control/container.h"

// Where the state stands among a body's inputs and outputs. The histories' entries follow it.
typedef struct {
    const Graph *body;
    int first_input, first_output, count;
} Carried;

// Sets the shapes of the final state from `initial`, the node's inputs, after checking the types.
Status carried_type(const ShapeCall *call, const Carried *carried, const Shape *initial,
                    Error *error);

// See Operator's subgraph_loosen.
bool carried_loosen(const Carried *carried, Shape *inputs, int round);

// The shape of a history of `length` entries that are the body's output at `position`.
Status history_shape(const Graph *body, int position, Dim length, int64_t axis, Shape *shape,
                     Error *error);

// Tensors of one shape, gathered on the host. All zeros is an empty one.
typedef struct {
    Tensor entry; // Without data.
    char *bytes;
    int64_t length, capacity;
} History;

// The entry is dense and on the host.
Status history_add(Arena *arena, History *history, Datum *entry, Error *error);

// Adds entries of zeros up to that length.
Status history_pad(Arena *arena, History *history, int64_t length, Error *error);

// The entries stacked along a new axis, as a datum that the arena holds.
Status history_stack(Arena *arena, const History *history, int64_t axis, bool reversed,
                     Datum **stacked, Error *error);

// The running of a body. It holds only the last two trips' values, however many there are.
typedef struct {
    const DynamicCall *call;
    Carried carried;
    Datum **inputs, **outputs; // The body's. The caller sets the inputs that are not state.
    Datum **state;
    History *histories;
    int history_count;
    int64_t count;
    Arena *arena; // For the values of the coming trip.
    Arena *last_arena, *holder;
} Trips;

// The results belong to `holder`.
void trips_start(Trips *trips, const DynamicCall *call, Arena *holder, const Carried *carried,
                 Datum *const *initial);

Status trips_run(Trips *trips, Error *error);

// After the last trip, leaves `state` as the node gives it. If there was none, the histories take
// their entries' shapes from the dimensions in `inputs`.
Status trips_finish(Trips *trips, Error *error);
