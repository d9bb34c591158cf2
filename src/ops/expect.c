// Checks on inputs' shapes.
#include "ops/expect.h"

static bool is_ranked(const Shape *shape) {
    return shape_is_present(shape) && shape->rank != RANK_UNKNOWN;
}

Status expect_rank(const Shape *shape, const char *name, int lowest, int highest, Error *error) {
    if (!is_ranked(shape) || (shape->rank >= lowest && shape->rank <= highest)) return SARD_OK;
    Label expected = {""};
    label_append(&expected, "%d", lowest);
    if (highest == MAX_RANK) label_append(&expected, " or more");
    else if (highest != lowest) label_append(&expected, " to %d", highest);
    return error_set(error, SARD_INVALID_MODEL, "%s has shape %s, expected rank %s", name,
                     shape_text(shape).text, expected.text);
}

Status expect_dims(const Shape *shape, const char *name, int rank, const Dim *dims, Error *error) {
    if (!is_ranked(shape)) return SARD_OK;
    bool fits = shape->rank == rank;
    for (int i = 0; fits && i < rank; i++) fits = !dim_differs(shape->dims[i], dims[i]);
    if (fits) return SARD_OK;
    Shape expected;
    shape_set_dims(&expected, rank, dims);
    return error_set(error, SARD_INVALID_MODEL, "%s has shape %s, expected %s", name,
                     shape_text(shape).text, shape_text(&expected).text);
}

Status expect_like(const Shape *shape, const char *name, const Shape *like, Error *error) {
    if (like->rank == RANK_UNKNOWN) return SARD_OK;
    return expect_dims(shape, name, like->rank, like->dims, error);
}

Status expect_broadcast(const Shape *shape, const char *name, const Shape *target, Error *error) {
    if (!is_ranked(shape) || !is_ranked(target)) return SARD_OK;
    bool fits = shape->rank <= target->rank;
    for (int back = 1; fits && back <= shape->rank; back++) {
        Dim dim = shape->dims[shape->rank - back];
        fits = !dim_differs(dim, dim_integer(1)) ||
               !dim_differs(dim, target->dims[target->rank - back]);
    }
    REQUIRE(fits, error, "%s has shape %s, expected one that broadcasts to %s", name,
            shape_text(shape).text, shape_text(target).text);
    return SARD_OK;
}

Status expect_single(const Shape *shape, const char *name, Error *error) {
    REQUIRE(!is_ranked(shape) || !dim_differs(shape_count(shape), dim_integer(1)), error,
            "%s has shape %s, expected a single element", name, shape_text(shape).text);
    return SARD_OK;
}

Status expect_size(int64_t number, const char *name, int64_t lowest, Error *error) {
    REQUIRE(number >= lowest, error, "%s is %" PRId64 ", expected at least %" PRId64, name, number,
            lowest);
    REQUIRE(number <= INT32_MAX, error, "%s is %" PRId64 ", expected at most %d", name, number,
            INT32_MAX);
    return SARD_OK;
}

Dim shape_dim(const Shape *shape, int axis) {
    if (!is_ranked(shape) || axis < -shape->rank || axis >= shape->rank) return dim_unknown();
    return shape->dims[axis_wrap(axis, shape->rank)];
}

Status read_single(const Shape *shape, const char *name, int64_t lowest, Dim *number,
                   Error *error) {
    if (!shape_is_present(shape)) return SARD_OK;
    TRY(expect_single(shape, name, error));
    *number = shape_element(shape, 0);
    REQUIRE(!dim_is_integer(*number) || number->number >= lowest, error,
            "%s is %" PRId64 ", expected at least %" PRId64, name, number->number, lowest);
    return SARD_OK;
}
