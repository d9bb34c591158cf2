// What a model says of itself.
import { KIND, MODEL_INFO, PORT, PROPERTY, TYPE } from "./abi.js";
import type { Fields, Pointer } from "./heap.js";
import type { Library } from "./library.js";
import { type Tensor, typeFromNumber } from "./tensor.js";

export interface TensorValueMetadata {
  readonly name: string;
  readonly isTensor: true;
  readonly type: Tensor.Type;
  /** A dynamic dimension is its name, which may be "". An undeclared shape is empty. */
  readonly shape: readonly (number | string)[];
}

export interface NonTensorValueMetadata {
  readonly name: string;
  readonly isTensor: false;
  /** As ONNX writes it: "seq(map(int64,tensor(float)))". */
  readonly typeName: string;
}

export type ValueMetadata = TensorValueMetadata | NonTensorValueMetadata;

export interface ModelMetadata {
  readonly producerName: string;
  readonly producerVersion: string;
  readonly graphName: string;
  readonly domain: string;
  readonly description: string;
  readonly parameterCount: number;
  /** The model's own keys and values. */
  readonly properties: Readonly<Record<string, string>>;
}

export type Port = Fields<typeof PORT>;

export interface ModelInfo {
  inputs: Port[];
  outputs: Port[];
  metadata: ModelMetadata;
}

export function readModelInfo({ c, heap }: Library, engine: Pointer): ModelInfo {
  const info = heap.structure(MODEL_INFO, c.sard_engine_info(engine));
  const { producerName, producerVersion, graphName, domain, description, parameterCount } = info;
  const pairs = heap.structures(PROPERTY, info.metadata, info.metadataCount);
  const properties = Object.fromEntries(pairs.map(({ key, value }) => [key, value]));
  return {
    inputs: heap.structures(PORT, info.inputs, info.inputCount),
    outputs: heap.structures(PORT, info.outputs, info.outputCount),
    metadata: {
      producerName,
      producerVersion,
      graphName,
      domain,
      description,
      parameterCount,
      properties,
    },
  };
}

export function describePort({ heap }: Library, port: Port): ValueMetadata {
  const { name, typeName } = port;
  const { kind, element, rank, dims, dimNames } = heap.structure(TYPE, port.type);
  const type = typeFromNumber(element);
  if (kind !== KIND.tensor || !type) return { name, isTensor: false, typeName };
  const shape = heap
    .longs(dims, Math.max(rank, 0))
    .map((size, axis) => (size < 0 ? heap.text(heap.word(dimNames + 4 * axis)) : size));
  return { name, isTensor: true, type, shape };
}
