// One line for each table of CPU operators: FAMILY(name) stands for `cpu_name`. It is included
// twice, so it has no guard.

// Classical and quantised models.
FAMILY(trees)
FAMILY(double_matmul)
FAMILY(quantized_blocks)
FAMILY(quantized_products)
FAMILY(quantized_elements)
FAMILY(quantized_chains)

// Neural networks.
FAMILY(matmul)
FAMILY(depthwise)
FAMILY(winograd)
FAMILY(convolution)
FAMILY(attention)
FAMILY(softmax)
FAMILY(normalization)
FAMILY(pooling)
FAMILY(conv_transpose)
FAMILY(local_response)
FAMILY(resize)
FAMILY(sampling)
FAMILY(deformable)
FAMILY(recurrent)
FAMILY(cache)
FAMILY(spectrum)

// Training.
FAMILY(training_attention)
FAMILY(training_rows)

// General.
FAMILY(reduce)
FAMILY(cumulative)
FAMILY(search)
FAMILY(top)
FAMILY(movement)
FAMILY(gather)
FAMILY(scatter)
FAMILY(pointwise)
