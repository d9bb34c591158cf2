// A client of onnxruntime-node, which has no maps. test_clients.py says what it prints.
import { InferenceSession, Tensor } from "onnxruntime-node";

const row = (...numbers) => new Tensor("int64", numbers.map(BigInt), [1, numbers.length]);

const encoder = await InferenceSession.create(process.argv[2], { intraOpNumThreads: 2 });
const states = await encoder.run({
  input_ids: row(101, 7592, 2088, 102),
  attention_mask: row(1, 1, 1, 1),
  token_type_ids: row(0, 0, 0, 0),
});
console.log("numbers", states[encoder.outputNames[0]].data.join(" "));

const mixed = await InferenceSession.create(process.argv[3]);
const run = (shape) =>
  mixed.run(
    { words: new Tensor("string", ["två"]), scores: new Tensor("float32", [1, 2], shape) },
    ["echo"],
  );
console.log("string", (await run([1, 2])).echo.data[0]);
await run([2]).catch((error) => console.log("error", error.message));
