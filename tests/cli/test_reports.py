"""`sard info`, `bench`, `explain`, `check` and `doctor`, and the command line itself."""

import json
import re

import pytest
from support.front import DIGITS, PAIR, REPOSITORY, command, model, report, save

import sard


def test_info_describes_the_model():
    info = report("info", DIGITS)
    assert info["inputs"][0]["shape"] == ["batch", 1, 8, 8]
    assert (info["parameter_bytes"], info["supported"]) == (4 * info["parameter_count"], True)
    assert {row["name"]: row["count"] for row in info["operators"]}["Conv"] == 2
    assert re.search(r"pictures +tensor\(float\) +\[batch,1,8,8\]", command("info", DIGITS).stdout)


def test_all_unsupported_operators_are_listed(tmp_path):
    graph = "g(float x) => (float y) { t = example.First(x) u = Neg(t) y = example.Second(u) }"
    path = save(graph, tmp_path / "m.onnx")
    info = report("info", path)
    assert {row["name"] for row in info["operators"] if row["problem"]} == {"First", "Second"}
    assert not info["supported"]
    assert re.search("(?s)First.*Second", command("run", path, status=1).stderr)


def test_bench_times_the_runs_asked_for_and_profiles_them(tmp_path):
    bench = report("bench", DIGITS, "--runs", 20, "--profile", "--trace", tmp_path / "trace.json")
    assert bench["runs"] == 20
    assert 0 < bench["min_ms"] <= bench["p50_ms"] <= bench["p90_ms"] <= bench["max_ms"]
    assert bench["min_ms"] <= 1000 / bench["runs_per_second"] <= bench["max_ms"]
    assert bench["peak_memory_bytes"] > DIGITS.stat().st_size
    assert sum(row["step_count"] for row in bench["kernels"]) == len(bench["steps"])
    assert sum(row["percent"] for row in bench["kernels"]) == pytest.approx(100)
    trace = json.loads((tmp_path / "trace.json").read_text())
    assert [event["name"] for event in trace] == [row["operation"] for row in bench["steps"]]


def test_options_reach_the_library():
    explained = report(
        "explain", DIGITS, "--option=kernels=reference", "--option", "optimization=none"
    )
    convolutions = [step for step in explained["steps"] if step["operation"] == "Conv"]
    assert [step["kernel"] for step in convolutions] == ["reference"] * 2


def test_explain_follows_the_shape_and_draws_a_connected_graph():
    assert report("explain", DIGITS, "--shape", "batch=5")["steps"][-1]["shape"] == [5, 10]
    edges = re.findall(r"(\w+) -> (\w+);", command("explain", DIGITS, "--dot").stdout)
    reached = {"input0"}
    for source, target in edges:
        reached |= {target} if source in reached else set()
    assert "output0" in reached


def test_check_passes_a_sound_model():
    checked = report("check", DIGITS)
    assert (checked["agree"], checked["first_difference"]) == (True, None)
    assert checked["values_compared"] > 0


def test_check_allows_for_the_rounding_that_a_precision_asks_for():
    assert report("check", DIGITS, "--precision", "bf16")["tolerance"] == 2e-2
    assert report("check", DIGITS, "--precision", "fp32")["tolerance"] == 1e-4


def test_the_files_that_check_writes_are_not_those_of_its_reference(tmp_path):
    for name in ("explain", "check"):
        (folder := tmp_path / name).mkdir()
        options = {
            "optimized_model_path": folder / "optimised.onnx",
            "ep.context_enable": 1,
            "ep.context_file_path": folder / "engine.sard",
        }
        command(name, DIGITS, *(f"--option={key}={value}" for key, value in options.items()))
    for file in ("optimised.onnx", "engine.sard"):
        assert (tmp_path / "check" / file).read_bytes() == (
            tmp_path / "explain" / file
        ).read_bytes()


def test_check_names_the_first_value_that_differs(tmp_path):
    # Without a seed, no two runs draw the same numbers.
    graph = "g(float[99] x) => (float[99] y) { a = Neg(x) b = RandomNormalLike(a) y = Add(a, b) }"
    checked = report("check", save(graph, tmp_path / "m.onnx"), status=1)
    assert (checked["agree"], checked["first_difference"]) == (False, "b")
    assert report("check", tmp_path / "m.onnx", "--tolerance", 100)["agree"]


def test_doctor_reports_on_both_devices():
    findings = report("doctor")
    assert findings["cpu_usable"]
    assert "threads" in [row["name"] for row in findings["cpu"]]
    assert findings["cuda_usable"] == (sard.get_device() == "GPU")
    command("doctor", "--device", "cuda", status=0 if findings["cuda_usable"] else 1)


def keys_in(value):
    if isinstance(value, dict):
        return set(value) | keys_in(list(value.values()))
    return set().union(*map(keys_in, value)) if isinstance(value, list) else set()


def test_the_manual_lists_exactly_the_keys_of_each_report(tmp_path):
    engine = tmp_path / "digits.sard"
    reports = {
        "compile": report("compile", DIGITS, "-o", engine),
        "run": [report("run", DIGITS), report("run", DIGITS, "--out", tmp_path)],
        "info": report("info", engine),
        "bench": report("bench", DIGITS, "--runs=1", "--profile"),
        "explain": report("explain", DIGITS),
        "check": report("check", DIGITS),
        "doctor": report("doctor"),
    }
    section = (REPOSITORY / "docs/command.md").read_text().partition("## JSON")[2]
    for name, value in reports.items():
        rows = re.findall(rf"^\| `{name}[^|]*(\|.*)", section, re.MULTILINE)
        assert set(re.findall(r"`(\w+)`", "".join(rows))) == keys_in(value), name


def test_names_from_a_model_stay_text(tmp_path):
    name = 'é"\\\n\x1b[2J\x9b\u202e'
    proto = model(PAIR)
    proto.graph.node[0].name = proto.graph.node[0].output[0] = proto.graph.output[0].name = name
    path = save(proto, tmp_path / "m.onnx")
    assert report("info", path)["outputs"][0]["name"] == name
    assert name in [step["node"] for step in report("explain", path)["steps"]]
    for words in (["info"], ["run"], ["explain"], ["check"], ["bench", "--profile", "--runs=1"]):
        assert not set(command(*words, path).stdout) & set("\x1b\x9b\u202e")
    assert r'label="é\"\\\\u000a\\u001b[2J' in command("explain", path, "--dot").stdout

    path.write_bytes(path.read_bytes().replace("é".encode(), b"\xff\xc3"))
    assert report("info", path)["outputs"][0]["name"].startswith("\udcff\udcc3")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "a command is needed"),
        (["walk"], "no command 'walk'"),
        (["run"], "needs a model"),
        (["run", DIGITS, "--profile"], "no flag --profile"),
        (["run", DIGITS, "--threads"], "needs a value"),
        (["run", DIGITS, "--threads", "many"], "'many'"),
        (["run", DIGITS, "--option", "colour=red"], "'colour'"),
        (["run", DIGITS, "--shape", "pictures=1x"], "1x3x224x224"),
        (["run", DIGITS, "--json=yes"], "takes no value"),
        (["bench", DIGITS, "--runs", "0"], "at least 1"),
        (["info", DIGITS, "extra"], "'extra'"),
    ],
)
def test_a_mistake_on_the_command_line_is_named(words, message):
    assert message in command(*words, status=2).stderr


def test_a_missing_model_is_named():
    assert "absent.onnx" in command("run", "absent.onnx", status=1).stderr


def test_help_lists_each_commands_own_flags():
    assert "doctor" in command("--help").stdout
    assert "--profile" in command("bench", "--help").stdout
    assert "--profile" not in command("run", "-h").stdout
    assert command("help", "run").stdout == command("run", "-h").stdout
    assert command("--version").stdout == f"sard {sard.__version__}\n"
