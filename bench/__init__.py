"""Sard beside its peers on the models of the zoo; docs/benchmarks.md gives the method."""
