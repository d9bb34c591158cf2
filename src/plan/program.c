#include "plan/program.h"

#include "plan/plan.h"
#include "plan/schedule.h"

#include <string.h>

// What is noted of each value while the stages are built.
typedef struct {
    bool has_slot;
    int slot;
    Stage *home; // The stage that produces it, and its operand there.
    int home_operand;
    Stage *reader; // The last stage that has read it, and its operand and entry there.
    int reader_operand;
    size_t reader_entry;
    bool is_output;
} Note;

typedef struct {
    Arena *arena;
    ProgramSet *set;
    Program *program;
    Schedule schedule;
    Note *notes; // By value number.
} Cutter;

// Gives the value a slot at first need, and has its stage fill it.
static Source source_of(Cutter *cutter, const Value *value) {
    if (!value || value->constant) return (Source){NO_SLOT, value ? value->constant : NULL};
    Note *note = &cutter->notes[value->number];
    if (note->has_slot) return (Source){note->slot, NULL};
    note->has_slot = true;
    note->slot = cutter->program->slot_count++;
    Stage *home = note->home;
    if (home && home->backend)
        LIST_PUSH(cutter->arena, &home->exits, (Exit){note->slot, note->home_operand, NO_OUTPUT});
    else if (home) home->exits.items[note->home_operand].slot = note->slot;
    return (Source){note->slot, NULL};
}

static Constant constant_operand(Cutter *cutter, const Stage *stage, const Value *value) {
    Constant constant = {0};
    shape_to_tensor(&value->shape, &constant.value.tensor);
    constant.value.tensor.data = value->constant ? value->constant->tensor.data : NULL;
    bool use_packed =
        value->packed && (!value->constant || value->packed->device == stage->backend->device);
    constant.value.region =
        region_fixed(cutter->arena, use_packed ? value->packed : value->constant);
    if (use_packed && value->packed->device) // There, a layout is always a matter of strides.
        memcpy(constant.value.tensor.strides, value->packed->tensor.strides,
               sizeof(int64_t[MAX_RANK]));
    return constant;
}

static int operand_of(Cutter *cutter, Stage *stage, const Value *value, bool reads_elements) {
    if (!value) return NO_OPERAND;
    Note *note = &cutter->notes[value->number];
    if (note->home == stage) return note->home_operand;
    bool is_constant = value_is_constant(value);
    if (note->reader != stage) {
        note->reader = stage;
        note->reader_operand = stage->operand_count++;
        note->reader_entry = stage->entries.count;
        if (is_constant) {
            Constant constant = constant_operand(cutter, stage, value);
            constant.operand = note->reader_operand;
            LIST_PUSH(cutter->arena, &stage->constants, constant);
        } else {
            Entry entry = {source_of(cutter, value), note->reader_operand, false, true};
            LIST_PUSH(cutter->arena, &stage->entries, entry);
        }
    }
    if (!is_constant && reads_elements) {
        Entry *entry = &stage->entries.items[note->reader_entry];
        entry->dims_only = false;
        entry->keyed = cutter->schedule.timings[value->number].decides;
    }
    return note->reader_operand;
}

static void add_outputs(Cutter *cutter, Stage *stage, const Node *node) {
    for (int i = 0; i < node->output_count; i++, stage->operand_count++) {
        if (!node->outputs[i]) continue;
        Note *note = &cutter->notes[node->outputs[i]->number];
        note->home = stage;
        note->home_operand = stage->operand_count;
    }
}

static bool is_deferred(const Cutter *cutter, const Node *node) {
    if (!node->deferrable) return false;
    const Value *own = node->outputs[0], *consumers = own->uses->node->outputs[0];
    return cutter->schedule.timings[own->number].turn ==
           cutter->schedule.timings[consumers->number].turn;
}

static Program **build_subprograms(Cutter *cutter, const Node *node) {
    Program **subprograms = ARENA_ARRAY(cutter->arena, Program *, (size_t)node->subgraph_count);
    for (int i = 0; i < node->subgraph_count; i++)
        subprograms[i] = program_build(cutter->set, node->subgraphs[i]);
    return subprograms;
}

static void add_to_segment(Cutter *cutter, Stage *stage, const Node *node) {
    Item item = {.node = node,
                 .inputs = ARENA_ARRAY(cutter->arena, int, (size_t)node->input_count),
                 .decides = schedule_decides(&cutter->schedule, node),
                 .deferred = is_deferred(cutter, node),
                 .subprograms = build_subprograms(cutter, node)};
    bool reads_elements = !(node->entry->flags & OPERATOR_READS_DIMS);
    for (int i = 0; i < node->input_count; i++)
        item.inputs[i] = operand_of(cutter, stage, node->inputs[i], reads_elements);
    item.first_output = stage->operand_count;
    add_outputs(cutter, stage, node);
    stage->widest_node = (int)maximum(stage->widest_node, node->input_count + node->output_count);
    LIST_PUSH(cutter->arena, &stage->items, item);
}

static void add_dynamic(Cutter *cutter, Stage *stage, const Node *node) {
    LIST_PUSH(cutter->arena, &stage->items,
              (Item){.node = node, .subprograms = build_subprograms(cutter, node)});
    for (int i = 0; i < node->input_count; i++) {
        Entry entry = {.source = source_of(cutter, node->inputs[i])};
        LIST_PUSH(cutter->arena, &stage->entries, entry);
        if (node->inputs[i]) cutter->notes[node->inputs[i]->number].reader = stage;
    }
    for (int i = 0; i < node->output_count; i++)
        LIST_PUSH(cutter->arena, &stage->exits, (Exit){NO_SLOT, i, NO_OUTPUT});
    add_outputs(cutter, stage, node);
}

static Stage *add_stage(Cutter *cutter, Lane lane) {
    Stage *stage = ARENA_NEW(cutter->arena, Stage);
    if (lane != LANE_DYNAMIC) {
        stage->backend = lane == LANE_DEVICE ? cutter->set->device : cutter->set->host;
        stage->number = cutter->set->segment_count++;
    }
    LIST_PUSH(cutter->arena, &cutter->program->stages, stage);
    return stage;
}

static void cut_into_stages(Cutter *cutter) {
    Stage *stage = NULL;
    for (size_t i = 0; i < cutter->schedule.count; i++) {
        const Placement *placement = &cutter->schedule.placements[i];
        Lane lane = (Lane)(placement->turn % LANE_COUNT);
        if (!stage || lane == LANE_DYNAMIC || placement->turn != placement[-1].turn)
            stage = add_stage(cutter, lane);
        if (lane == LANE_DYNAMIC) add_dynamic(cutter, stage, placement->node);
        else add_to_segment(cutter, stage, placement->node);
    }
}

static void connect_outputs(Cutter *cutter, Arena *scratch) {
    Program *program = cutter->program;
    const Node *sink = &program->graph->sink;
    program->outputs = ARENA_ARRAY(cutter->arena, Source, (size_t)sink->input_count);
    for (int i = 0; i < sink->input_count; i++) {
        program->outputs[i] = source_of(cutter, sink->inputs[i]);
        cutter->notes[sink->inputs[i]->number].is_output = true;
    }
    int *output_in = ARENA_ARRAY(scratch, int, (size_t)program->slot_count);
    for (int slot = 0; slot < program->slot_count; slot++) output_in[slot] = NO_OUTPUT;
    for (int i = 0; i < sink->input_count; i++)
        if (program->outputs[i].slot != NO_SLOT) output_in[program->outputs[i].slot] = i;
    for (size_t i = 0; i < program->stages.count; i++) {
        Stage *stage = program->stages.items[i];
        for (size_t j = 0; j < stage->exits.count; j++) {
            Exit *exit = &stage->exits.items[j];
            if (exit->slot != NO_SLOT) exit->output = output_in[exit->slot];
        }
    }
}

Program *program_build(ProgramSet *set, const Graph *graph) {
    Arena *scratch = arena_child(graph->arena);
    Cutter cutter = {.arena = graph->arena,
                     .set = set,
                     .program = ARENA_NEW(graph->arena, Program),
                     .schedule = schedule_graph(scratch, graph, set->device != NULL),
                     .notes = ARENA_ARRAY(scratch, Note, graph->value_count)};
    *cutter.program = (Program){.graph = graph, .number = set->program_count++};
    for (size_t i = 0; i < graph->inputs.count; i++) source_of(&cutter, graph->inputs.items[i]);
    cut_into_stages(&cutter);
    connect_outputs(&cutter, scratch);
    for (size_t i = 0; i < graph->value_count; i++) {
        const Note *note = &cutter.notes[i];
        if (note->has_slot && note->reader && !note->is_output)
            LIST_PUSH(cutter.arena, &note->reader->finished, note->slot);
    }
    arena_free(scratch);
    return cutter.program;
}
