// NonMaxSuppression. The number of boxes that it keeps depends on the data, so no back end replaces
// this kernel, and it is written to be quick.
#include "ops/expect.h"

#include <math.h>

typedef struct {
    bool center_point_box;
} Suppression;

enum { NMS_BOXES, NMS_SCORES, NMS_LIMIT, NMS_OVERLAP, NMS_THRESHOLD, NMS_INPUT_COUNT };

static Status check_inputs(const Shape *inputs, Error *error) {
    const Shape *boxes = &inputs[NMS_BOXES];
    TRY(EXPECT_DIMS(boxes, "boxes", error, dim_unknown(), dim_unknown(), dim_integer(4)));
    TRY(EXPECT_DIMS(&inputs[NMS_SCORES], "scores", error, shape_dim(boxes, 0), dim_unknown(),
                    shape_dim(boxes, 1)));
    TRY(expect_single(&inputs[NMS_LIMIT], "max_output_boxes_per_class", error));
    TRY(expect_single(&inputs[NMS_OVERLAP], "iou_threshold", error));
    return expect_single(&inputs[NMS_THRESHOLD], "score_threshold", error);
}

static Status suppression_shape(const ShapeCall *call, Error *error) {
    SHAPE_SET(&call->outputs[0], dim_unknown(), dim_integer(3));
    return check_inputs(call->inputs, error);
}

typedef struct {
    float score;
    int64_t index;
} Candidate;

static bool comes_first(Candidate a, Candidate b) {
    return a.score > b.score || (a.score == b.score && a.index < b.index);
}

// The candidates are a heap, since usually only the best few are ever looked at.
static void sift_down(Candidate *heap, int64_t count, int64_t at) {
    Candidate sinking = heap[at];
    for (int64_t child = 2 * at + 1; child < count; at = child, child = 2 * at + 1) {
        child += child + 1 < count && comes_first(heap[child + 1], heap[child]);
        if (!comes_first(heap[child], sinking)) break;
        heap[at] = heap[child];
    }
    heap[at] = sinking;
}

typedef struct {
    float low[2], high[2], area;
} Box;

static float lesser(float a, float b) { return a < b ? a : b; }
static float greater(float a, float b) { return a > b ? a : b; }

static Box box_read(const float *numbers, bool centred) {
    Box box;
    for (int i = 0; i < 2; i++) {
        box.low[i] = centred ? numbers[i] - numbers[2 + i] / 2 : lesser(numbers[i], numbers[2 + i]);
        box.high[i] =
            centred ? numbers[i] + numbers[2 + i] / 2 : greater(numbers[i], numbers[2 + i]);
    }
    box.area = (box.high[0] - box.low[0]) * (box.high[1] - box.low[1]);
    return box;
}

static bool overlaps_any(Box box, const Box *kept, int64_t count, float most) {
    for (const Box *other = kept; other < kept + count; other++) {
        float height = lesser(box.high[0], other->high[0]) - greater(box.low[0], other->low[0]);
        float width = lesser(box.high[1], other->high[1]) - greater(box.low[1], other->low[1]);
        if (!(lesser(height, width) > 0)) continue;
        if (height * width / (box.area + other->area - height * width) > most) return true;
    }
    return false;
}

typedef struct {
    bool centred;
    int64_t limit, box_count;
    float overlap;
    const float *threshold; // NULL for none.
    Candidate *heap;
    Box *kept;
    int64_t *chosen;
} Selection;

// Selects among one image's boxes by one class's scores, and returns how many it has chosen.
static int64_t select_boxes(const Selection *selection, const float *boxes, const float *scores) {
    Candidate *heap = selection->heap;
    int64_t count = 0, kept = 0;
    for (int64_t i = 0; i < selection->box_count; i++)
        if (!selection->threshold || scores[i] > *selection->threshold)
            heap[count++] = (Candidate){isnan(scores[i]) ? -INFINITY : scores[i], i};
    for (int64_t i = count / 2 - 1; i >= 0; i--) sift_down(heap, count, i);
    while (count > 0 && kept < selection->limit) {
        int64_t best = heap[0].index;
        heap[0] = heap[--count];
        sift_down(heap, count, 0);
        Box box = box_read(boxes + 4 * best, selection->centred);
        if (overlaps_any(box, selection->kept, kept, selection->overlap)) continue;
        selection->kept[kept] = box;
        selection->chosen[kept++] = best;
    }
    return kept;
}

static Status suppression_evaluate(const DynamicCall *call, Error *error) {
    Shape shapes[NMS_INPUT_COUNT] = {0};
    const void *data[NMS_INPUT_COUNT] = {0};
    for (int i = 0; i < NMS_INPUT_COUNT; i++) {
        if (!call->inputs[i]) continue;
        shape_from_tensor(&shapes[i], &call->inputs[i]->tensor);
        data[i] = call->inputs[i]->tensor.data;
    }
    TRY(check_inputs(shapes, error));
    const Tensor *scores = &call->inputs[NMS_SCORES]->tensor;
    int64_t classes = scores->dims[1], box_count = scores->count ? scores->dims[2] : 0;
    Selection selection = {
        .centred = ((const Suppression *)call->attributes)->center_point_box,
        .limit = data[NMS_LIMIT] ? *(const int64_t *)data[NMS_LIMIT] : 0,
        .box_count = box_count,
        .overlap = data[NMS_OVERLAP] ? *(const float *)data[NMS_OVERLAP] : 0,
        .threshold = data[NMS_THRESHOLD],
        .heap = arena_reserve(call->scratch, (size_t)box_count, sizeof(Candidate)),
        .kept = arena_reserve(call->scratch, (size_t)box_count, sizeof(Box)),
        .chosen = arena_reserve(call->scratch, (size_t)box_count, sizeof(int64_t))};
    REQUIRE(selection.overlap >= 0 && selection.overlap <= 1, error,
            "iou_threshold is %s, expected 0 to 1", number_text(selection.overlap, 6).text);

    LIST(int64_t) triples = {0};
    for (int64_t row = 0; row * box_count < scores->count; row++) {
        int64_t count =
            select_boxes(&selection, (const float *)data[NMS_BOXES] + row / classes * box_count * 4,
                         (const float *)data[NMS_SCORES] + row * box_count);
        for (int64_t i = 0; i < count; i++) {
            LIST_PUSH(call->scratch, &triples, row / classes);
            LIST_PUSH(call->scratch, &triples, row % classes);
            LIST_PUSH(call->scratch, &triples, selection.chosen[i]);
        }
    }
    Tensor result =
        tensor_dense(SARD_INT64, 2, (int64_t[]){(int64_t)triples.count / 3, 3}, triples.items);
    call->outputs[0] = datum_copy(call->scratch, &result);
    return SARD_OK;
}

static const Field suppression_fields[] = {{FIELD(Suppression, center_point_box)}, {0}};

const Operator suppression_operators[] = {
    {.name = "NonMaxSuppression",
     .opsets = {10, OPSET_LATEST},
     .signature = "boxes:float scores:float max_output_boxes_per_class:int64? iou_threshold:float? "
                  "score_threshold:float? -> int64",
     .flags = OPERATOR_ANY_RANK,
     ATTRIBUTES(Suppression, suppression_fields, .center_point_box = false),
     .shape = suppression_shape,
     .evaluate = suppression_evaluate},
    {0},
};
