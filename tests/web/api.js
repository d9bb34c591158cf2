// The package's API. test_api.py runs each case in Chromium and in Node, and makes the models.

/** @typedef {(sard: typeof import("sard-web"), folder: string) => Promise<void>} Case */

/** @param {unknown} value */
const show = (value) =>
  JSON.stringify(value, (_, item) => {
    if (typeof item === "bigint") return `${item}n`;
    const isList = item instanceof Map || ArrayBuffer.isView(item);
    if (isList) return [item.constructor.name, .../** @type {any} */ (item)];
    return item?.dims ? [item.type, item.dims, item.data] : item;
  });

/** @param {unknown} found @param {unknown} expected */
function same(found, expected) {
  if (show(found) !== show(expected)) throw new Error(`${show(found)} is not ${show(expected)}`);
}

/** @param {() => unknown} work @param {string} message @param {string} [code] */
async function refuses(work, message, code) {
  const error = await (async () => void (await work()))().catch((error) => error);
  if (!error?.message.includes(message)) throw new Error(`'${error}' does not say '${message}'`);
  same(error.code, code);
}

/** @param {() => Promise<unknown>} work */
async function warningsOf(work) {
  const { warn } = console;
  /** @type {string[]} */
  const warnings = [];
  console.warn = (message) => warnings.push(message);
  await work().finally(() => (console.warn = warn));
  return warnings;
}

/** @param {string} address @returns {Promise<Uint8Array<ArrayBuffer>>} */
async function read(address) {
  if (globalThis.process) return process.getBuiltinModule("fs").readFileSync(address);
  return new Uint8Array(await (await fetch(address)).arrayBuffer());
}

/** @param {typeof import("sard-web").Tensor} Tensor */
const pair = (Tensor) => ({
  a: new Tensor("float32", [5, 6, 7, 8], [2, 2]),
  b: new Tensor(Float32Array.of(1, 2, 3, 4), [2, 2]),
});

/** @type {Record<string, Case>} */
export const cases = {
  async a_model_loads_from_every_kind_of_source({ InferenceSession, Tensor }, folder) {
    const bytes = await read(`${folder}/pair.onnx`);
    const padded = Uint8Array.of(9, 9, ...bytes, 9);
    const sessions = await Promise.all([
      InferenceSession.create(`${folder}/pair.onnx`),
      InferenceSession.create(new URL(`${folder}/pair.onnx`, import.meta.url)),
      InferenceSession.create(new Blob([bytes])),
      InferenceSession.create(Uint8Array.from(bytes).buffer),
      InferenceSession.create(padded.subarray(2, -1)),
      InferenceSession.create(padded.buffer, 2, bytes.length, {}),
      InferenceSession.create(padded.slice(0, -1).buffer, 2),
      InferenceSession.create(`data:;base64,${btoa(String.fromCharCode(...bytes))}`),
    ]);
    for (const session of sessions)
      same(await session.run(pair(Tensor)), {
        sum: new Tensor("float32", [6, 8, 10, 12], [2, 2]),
        gap: new Tensor("float32", [4, 4, 4, 4], [2, 2]),
      });
  },

  async a_session_describes_its_model({ InferenceSession }, folder) {
    const session = await InferenceSession.create(`${folder}/pair.onnx`);
    same([session.inputNames, session.outputNames].flat(), ["a", "b", "sum", "gap"]);
    same(session.inputMetadata[1], { name: "b", isTensor: true, type: "float32", shape: ["N", 2] });
    same(session.modelMetadata.properties, { größe: "日本" });
    same(session.modelMetadata.graphName, "g");
    const weighted = await InferenceSession.create(`${folder}/weighted.onnx`);
    same(weighted.modelMetadata.parameterCount, 3);
  },

  async every_type_of_element_makes_the_round_trip({ InferenceSession, Tensor }, folder) {
    const tensors = [
      new Tensor("float32", [-1.5, 2 ** -140, 3]),
      new Tensor("float64", [Math.PI, 1e300, 3]),
      new Tensor("float16", Uint16Array.of(0x3c00, 0xc100, 1)),
      new Tensor("int8", [-128, 0, 127]),
      new Tensor(Uint8ClampedArray.of(0, 128, 255)),
      new Tensor("int16", [-32768, 0, 7]),
      new Tensor("uint16", [65535, 0, 7]),
      new Tensor("int32", [-(2 ** 31), 0, 7]),
      new Tensor("uint32", [2 ** 32 - 1, 0, 7]),
      new Tensor("int64", [-(2n ** 63n), 0n, 7n]),
      new Tensor("uint64", [2 ** 53, 0, 7]),
      new Tensor([true, false, true]),
      new Tensor("string", ["", "\uFEFFgröße 日本 🜁", "a\0b"]),
      new Tensor("int4", Int8Array.of(-0x71, 0x07), [3]),
      new Tensor("uint4", Uint8Array.of(0xf1, 0x08), [3]),
      new Tensor("float32", []),
    ];
    for (const x of tensors) {
      const session = await InferenceSession.create(`${folder}/${x.type}.onnx`);
      same(await session.run({ x }), { y: x });
    }
  },

  async containers_are_arrays_maps_and_null({ InferenceSession, Tensor }, folder) {
    const item = new Tensor("float32", [1, 2]);
    const sequence = await InferenceSession.create(`${folder}/sequence.onnx`);
    same(sequence.inputMetadata, [{ name: "x", isTensor: false, typeName: "seq(tensor(float))" }]);
    same(await sequence.run({ x: [item, item] }), { y: [item, item] });
    await refuses(() => sequence.run({ x: item }), "input 'x': a Tensor is not an array");
    const optional = await InferenceSession.create(`${folder}/optional.onnx`);
    same(await optional.run({ x: item }), { y: item });
    same(await optional.run({ x: null }), { y: null });
    const maps = await InferenceSession.create(`${folder}/maps.onnx`);
    const found = await maps.run({ x: new Map(Object.entries({ two: 2, one: 1 })) });
    same(found, { y: [new Map().set(7n, 1).set(8n, 2)] });
  },

  async fetches_choose_outputs_and_fill_tensors({ InferenceSession, Tensor }, folder) {
    const session = await InferenceSession.create(`${folder}/pair.onnx`);
    const feeds = pair(Tensor);
    same(Object.keys(await session.run(feeds, ["gap"])), ["gap"]);
    same(Object.keys(await session.run(feeds, { gap: null }, { tag: "x" })), ["gap"]);
    same(Object.keys(await session.run(feeds, { tag: "x" })), ["sum", "gap"]);
    same(Object.keys(await session.run(feeds, ["gap"], undefined)), ["gap"]);
    const sum = new Tensor(new Float32Array(4), [2, 2]);
    same((await session.run(feeds, { sum })).sum === sum, true);
    same(sum.data, Float32Array.of(6, 8, 10, 12));
    await refuses(
      () => session.run(feeds, { sum: sum.reshape([4]) }),
      "output 'sum': the tensor to fill is float32[4], expected float32[2,2]",
      "INVALID_ARGUMENT",
    );
    await refuses(() => session.run(feeds, ["sun"]), "it has 'sum', 'gap'", "INVALID_ARGUMENT");
  },

  async an_input_with_a_default_may_be_left_out({ InferenceSession, Tensor }, folder) {
    const session = await InferenceSession.create(`${folder}/default.onnx`);
    const x = new Tensor("float32", [3], []);
    same(session.inputNames, ["x"]);
    same((await session.run({ x })).y, new Tensor("float32", [6], []));
    same((await session.run({ x, constructor: x })).y, new Tensor("float32", [9], []));
  },

  async wrong_feeds_are_refused_by_name({ InferenceSession, Tensor }, folder) {
    const session = await InferenceSession.create(`${folder}/pair.onnx`);
    const { a, b } = pair(Tensor);
    /** @type {(feeds: any, message: string, code?: string) => Promise<void>} */
    const check = (feeds, message, code) => refuses(() => session.run(feeds), message, code);
    await check({ a }, "'b'", "INVALID_ARGUMENT");
    await check({ a, b, c: a }, "no input 'c'; it has 'a', 'b'", "INVALID_ARGUMENT");
    await check({ a, b: b.reshape([1, 4]) }, "input 'b'", "INVALID_ARGUMENT");
    await check({ a, b: new Tensor("int32", [1, 2], [1, 2]) }, "int32", "INVALID_ARGUMENT");
    await check({ a, b: b.data }, "input 'b': a Float32Array is not a Tensor");
    await check({ a, b: { type: "float32", dims: [1, 2], data: b.data } }, "has length 4");
    await check([a, b], "the feeds are an Array");
    await refuses(() => session.run({ a, b }, { terminate: true }), "cancelled", "CANCELLED");
    b.dispose();
    await check({ a, b }, "input 'b': the tensor has been disposed of");
    await session.release();
    await session.release();
    await check({ a, b: a }, "has been released", "INVALID_ARGUMENT");
  },

  async a_wrong_tensor_is_refused({ Tensor }) {
    /** @type {(message: string, ...given: any[]) => Promise<void>} */
    const check = (message, ...given) => refuses(() => Reflect.construct(Tensor, given), message);
    await check("has length 3, expected 4 for [2, 2]", "float32", [1, 2, 3], [2, 2]);
    await check("dims[1] is the number -1", "float32", [], [0, -1]);
    await check("is a Float64Array, expected Float32Array", "float32", new Float64Array(1));
    await check("is 'float', expected one of float32", "float", [1]);
    await check("cannot be told from an Array", [1, 2]);
  },

  async a_wrong_model_is_explained({ InferenceSession }, folder) {
    /** @type {(model: any, message: string, code?: string) => Promise<void>} */
    const check = (model, ...rest) => refuses(() => InferenceSession.create(model), ...rest);
    await check(`${folder}/absent.onnx`, "absent.onnx", "NO_SUCH_FILE");
    await check(new TextEncoder().encode("<html>"), "it is a web page", "INVALID_FILE");
    await check(new Uint8Array(), "it is empty", "INVALID_FILE");
    await check((await read(`${folder}/pair.onnx`)).slice(0, 40), "cut short", "INVALID_FILE");
    await check(`${folder}/unknown.onnx`, "Frobnicate", "UNSUPPORTED");
    await check(42, "is given as the number 42");
  },

  async external_data_is_given_or_found_beside_the_model({ InferenceSession, Tensor }, folder) {
    const model = await read(`${folder}/weighted.onnx`);
    const data = await read(`${folder}/weights/w 1.bin`);
    const path = "weights/w 1.bin";
    const sessions = await Promise.all([
      InferenceSession.create(`${folder}/weighted.onnx`),
      InferenceSession.create(`${folder}/weighted_ctx.onnx`, { logSeverityLevel: 3 }),
      InferenceSession.create(model, { externalData: [{ path: `./${path}`, data }] }),
      InferenceSession.create(model, { externalData: [{ path, data: `${folder}/${path}` }] }),
    ]);
    const x = new Tensor("float32", [1, 1, 2]);
    for (const session of sessions)
      same((await session.run({ x })).y.data, Float32Array.of(1, 2, 6));
    await refuses(() => InferenceSession.create(model), `needs the file '${path}'`, "FILE_ERROR");
    const escaping = () => InferenceSession.create(`${folder}/weights/escaping.onnx`);
    await refuses(escaping, "leads out of the model's folder", "INVALID_MODEL");
    const windows = () => InferenceSession.create(`${folder}/weights/backslash.onnx`);
    await refuses(windows, "give it in the option externalData", "FILE_ERROR");
  },

  async options_are_honoured_or_refused({ InferenceSession, Tensor }, folder) {
    /** @param {any} options */
    const create = (options) => InferenceSession.create(`${folder}/pair.onnx`, options);
    /** @param {any} options */
    const kernelsWith = async (options) => {
      const session = await create({ ...options, enableProfiling: true });
      await session.run(pair(Tensor));
      return session.endProfiling().map(({ operation, kernel }) => `${operation} ${kernel}`);
    };
    same(await kernelsWith({ graphOptimizationLevel: "disabled" }), [
      "Add pointwise",
      "Sub pointwise",
    ]);
    same((await kernelsWith({ extra: { sard: { kernels: "reference" } } }))[0], "Add reference");
    const fixed = await create({ freeDimensionOverrides: { N: 3 } });
    await refuses(() => fixed.run(pair(Tensor)), "input 'a'", "INVALID_ARGUMENT");

    const doubtful = { executionProviders: ["webgpu", "wasm"], extra: { a: { b: 1 } }, logId: "x" };
    same(await warningsOf(() => create(doubtful)), [
      "sard: x: Sard has no provider webgpu, so it uses wasm",
      "sard: x: Sard has no option 'a.b', so it has no effect",
    ]);
    same(await warningsOf(() => create({ ...doubtful, logSeverityLevel: 3 })), []);
    await refuses(() => create({ executionProviders: ["webgl"] }), "only webgl", "UNSUPPORTED");
    await refuses(() => create({ optimizedModelFilePath: "x" }), "not supported", "UNSUPPORTED");
    await refuses(() => create({ intraOpNumThreads: -1 }), "'threads'", "INVALID_ARGUMENT");
    await refuses(() => create({ graphOptimizationLevel: 9 }), "expected one of disabled");
    await refuses(() => create({ extra: { device: "cuda" } }), "CPU alone", "DEVICE_ERROR");
    await refuses(() => create({ extra: { sard: { kernel: 1 } } }), "'kernel'", "UNSUPPORTED");
  },

  async threads_give_the_bits_of_one({ env, InferenceSession, Tensor }, folder) {
    env.wasm.numThreads = 3;
    const x = new Tensor(Float32Array.from(Array(300 * 300).keys(), Math.sin), [300, 300]);
    /** @param {number} intraOpNumThreads */
    const answer = async (intraOpNumThreads) => {
      const session = await InferenceSession.create(`${folder}/square.onnx`, { intraOpNumThreads });
      return session.run({ x }).finally(() => session.release());
    };
    const alone = await answer(1);
    same(env.wasm.numThreads, 3);
    for (const threads of [0, 2, 9]) same(await answer(threads), alone);
  },

  async sizes_beyond_32_bits_are_refused_and_the_session_goes_on(sard, folder) {
    const { InferenceSession, Tensor } = sard;
    const session = await InferenceSession.create(`${folder}/filled.onnx`);
    /** @param {number[]} dims */
    const run = (...dims) => session.run({ dims: new Tensor("int64", dims) });
    for (const power of [28, 29, 30, 31, 32, 33, 40])
      for (const dims of [
        [2 ** power + 1, 1],
        [2 ** 16, 2 ** (power - 16)],
      ])
        same(await run(...dims).catch((error) => /memory/.test(error.message) || `${error}`), true);
    same((await run(1, 2)).y, new Tensor("float64", [1, 2], [1, 2]));
  },

  async memory_beyond_2_gib_is_used_and_running_out_is_an_error(sard, folder) {
    const { InferenceSession, Tensor } = sard;
    /** @type {import("sard-web").InferenceSession[]} */
    const sessions = [];
    const fill = async () => {
      for (;;) sessions.push(await InferenceSession.create(`${folder}/hungry.onnx`));
    };
    await refuses(fill, "out of memory", "NO_MEMORY");
    same(sessions.length > 2 ** 31 / (64 << 20), true);
    const late = await InferenceSession.create(`${folder}/string.onnx`);
    const x = new Tensor("string", ["far".repeat(1e6), "away"]);
    same(await late.run({ x }), { y: x });
    const { y } = await sessions[sessions.length - 1].run({
      x: new Tensor("float32", [2], [1, 1]),
    });
    same(y.data.at(-1), 2);
  },

  async runs_and_sessions_leak_no_memory({ InferenceSession, Tensor }, folder) {
    const { getLibrary } = await import(
      globalThis.process ? "../../bindings/web/dist/library.js" : "/sard-web/library.js"
    );
    const x = new Tensor("string", ["x".repeat(1 << 16)]);
    const size = async (rounds = 0) => {
      for (let i = 0; i < rounds; i++) {
        const session = await InferenceSession.create(`${folder}/string.onnx`);
        await session.run({ x });
        await refuses(() => session.run({ x: x.reshape([1, 1]) }), "'x'", "INVALID_ARGUMENT");
        await session.release();
      }
      return (await getLibrary()).heap.memory.buffer.byteLength;
    };
    same(await size(10), await size(200));
  },

  async a_failed_start_can_be_tried_again({ env, InferenceSession }, folder) {
    const create = () => InferenceSession.create(`${folder}/pair.onnx`);
    env.wasm.wasmPaths = folder;
    await refuses(create, "(see env.wasm.wasmPaths)", "FILE_ERROR");
    env.wasm.proxy = true;
    await refuses(create, "env.wasm.proxy", "UNSUPPORTED");
    Object.assign(env.wasm, { proxy: false, wasmBinary: await read(`${folder}/plain.wasm`) });
    await create();
    same(env.wasm.simd, "fixed");
  },

  async pixels_become_a_tensor({ Tensor }) {
    const data = Uint8ClampedArray.of(255, 0, 51, 255, 0, 102, 255, 255);
    const image = /** @type {ImageData} */ ({ data, width: 2, height: 1 });
    const planes = new Tensor("float32", [1, 0, 0, 0.4, 0.2, 1], [1, 3, 1, 2]);
    same(await Tensor.fromImage(image), planes);
    same(
      await Tensor.fromImage(image, {
        tensorFormat: "BGR",
        tensorLayout: "NHWC",
        dataType: "uint8",
      }),
      new Tensor("uint8", [51, 0, 255, 255, 102, 0], [1, 1, 2, 3]),
    );
    const shifted = await Tensor.fromImage(image, { norm: { bias: [1, 2, 3], mean: 2 } });
    same(shifted.data, Float32Array.of(128, 0.5, 1, 52, 27, 129));
    if (globalThis.process) return;
    const red = new ImageData(Uint8ClampedArray.of(255, 0, 0, 255), 1);
    const wider = await Tensor.fromImage(red, { resizedWidth: 2 });
    same(wider, new Tensor("float32", [1, 1, 0, 0, 0, 0], [1, 3, 1, 2]));
  },
};
