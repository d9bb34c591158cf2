"""Writes the models that the .NET tests and benchmark load into the folder that is named."""

import shutil
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

DIGITS = Path(__file__).parents[2] / "examples" / "digits"
WORDS = ", ".join(f'"{stem}{i}"' for stem in ("word", "слово") for i in range(1000))
NUMBERS = ", ".join(map(str, range(2000)))

GRAPHS = {
    "arithmetic": """(float[n] x, float[1] step) => (float[n] sum, float[n] negative)
        <float[1] step = {1}> { sum = Add(x, step) negative = Neg(x) }""",
    "tiny": "(float[4] x) => (float[4] y) { y = Neg(x) }",
    "names": '(float[1] "größe") => (float[1] "結果") { "結果" = Neg("größe") }',
    "halves": """(float16[n] x) => (bfloat16[n] y, bool[n] nan)
        { y = Cast<to = 16>(x) nan = IsNaN(x) }""",
    "twice": "(string[n] x) => (string[n] y) { y = StringConcat(x, x) }",
    "lookup": f"""(string[n] x) => (int64[n] y) {{ y = ai.onnx.ml.LabelEncoder
        <keys_strings = [{WORDS}], values_int64s = [{NUMBERS}], default_int64 = -1>(x) }}""",
    "join": "(seq(float[n]) x) => (float[m] y) { y = ConcatFromSequence<axis = 0>(x) }",
    "maps": """(map(string, float) x) => (seq(map(int64, float)) y) {
        row = ai.onnx.ml.DictVectorizer<string_vocabulary = ["a", "b"]>(x)
        y = ai.onnx.ml.ZipMap<classlabels_int64s = [7, 9]>(row) }""",
    "optional": "(optional(float[n]) x) => (optional(float[n]) y) { y = Identity(x) }",
    "slow": """(int64 count, float[1] x) => (float[1] y) { y = Loop(count, "", x) <body = body
        (int64 i, bool go, float[1] before) => (bool again, float[1] after)
        { again = Identity(go) after = Neg(before) }> }""",
}
HEADER = """<ir_version: 10, opset_import: ["" : 21, "ai.onnx.ml" : 2], producer_name: "tests",
    model_version: 3, metadata_props: ["colour" : "grün"]>"""


def write_digits(folder):
    """A real model, its pictures, and ONNX Runtime's answers."""
    model = shutil.copy(DIGITS / "digits.onnx", folder)
    pictures = np.loadtxt(DIGITS / "samples.txt", np.float32)[:, 1:].reshape(-1, 1, 8, 8)
    (answers,) = onnxruntime.InferenceSession(model).run(None, {"pictures": pictures})
    pictures.tofile(folder / "pictures.bin")
    answers.tofile(folder / "probabilities.bin")


def main(folder):
    folder.mkdir(parents=True, exist_ok=True)
    for name, graph in GRAPHS.items():
        onnx.save(onnx.parser.parse_model(f"{HEADER} {name} {graph}"), folder / f"{name}.onnx")
    write_digits(folder)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
