"""The example of a custom operator."""

from support.front import BUILD, execute, save


def run_example(tmp_path, call, status=0):
    graph = f"g(float[N] x) => (float[M] y) {{ t = example.MovingSum{call} \n y = Neg(t) }}"
    return execute(BUILD / "custom_operator", save(graph, tmp_path / "model.onnx"), status=status)


def test_the_example_sums_neighbours(tmp_path):
    assert run_example(tmp_path, "(x)").stdout.split() == ["-3", "-6", "-12", "-24"]
    assert run_example(tmp_path, "<width = 4>(x)").stdout.split() == ["-15", "-30"]
    assert run_example(tmp_path, "<width = 6>(x)").stdout == ""


def test_the_examples_own_refusal_names_the_node(tmp_path):
    message = run_example(tmp_path, "<width = 0>(x)", status=1).stderr
    assert "node 't' (MovingSum): width must be at least 1" in message
