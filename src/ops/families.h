// One line for each table of operators: FAMILY(name) stands for `name_operators`. The registry
// includes this list twice, so it has no guard.

// General tensor operators.

// Neural networks.

// Vendors' operators.

// Control flow and containers.

// Quantisation.

// Classical machine learning and text.
