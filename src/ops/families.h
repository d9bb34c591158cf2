// One line for each table of operators: FAMILY(name) stands for `name_operators`. The registry
// includes this list twice, so it has no guard.

// General tensor operators.
FAMILY(elementwise)
FAMILY(pointwise)
FAMILY(cast)
FAMILY(reshape)
FAMILY(slice)
FAMILY(movement)
FAMILY(pad)
FAMILY(gather)
FAMILY(generate)
FAMILY(reduce)
FAMILY(cumulative)
FAMILY(order)
FAMILY(scatter)
FAMILY(select)
FAMILY(blocks)
FAMILY(determinant)
FAMILY(pack)
FAMILY(random)

// Neural networks.
FAMILY(matmul)
FAMILY(convolution)
FAMILY(pool)
FAMILY(softmax)
FAMILY(normalization)
FAMILY(statistics)
FAMILY(scaled_attention)
FAMILY(resize)

// Vendors' operators.

// Control flow and containers.
FAMILY(branch)
FAMILY(loop)
FAMILY(scan)
FAMILY(sequence)

// Quantisation.
FAMILY(linear_quantization)
FAMILY(integer_product)
FAMILY(block_quantization)
FAMILY(qlinear)
FAMILY(packed)

// Classical machine learning and text.
FAMILY(tree)
FAMILY(tree_list)
FAMILY(linear)
FAMILY(svm)
FAMILY(encoder)
FAMILY(feature)
FAMILY(map)
FAMILY(string)
FAMILY(token)
FAMILY(tfidf)
