"""Models with If, Loop and Scan, and feeds that take them different ways with the same shapes."""

import numpy as np
from support.graphs import build, f32, i64, noise, op, subgraph

CONSTANTS = {
    "w": noise(64, 64) / 8,
    "yes": np.array(True),
    "one": i64(1),
    "most": f32(40),
    "columns": i64([1]),
}


def layer(source, target):
    return [op("MatMul", f"{source} w", f"{target}0"), op("Tanh", f"{target}0", target)]


def branch(condition, output, then, otherwise):
    """Each list of nodes ends in the value that its branch gives."""
    graphs = [subgraph(nodes, "", nodes[-1].output[0]) for nodes in (then, otherwise)]
    return op("If", condition, output, then_branch=graphs[0], else_branch=graphs[1])


def case(nodes, outputs, **choices):
    """Six runs, which go round each further input's choices."""
    feeds = [
        {"x": noise(8, 64, seed=run)}
        | {name: np.array(values[run % len(values)]) for name, values in choices.items()}
        for run in range(6)
    ]
    return build(nodes, feeds[0], outputs.split(), CONSTANTS), feeds


def loop(inputs, outputs, nodes, parameters, results):
    return op("Loop", inputs, outputs, body=subgraph(nodes, f"i go {parameters}", results))


def scan(inputs, outputs, nodes, parameters, results, **attributes):
    return op("Scan", inputs, outputs, body=subgraph(nodes, parameters, results), **attributes)


GOES_ON = op("Identity", "go", "on")
DOUBLING = [op("Add", "h h", "next"), op("ReduceMax", "next", "top", keepdims=0)]
ODD_TRIP = [op("BitwiseAnd", "i one", "bit"), op("Cast", "bit", "odd", to=9)]

# Each is one graph with conditional nodes.
CONDITIONAL = {
    "If": case(
        [
            *layer("x", "h"),
            branch("c", "b", layer("h", "a"), [op("Exp", "h", "e")]),
            *layer("b", "y"),
        ],
        "y",
        c=[True, False],
    ),
    "If on a computed condition": case(
        [
            op("ReduceSum", "x", "sum", keepdims=0),
            op("Less", "sum bound", "c"),
            branch("c", "y", [op("Identity", "x", "a")], layer("x", "b")),
        ],
        "y",
        bound=f32([1e6, 1e6, -1e6]),
    ),
    "Loop with a count": case(
        [loop("n _ x", "y", [*layer("h", "next"), GOES_ON], "h", "on next")], "y", n=[3, 0, 7, -1]
    ),
    "Loop with a condition": case(
        [loop("_ c x", "y", [*DOUBLING, op("Less", "top most", "on")], "h", "on next")],
        "y",
        c=[True, True, False],
    ),
    "Loop with a history": case(
        [loop("n yes x", "y all trips", [*layer("h", "next"), GOES_ON], "h", "on next next i")],
        "y all trips",
        n=[5],
    ),
    "Loop that swaps its state": case(
        [
            op("Neg", "x", "minus"),
            loop("n _ x minus one", "y z last", [GOES_ON], "a b k", "on b a i"),
        ],
        "y z last",
        n=[1, 2, 3],
    ),
    "If in a Loop": case(
        [
            loop(
                "n _ x",
                "y",
                [
                    *ODD_TRIP,
                    branch("odd", "next", layer("h", "a"), [op("Sub", "x h", "b")]),
                    GOES_ON,
                ],
                "h",
                "on next",
            )
        ],
        "y",
        n=[4, 1, 5],
    ),
    "Scan": case(
        [
            op("ReduceSum", "x columns", "start", keepdims=0),
            scan(
                "start x x",
                "y all",
                [op("Add", "h first", "s"), op("Sub", "s last", "t"), op("Sin", "t", "next")],
                "h first last",
                "next t",
                num_scan_inputs=2,
                scan_input_axes=[1, -1],
                scan_input_directions=[0, 1],
                scan_output_axes=[1],
                scan_output_directions=[1],
            ),
        ],
        "y all",
    ),
}

# Their shapes depend on the way taken, so the host steers, and replays the subgraphs.
STEERED = {
    "If with two shapes": case(
        [branch("c", "y", layer("x", "a"), [op("Concat", "x x", "b", axis=0)])],
        "y",
        c=[True, False],
    ),
    "Loop whose state grows": case(
        [
            loop("n _ x", "z", [op("Concat", "h x", "next", axis=0), GOES_ON], "h", "on next"),
            op("Neg", "z", "y"),
        ],
        "y",
        n=[3],
    ),
    "Loop that ends its history early": case(
        [loop("_ yes x", "y all", [*DOUBLING, op("Less", "top most", "on")], "h", "on next top")],
        "y all",
    ),
}
