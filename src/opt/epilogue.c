// Rules that give a product or convolution the residual and the activation that follow it.
#include "ops/indexing.h"
#include "ops/training.h"
#include "opt/product.h"

Formula *product_activation(const Node *product) {
    return node_is(product, "Conv") ? &((Conv *)product->attributes)->activation
                                    : &((MatMul *)product->attributes)->activation;
}

Node *open_product_of(const Value *value) {
    if (!value_is_fusable(value) || value->use_count != 1) return NULL;
    Node *node = value->producer;
    if (!node_is(node, "MatMul") && !node_is(node, "Conv")) return NULL;
    return product_activation(node)->function == FUNCTION_IDENTITY ? node : NULL;
}

static Node *residual_taker(const Value *value) {
    Node *product = open_product_of(value);
    return product && !product->inputs[PRODUCT_RESIDUAL] ? product : NULL;
}

static bool fuse_residual(Rewriter *rewriter, Node *add) {
    for (int side = 0; side < 2; side++) {
        Node *product = residual_taker(add->inputs[side]);
        if (!product || shape_is_repeated_in(&add->inputs[side]->shape, &add->inputs[!side]->shape))
            continue;
        rewrite_input(rewriter, product, PRODUCT_RESIDUAL, add->inputs[!side]);
        return rewrite_absorb(rewriter, product, add);
    }
    return false;
}

static const Formula *activation_of(const Node *node) {
    const Formula *formula = node_formula(node);
    if (!formula || function_arity(formula->function) != 1) return NULL;
    bool keeps_type = node->inputs[0]->shape.type == node->outputs[0]->shape.type;
    return keeps_type && formula->function != FUNCTION_CAST ? formula : NULL;
}

static bool fuse_activation(Rewriter *rewriter, Node *node) {
    const Formula *formula = activation_of(node);
    Node *product = formula ? open_product_of(node->inputs[0]) : NULL;
    if (!product) return false;
    rewrite_attributes(rewriter, product);
    *product_activation(product) = *formula;
    return rewrite_absorb(rewriter, product, node);
}

// The view that is all that lies between an open product and the value.
static Node *view_of_product(const Value *value) {
    Node *view = value->use_count == 1 ? value->producer : NULL;
    bool rearranges = node_is(view, "Transpose") || node_reshapes(view);
    return rearranges && open_product_of(view->inputs[0]) ? view : NULL;
}

static bool move_activation_before_view(Rewriter *rewriter, Node *node) {
    Node *view = activation_of(node) ? view_of_product(node->inputs[0]) : NULL;
    return view &&
           rewrite_replace(rewriter, node->outputs[0],
                           emit_like(rewriter, view, emit_like(rewriter, node, view->inputs[0])));
}

static Value *emit_untransposed(Rewriter *rewriter, Value *value, const int *permutation,
                                int rank) {
    int inverse[MAX_RANK];
    for (int i = 0; i < rank; i++) inverse[permutation[i]] = i;
    return value->constant ? emit_transposed_constant(rewriter, value, inverse, rank)
                           : emit_transpose(rewriter, value, inverse);
}

// Arithmetic goes before a Transpose where the product can then take it over.
static bool move_arithmetic_before_transpose(Rewriter *rewriter, Node *node) {
    for (int side = 0; side < 2; side++) {
        Node *view = view_of_product(node->inputs[side]);
        Value *other = node->inputs[!side];
        int permutation[MAX_RANK], rank = node->inputs[side]->shape.rank;
        if (!node_permutation(view, permutation) || !residual_taker(view->inputs[0]) ||
            shape_is_repeated_in(&node->inputs[side]->shape, &other->shape))
            continue;
        // Another product takes the sum where it is.
        if (other->shape.rank > rank || residual_taker(other)) continue;
        bool is_parameter = other->constant && !constant_is_large(other);
        if (!is_parameter && (other->constant || other->shape.rank != rank || node_is(node, "Mul")))
            continue;
        Value *moved = emit_untransposed(rewriter, other, permutation, rank);
        Value *result =
            emit(&rewriter->builder, VALUES(view->inputs[0], moved), "%s", node->entry->name);
        return rewrite_replace(rewriter, node->outputs[0], emit_like(rewriter, view, result));
    }
    return false;
}

// The node moves to the Add's place, so nothing in between may read its other results.
static bool fuse_gradient_sum(Rewriter *rewriter, Node *add) {
    for (int side = 0; side < 2; side++) {
        Node *gradient = sole_producer_of(add->inputs[side], "NormalizationGradient");
        bool fits = gradient && gradient->outputs[0] == add->inputs[side] &&
                    !gradient->inputs[NORMALIZED_ADDEND] &&
                    shape_same_dims(&add->inputs[0]->shape, &add->inputs[1]->shape);
        for (int i = 1; fits && i < gradient->output_count; i++)
            for (const Use *use = gradient->outputs[i] ? gradient->outputs[i]->uses : NULL; use;
                 use = use->next)
                fits &= use->node == &rewriter->graph->sink;
        if (!fits) continue;
        rewrite_input(rewriter, gradient, NORMALIZED_ADDEND, add->inputs[!side]);
        return rewrite_absorb(rewriter, gradient, add);
    }
    return false;
}

static bool is_zeros(const Value *value) {
    const Node *expand = producer_of(value, "Expand");
    return constant_is_all(expand ? expand->inputs[0] : value, 0);
}

// An embedding's gradient is scattered into zeros, and then added to that of a tied weight.
static bool scatter_into_addend(Rewriter *rewriter, Node *add) {
    for (int side = 0; side < 2; side++) {
        Node *scatter = sole_producer_of(add->inputs[side], "ScatterND");
        if (!scatter || ((const Scatter *)scatter->attributes)->reduction != SCATTER_ADD ||
            add->outputs[0]->shape.type != SARD_FLOAT32 || !is_zeros(scatter->inputs[0]) ||
            !shape_same_dims(&add->inputs[0]->shape, &add->inputs[1]->shape))
            continue;
        rewrite_input(rewriter, scatter, 0, add->inputs[!side]);
        return rewrite_absorb(rewriter, scatter, add);
    }
    return false;
}

const Rule epilogue_rules[] = {
    {"fuse_gradient_sum", STAGE_LINEAR, "Add", scatter_into_addend},
    {"fuse_residual", STAGE_EPILOGUE, "Add", fuse_residual},
    {"fuse_gradient_sum", STAGE_EPILOGUE, "Add", fuse_gradient_sum},
    {"fuse_activation", STAGE_EPILOGUE, NULL, fuse_activation},
    {"move_before_view", STAGE_EPILOGUE, NULL, move_activation_before_view},
    {"move_before_view", STAGE_LINEAR, "Add", move_arithmetic_before_transpose},
    {"move_before_view", STAGE_LINEAR, "Mul", move_arithmetic_before_transpose},
    {0},
};
