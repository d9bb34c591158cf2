"""Libraries of custom operators that were built for ONNX Runtime."""

import gc
import pickle
from pathlib import Path

import pytest
from support.front import BUILD, REPOSITORY, execute, python, session

import sard

SCALED = "g(float[N] x) => (float[N] y) { t = example.Scale<factor = 3.0>(x) y = Neg(t) }"
UNPICKLING = """
import pickle, sys
print(pickle.loads(bytes.fromhex(sys.argv[1])).run(None, {"x": [2]})[0])
"""


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    path = tmp_path_factory.mktemp("operators") / "operators.so"
    source = Path(__file__).with_name("operators.c")
    execute("cc", "-shared", "-fPIC", f"-I{REPOSITORY / 'src'}", source, "-o", path)
    return path


def with_libraries(*paths):
    options = sard.SessionOptions()
    for path in paths:
        options.register_custom_ops_library(path)
    return options


def test_an_operator_runs_and_its_failures_name_the_node(library):
    running = session(SCALED, with_libraries(library, str(library)))
    gc.collect()
    with pytest.raises(sard.InvalidArgument, match=r"Scale.*there is nothing to scale"):
        running.run(None, {"x": []})
    assert running.run(None, {"x": [1, -2]})[0].tolist() == [-3, 6]


def test_other_sessions_do_not_get_the_operator(library):
    session(SCALED, with_libraries(library))
    with pytest.raises(sard.NotImplemented, match="Scale"):
        session(SCALED)


def test_a_pickle_finds_the_library_from_another_folder(library, monkeypatch):
    monkeypatch.chdir(library.parent)
    pickled = pickle.dumps(session(SCALED, with_libraries(f"./{library.name}")))
    assert python("-c", UNPICKLING, pickled.hex(), cwd="/").stdout == "[-6.]\n"


@pytest.mark.parametrize(
    ("path", "words"),
    [("absent.so", "cannot load 'absent.so'"), (BUILD / "libsard.so", "no function Register")],
)
def test_a_file_that_is_no_such_library_is_refused_at_once(path, words):
    with pytest.raises(sard.Fail, match=words):
        with_libraries(path)


def test_the_extension_shows_nothing_that_could_clash_with_onnx_runtimes_own_library():
    symbols = execute("nm", "--dynamic", "--defined-only", sard._native.__file__).stdout
    assert symbols.split()[2::3] == ["PyInit__native"]
