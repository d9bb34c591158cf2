"""The ABI's documentation, exports and test model stay in step with their sources."""

import re

import onnx.parser
from support.front import BUILD, REPOSITORY, execute


def slots(*kinds):
    text = "".join(path.read_text() for path in (REPOSITORY / "src/ort").glob("*.inc"))
    return set(re.findall(rf"^(?:{'|'.join(kinds)})\((\w+)\)", text, re.MULTILINE))


def documented(heading):
    page = (REPOSITORY / "docs/libonnxruntime.md").read_text()
    section = page.split(f"## {heading}\n")[1].split("\n## ")[0]
    return re.findall(r"`([\w*]+)`", section)


def test_the_docs_list_the_slots_that_have_no_effect():
    assert slots("NO_EFFECT") <= set(documented("Accepted, with no effect"))


def test_the_docs_list_exactly_the_slots_that_are_missing():
    patterns = [name.replace("*", r"\w*") for name in documented("Missing")]
    text = "".join(path.read_text() for path in (REPOSITORY / "src/ort").glob("*.inc"))
    every = re.findall(r"^(?:RETURNS\([^,]+, |[A-Z_]+\()(\w+)", text, re.MULTILINE)
    listed = {name for name in every if re.fullmatch("|".join(patterns), name)}
    assert listed == slots("MISSING", "SILENT")


def test_only_the_entry_points_are_exported():
    symbols = execute("nm", "-D", "--defined-only", BUILD / "ort/libonnxruntime.so.1").stdout
    names = {name for name in symbols.split()[2::3] if not name.startswith("VERS_1.")}
    appenders = {
        f"OrtSessionOptionsAppendExecutionProvider_{x}" for x in ("CPU", "CUDA", "Tensorrt")
    }
    assert names == {"OrtGetApiBase", *appenders}


def test_the_test_model_matches_its_text():
    folder = REPOSITORY / "tests/ort"
    assert onnx.load(folder / "mixed.onnx") == onnx.parser.parse_model(
        (folder / "mixed.onnxtxt").read_text()
    )
