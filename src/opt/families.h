// The tables of rules, in the order in which they are tried. Included with FAMILY defined.
FAMILY(fold)
FAMILY(sharing)
FAMILY(view)
FAMILY(arithmetic)
FAMILY(control)
FAMILY(widening)
