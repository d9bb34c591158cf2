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
FAMILY(attention)
FAMILY(stateful)
FAMILY(einsum)
FAMILY(recurrent)
FAMILY(sampling)
FAMILY(columns)
FAMILY(regions)
FAMILY(suppression)
FAMILY(spectrum)
FAMILY(filter)
FAMILY(loss)
FAMILY(optimizers)
FAMILY(gradient)

// Training.
FAMILY(dropout_mask)
FAMILY(training_attention)
FAMILY(normalization_gradient)
FAMILY(cross_entropy)

// Vendors' operators.
FAMILY(vendor_transformer)
FAMILY(vendor_products)
FAMILY(vendor_group_query)
FAMILY(vendor_multi_head)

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
FAMILY(requantize)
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
