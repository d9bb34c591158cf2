// What the lowerings of every attention operator share. Here heads are [batch, heads, length,
// size].
#pragma once

#include "ops/attention.h"
#include "ops/compose.h"

// From [batch, length, heads * size], and back.
Value *heads_split(Builder *builder, Value *value, int64_t heads);
Value *heads_join(Builder *builder, Value *value);

// The past, if there is one, followed by the new rows.
Value *heads_extend(Builder *builder, Value *past, Value *rows);

// Rotates pairs of the first `width` elements of each head (zero means all) by angles whose cosines
// and sines broadcast to [batch, heads, length, width / 2]. A pair is two neighbours if
// `interleaved`, and otherwise an element of each half.
Value *heads_rotate(Builder *builder, Value *heads, Value *cosines, Value *sines, int64_t width,
                    bool interleaved);

// The same with tables of cosines and sines, and positions [batch or 1, length] in them.
Value *heads_rotate_at(Builder *builder, Value *heads, Value *cosines, Value *sines,
                       Value *positions, int64_t width, bool interleaved);

// Zero where the mask is true, and elsewhere the number.
Value *bias_from_mask(Builder *builder, Value *mask, ElementType type, double number);

// Lengthens a bias to the number of keys, with minus infinity.
Value *bias_extend(Builder *builder, Value *bias, Value *key);

// The operands of a ScaledAttention. A scale of zero means the usual one, and the group is worked
// out from the shapes.
typedef struct {
    Value *query, *key, *value, *bias, *offsets, *lengths;
    ScaledAttention attributes;
    Value *sinks; // One more score for each head, [heads], which takes weight but has no value.
} Attending;

Value *attend(Builder *builder, const Attending *attending);

// Its steps one by one, for operators that show or change what lies between them.
typedef enum { SCORES_SCALED, SCORES_CAPPED, SCORES_MASKED, SCORES_WEIGHTS } ScoreStage;
Value *attend_until(Builder *builder, const Attending *attending, ScoreStage stage);
Value *attend_finish(Builder *builder, const Attending *attending, Value *weights);
