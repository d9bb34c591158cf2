"""A recipe writes a model to the path that it is given, and returns its inputs by case name."""
