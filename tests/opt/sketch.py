"""Writes small models as Python expressions, with seeded random choices in how they are spelt."""

import numpy as np
import onnx
from onnx import helper, numpy_helper


class Term:
    """A value of a sketch. Commutative operators take their operands in a random order."""

    def __init__(self, sketch, name):
        self.sketch, self.name = sketch, name

    def __add__(self, other):
        return self.sketch.either_way("Add", self, other)

    def __mul__(self, other):
        return self.sketch.either_way("Mul", self, other)

    __radd__, __rmul__ = __add__, __mul__

    def __sub__(self, other):
        return self.sketch.op("Sub", self, other)

    def __rsub__(self, other):
        return self.sketch.op("Sub", other, self)

    def __truediv__(self, other):
        return self.sketch.op("Div", self, other)

    def __rtruediv__(self, other):
        return self.sketch.op("Div", other, self)

    def __pow__(self, other):
        return self.sketch.op("Pow", self, other)

    def __matmul__(self, other):
        return self.sketch.op("MatMul", self, other)

    def to(self, op_type, *inputs, **attributes):
        return self.sketch.op(op_type, self, *inputs, **attributes)

    def cast(self, dtype):
        return self.to("Cast", to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def reshape(self, *dims, **attributes):
        """Each dimension is an integer or a vector of one element."""
        return self.to("Reshape", self.sketch.vector(*dims), **attributes)

    def transpose(self, *perm):
        return self.to("Transpose", perm=perm)

    def dim(self, axis):
        """A size as a vector of one element, computed when the model runs."""
        return self.to("Shape").to("Gather", [axis])


class Sketch:
    """A model under construction, with its feeds.

    A dimension is an integer, or a name whose size is drawn from `sizes` when it is first used,
    or a pair of a name and a size. `twist` names the way in which a pattern is to miss.
    """

    def __init__(self, seed, twist=None, dtype=np.float32, sizes=(2, 3, 5)):
        self.random = np.random.default_rng(seed)
        self.twist, self.dtype, self.choice_of_sizes = twist, dtype, sizes
        self.nodes, self.constants, self.inputs, self.outputs = [], [], [], []
        self.feeds, self.sizes = {}, {}
        self.count = 0

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def unless(self, twist, usual, twisted):
        return twisted if self.twist == twist else usual

    def fresh_name(self):
        self.count += 1
        return f"v{self.count}"

    def numbers(self, shape, dtype=None):
        dtype = np.dtype(dtype or self.dtype)
        if dtype.kind == "b":
            return np.asarray(self.random.random(shape) < 0.6)
        if dtype.kind in "iu":
            return np.asarray(self.random.integers(1, 9, shape), dtype)
        return np.asarray(self.random.normal(size=shape), dtype)

    def size(self, dim):
        if isinstance(dim, str):
            return self.sizes.setdefault(dim, self.pick(*self.choice_of_sizes))
        return dim[1] if isinstance(dim, tuple) else dim

    def feed(self, array, dims=None):
        name = self.fresh_name()
        element = helper.np_dtype_to_tensor_dtype(array.dtype)
        self.inputs.append(helper.make_tensor_value_info(name, element, dims or array.shape))
        self.feeds[name] = array
        return Term(self, name)

    def input(self, *dims, dtype=None):
        array = self.numbers([self.size(dim) for dim in dims], dtype)
        return self.feed(array, [dim[0] if isinstance(dim, tuple) else dim for dim in dims])

    def weights(self, *shape):
        return self.term(self.numbers(shape))

    def term(self, value):
        """Floats become constants of the sketch's type, and integers int64."""
        if isinstance(value, Term):
            return value
        array = np.asarray(value)
        if not isinstance(value, np.ndarray | np.generic):
            is_float = array.dtype.kind == "f" and array.size > 0
            with np.errstate(over="ignore"):
                array = array.astype(self.dtype if is_float else np.int64)
        self.constants.append(numpy_helper.from_array(array, self.fresh_name()))
        return Term(self, self.constants[-1].name)

    def vector(self, *items):
        if not any(isinstance(item, Term) for item in items):
            return self.term(list(items))
        parts = [item if isinstance(item, Term) else [item] for item in items]
        return self.op("Concat", *parts, axis=0)

    def op(self, op_type, *inputs, outputs=1, **attributes):
        names = ["" if value is None else self.term(value).name for value in inputs]
        results = [Term(self, self.fresh_name()) for _ in range(outputs)]
        node = helper.make_node(op_type, names, [term.name for term in results], **attributes)
        self.nodes.append(node)
        return results[0] if outputs == 1 else results

    def either_way(self, op_type, a, b):
        return self.op(op_type, *self.pick((a, b), (b, a)))

    def subgraph(self, build):
        """A graph without inputs, whose one output `build` returns."""
        outer, self.nodes = self.nodes, []
        result = build().to("Identity")
        inner, self.nodes = self.nodes, outer
        return helper.make_graph(inner, "branch", [], [onnx.ValueInfoProto(name=result.name)])

    def expose(self, *terms):
        self.outputs += [term.name for term in terms if term.name not in self.outputs]

    def inner(self, term):
        """Marks a value that the twist "exposed" makes an output too."""
        if self.twist == "exposed":
            self.expose(term)
        return term

    def model(self):
        outputs = [onnx.ValueInfoProto(name=name) for name in self.outputs]
        graph = helper.make_graph(self.nodes, "sketch", self.inputs, outputs, self.constants)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)


class Pattern:
    """What a rule should match, the operator that it should leave, and its near misses."""

    def __init__(self, build, rule, gives, misses):
        self.build, self.rule, self.gives, self.misses = build, rule, gives, misses

    def sketch(self, sketch):
        results = self.build(sketch)
        sketch.expose(*(results if isinstance(results, list) else [results]))
        return sketch


def pattern(patterns, rule, *misses, gives=None):
    """Adds the decorated function to a table of patterns."""

    def register(build):
        patterns[build.__name__] = Pattern(build, rule, gives, misses)
        return build

    return register
