// What sard.h and bridge.c look like from JavaScript.
import type { Pointer } from "./heap.js";

type Status = number;

export interface Exports {
  sard_element_name(type: number): Pointer;
  sard_tensor_create(tensor: Pointer, value: Pointer, error: Pointer): Status;
  sard_tensor_describe(value: Pointer, tensor: Pointer): number;
  sard_tensor_resize_string(
    value: Pointer,
    index: number,
    length: number,
    bytes: Pointer,
    error: Pointer,
  ): Status;
  sard_container_create(
    kind: number,
    items: Pointer,
    count: number,
    value: Pointer,
    error: Pointer,
  ): Status;
  sard_container_items(value: Pointer, count: Pointer): Pointer;
  sard_value_kind(value: Pointer): number;
  sard_value_free(value: Pointer): void;

  sard_options_create(options: Pointer, error: Pointer): Status;
  sard_options_set(options: Pointer, name: Pointer, value: Pointer, error: Pointer): Status;
  sard_options_free(options: Pointer): void;

  sard_engine_load(path: Pointer, options: Pointer, engine: Pointer, error: Pointer): Status;
  sard_engine_free(engine: Pointer): void;
  sard_engine_info(engine: Pointer): Pointer;

  bridge_allocate(size: number): Pointer;
  bridge_free(memory: Pointer): void;
  bridge_is_relaxed(): number;
  bridge_set_logger(options: Pointer, user: number): void;
  bridge_run(
    engine: Pointer,
    inputs: Pointer,
    outputs: Pointer,
    isObserved: boolean,
    error: Pointer,
  ): Status;
}

export const ERROR = { size: 4100, message: 4 };

export const KIND = { tensor: 0, sequence: 1, map: 2, optional: 3 };

export const STRING = { bytes: "word", length: "word" } as const;

export const TYPE = {
  kind: "integer",
  element: "integer",
  rank: "integer",
  dims: "word",
  dimNames: "word",
  item: "word",
} as const;

export const TENSOR_SIZE = 28;
export const TENSOR = {
  type: "integer",
  rank: "integer",
  dims: "word",
  strides: "word",
  data: "word",
} as const;

export const PORT = { name: "text", typeName: "text", type: "word", hasDefault: "flag" } as const;

export const PROPERTY = { key: "text", value: "text" } as const;

export const MODEL_INFO = {
  inputs: "word",
  inputCount: "word",
  outputs: "word",
  outputCount: "word",
  operators: "word",
  operatorCount: "word",
  metadata: "word",
  metadataCount: "word",
  producerName: "text",
  producerVersion: "text",
  domain: "text",
  description: "text",
  graphName: "text",
  graphDescription: "text",
  modelVersion: "long",
  parameterCount: "long",
} as const;

export const STEP = {
  node: "text",
  operation: "text",
  kernel: "text",
  deviceKind: "integer",
  deviceIndex: "integer",
  nanoseconds: "long",
} as const;
