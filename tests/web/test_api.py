"""The cases of api.js, each in a new page and in a new process of Node, and how threads start."""

import re

import numpy as np
import onnx
import pytest
from support.front import PAIR, REPOSITORY, command, execute, identity, model, save

from bench.web.browser import site
from examples.web.serve import FOLDERS, ISOLATION

CASES = re.findall(r"^  async (\w+)\(", (REPOSITORY / "tests/web/api.js").read_text(), re.MULTILINE)

INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (4, 8, 16, 32, 64)]
TYPES = {name: name for name in [*INTEGERS, "float16", "bool", "string"]}
TYPES |= {"float32": "float", "float64": "double"}

GRAPHS = {name: identity(f"{onnx_name}[N]") for name, onnx_name in TYPES.items()} | {
    "sequence": identity("seq(float[N])"),
    "optional": identity("optional(float[N])"),
    "maps": """g(map(string, float) x) => (seq(map(int64, float)) y) {
        row = ai.onnx.ml.DictVectorizer<string_vocabulary = ["one", "two"]>(x)
        y = ai.onnx.ml.ZipMap<classlabels_int64s = [7, 8]>(row)
    }""",
    "default": "g(float x, float constructor = {2}) => (float y) { y = Mul(x, constructor) }",
    "unknown": "g(float x) => (float y) { y = example.Frobnicate(x) }",
    "square": "g(float[N,N] x) => (float[N,N] y) { y = MatMul(x, x) }",
    "filled": """g(int64[2] dims) => (double[A,B] y) <double one = {1}, int64 axis = {1}> {
        ones = Expand(one, dims)
        y = CumSum(ones, axis)
    }""",
}


def save_weighted(path, location):
    weighted = model("g(float[3] x) => (float[3] y) <float[3] w = {0, 0, 0}> { y = Mul(x, w) }")
    weight = weighted.graph.initializer[0]
    weight.ClearField("float_data")
    weight.data_location = onnx.TensorProto.EXTERNAL
    weight.external_data.add(key="location", value=location)
    save(weighted, path)


def save_hungry(path):
    """Packed weights of over a megabyte reserve 64 more, and touch none of the rest."""
    hungry = model("g(float[1,1] x) => (float[1,N] y) { y = MatMul(x, w) }")
    hungry.graph.initializer.append(onnx.numpy_helper.from_array(np.ones((1, 300_000), "f"), "w"))
    save(hungry, path)


@pytest.fixture(scope="module", autouse=True)
def write_models(files):
    for name, graph in GRAPHS.items():
        save(graph, files / f"{name}.onnx")
    pair = model(PAIR)
    pair.metadata_props.add(key="größe", value="日本")
    save(pair, files / "pair.onnx")
    save_hungry(files / "hungry.onnx")
    (files / "weights").mkdir()
    np.float32([1, 2, 3]).tofile(files / "weights/w 1.bin")
    save_weighted(files / "weighted.onnx", "weights/w 1.bin")
    save_weighted(files / "weights/escaping.onnx", "../pair.onnx")
    save_weighted(files / "weights/backslash.onnx", "..\\w.bin")
    np.float32([1, 2, 3]).tofile(files / "weights/..\\w.bin")
    command("compile", files / "weighted.onnx")
    (files / "plain.wasm").symlink_to(FOLDERS["sard-web"] / "sard.wasm")


def run_in(page, case):
    page.evaluate(
        """async (name) => {
            const { cases } = await import("/tests/api.js");
            await cases[name](await import("/sard-web/index.js"), "/files");
        }""",
        case,
    )


@pytest.mark.parametrize("case", CASES)
def test_in_chromium(page, case):
    run_in(page, case)


@pytest.mark.parametrize("case", CASES)
def test_in_node(files, case):
    program = f"""
        import {{ cases }} from "./tests/web/api.js";
        await cases.{case}(await import("sard-web"), process.argv[1]);"""
    execute("node", "--input-type=module", "--eval", program, files, cwd=REPOSITORY)


@pytest.mark.parametrize(
    ("headers", "warning"),
    [
        ({}, "3 threads need a cross-origin isolated page"),
        (ISOLATION | {"Content-Security-Policy": "worker-src 'none'"}, "cannot start a worker"),
    ],
)
def test_a_page_without_threads_works_on_one(page, folders, headers, warning):
    messages = []
    page.on("console", lambda message: messages.append(message.text))
    with site(folders, headers) as url:
        page.goto(f"{url}/bench/empty.html")
        page.evaluate("async () => (await import('/sard-web/env.js')).env.wasm.numThreads = 3")
        run_in(page, "a_model_loads_from_every_kind_of_source")
        assert (
            page.evaluate("async () => (await import('/sard-web/env.js')).env.wasm.numThreads") == 1
        )
    assert any(warning in message for message in messages)


def test_the_package_works_in_a_worker_with_threads_of_its_own(page, url):
    program = f"""
        import {{ cases }} from "{url}/tests/api.js";
        import * as sard from "{url}/sard-web/index.js";
        cases.threads_give_the_bits_of_one(sard, "{url}/files")
            .then(() => postMessage("done"), (error) => postMessage(error.stack));"""
    start = """(program) => new Promise((resolve, reject) => {
        const address = URL.createObjectURL(new Blob([program], { type: "text/javascript" }));
        const worker = new Worker(address, { type: "module" });
        Object.assign(worker, { onmessage: ({ data }) => resolve(data), onerror: reject });
    })"""
    assert page.evaluate(start, program) == "done"
