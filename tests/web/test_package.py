"""The npm package, installed in a new project."""

import json
import re

import numpy as np
import pytest
from support.front import DIGITS, REPOSITORY, execute

import sard

# Written for onnxruntime-web. It must pass the type checker with either package.
CLIENT = """
import * as ort from "PACKAGE";

ort.env.wasm.numThreads = 1;
ort.env.logLevel = "error";
const options: ort.InferenceSession.SessionOptions = {
  executionProviders: ["wasm"],
  graphOptimizationLevel: "all",
  externalData: [{ path: "weights.bin", data: new Uint8Array() }],
};
const session: ort.InferenceSession = await ort.InferenceSession.create("model.onnx", options);
const feeds: Record<string, ort.Tensor> = { ids: new ort.Tensor("int64", [1n, 2n], [1, 2]) };
const pixels: ort.TypedTensor<"float32"> = new ort.Tensor(new Float32Array(4), [2, 2]);
const words: string[] = new ort.Tensor("string", ["a"]).data;
const results: ort.InferenceSession.ReturnType = await session.run(feeds, ["y"], { tag: "" });
const first: number = (results.y.data as Float32Array)[0] + pixels.data[0] + words.length;
for (const input of session.inputMetadata) if (input.isTensor) input.shape.join(input.type + first);
// @ts-expect-error
new ort.Tensor("float", [1]);
await session.release();
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    (folder / "package.json").write_text('{"type": "module"}')
    (folder / "examples").symlink_to(REPOSITORY / "examples")
    execute("npm", "pack", REPOSITORY / "bindings/web", cwd=folder)
    execute("npm", "install", "--offline", *folder.glob("*.tgz"), cwd=folder)
    peer = "node_modules/onnxruntime-web"
    (folder / peer).symlink_to(REPOSITORY / peer)
    return folder


def test_the_example_in_the_docs_runs(project):
    text = (REPOSITORY / "docs/web.md").read_text()
    (project / "main.js").write_text(re.search(r"^```js\n(.*?)^```", text, re.M | re.S)[1])
    feeds = {"pictures": np.zeros((1, 1, 8, 8), np.float32)}
    (expected,) = sard.InferenceSession(DIGITS).run(None, feeds)
    found = float(execute("node", "main.js", cwd=project).stdout)
    assert found == pytest.approx(expected[0, 0], rel=1e-4)


@pytest.mark.parametrize("package", ["onnxruntime-web", "sard-web"])
def test_a_client_of_onnxruntime_web_keeps_its_types(project, package):
    (project / "client.ts").write_text(CLIENT.replace("PACKAGE", package))
    options = ["--noEmit", "--strict", "--module", "nodenext"]
    execute(REPOSITORY / "node_modules/.bin/tsc", *options, "client.ts", cwd=project)


def test_each_version_is_the_librarys(project):
    manifest = json.loads((project / "node_modules/sard-web/package.json").read_text())
    program = "import('sard-web').then(({ env }) => console.log(env.versions.web))"
    reported = execute("node", "--eval", program, cwd=project).stdout.strip()
    header = (REPOSITORY / "include/sard.h").read_text()
    assert {manifest["version"], reported} == set(re.findall(r'SARD_VERSION "(.*)"', header))
