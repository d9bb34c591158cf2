import { describe } from "./error.js";
import { type ImageOptions, type ImageSource, readImage } from "./image.js";

/** For each type: its number in ONNX, and the array that holds its elements. */
export const TYPES = {
  float32: { number: 1, array: Float32Array },
  uint8: { number: 2, array: Uint8Array },
  int8: { number: 3, array: Int8Array },
  uint16: { number: 4, array: Uint16Array },
  int16: { number: 5, array: Int16Array },
  int32: { number: 6, array: Int32Array },
  int64: { number: 7, array: BigInt64Array },
  string: { number: 8, array: Array },
  bool: { number: 9, array: Uint8Array },
  float16: { number: 10, array: Reflect.get(globalThis, "Float16Array") ?? Uint16Array },
  float64: { number: 11, array: Float64Array },
  uint32: { number: 12, array: Uint32Array },
  uint64: { number: 13, array: BigUint64Array },
  uint4: { number: 21, array: Uint8Array },
  int4: { number: 22, array: Int8Array },
} as const;

const TYPE_NAMES = Object.keys(TYPES) as Tensor.Type[];

export function typeFromNumber(number: number): Tensor.Type | undefined {
  return TYPE_NAMES.find((type) => TYPES[type].number === number);
}

/** Whether two elements share each byte, the first in its low half. */
export function isPacked(type: Tensor.Type): boolean {
  return type === "uint4" || type === "int4";
}

type Elements = readonly number[] | readonly bigint[] | readonly boolean[] | readonly string[];
type Dims = readonly number[];

// Goes by the name, since an array from another frame has another constructor.
function isArrayOf(data: unknown, name: string): boolean {
  return ArrayBuffer.isView(data) && Reflect.get(data, Symbol.toStringTag) === name;
}

function inferType(data: unknown): Tensor.Type {
  if (Array.isArray(data) && typeof data[0] === "string") return "string";
  if (Array.isArray(data) && typeof data[0] === "boolean") return "bool";
  if (isArrayOf(data, "Uint8ClampedArray")) return "uint8";
  const type = TYPE_NAMES.find((type) => isArrayOf(data, TYPES[type].array.name));
  if (type) return type;
  throw new TypeError(`the type of a tensor cannot be told from ${describe(data)}; name it first`);
}

function fromElements(type: Tensor.Type, elements: readonly unknown[]): Tensor.DataType {
  const { array } = TYPES[type];
  if (isPacked(type) || (type === "float16" && array === Uint16Array))
    throw new TypeError(`a ${type} tensor needs its bits in a ${array.name}, not a plain array`);
  return type === "int64" || type === "uint64"
    ? array.from(elements, BigInt)
    : array.from(elements);
}

function toData(type: Tensor.Type, data: unknown): Tensor.DataType {
  if (!Object.hasOwn(TYPES, type))
    throw new TypeError(`a tensor's type is '${type}', expected one of ${TYPE_NAMES.join(", ")}`);
  if (Array.isArray(data)) return type === "string" ? data : fromElements(type, data);
  const { array } = TYPES[type];
  if (isArrayOf(data, array.name)) return data as Tensor.DataType;
  const hasSameBits =
    (type === "uint8" && isArrayOf(data, "Uint8ClampedArray")) ||
    (type === "float16" && isArrayOf(data, "Uint16Array")) ||
    (type === "int4" && isArrayOf(data, "Uint8Array"));
  if (!hasSameBits)
    throw new TypeError(`a ${type} tensor's data is ${describe(data)}, expected ${array.name}`);
  const { buffer, byteOffset, length } = data as Uint8Array;
  return new array(buffer, byteOffset, length);
}

function countElements(dims: Dims): number {
  if (!Array.isArray(dims))
    throw new TypeError(`a tensor's dims are ${describe(dims)}, expected an array of sizes`);
  const wrong = dims.findIndex((size) => !Number.isSafeInteger(size) || size < 0);
  if (wrong >= 0)
    throw new RangeError(`dims[${wrong}] is ${describe(dims[wrong])}, expected a size`);
  return dims.reduce((count, size) => count * size, 1);
}

/** An array of numbers or strings with a shape. It shares the typed array that it is given. */
export class Tensor<T extends Tensor.Type = Tensor.Type> {
  readonly type: T;
  readonly dims: Dims;
  /** The number of elements. */
  readonly size: number;
  private cpuData: Tensor.DataTypeMap[T] | undefined;

  constructor(type: T, data: Tensor.DataTypeMap[T] | Uint8ClampedArray | Elements, dims?: Dims);
  constructor(data: Tensor.DataTypeMap[T] | Uint8ClampedArray | readonly boolean[], dims?: Dims);
  constructor(...given: unknown[]) {
    if (typeof given[0] !== "string") given.unshift(inferType(given[0]));
    const [type, elements, dims] = given as [T, unknown, Dims | undefined];
    const data = toData(type, elements);
    const perItem = isPacked(type) ? 2 : 1;
    this.type = type;
    this.dims = dims ?? [data.length * perItem];
    this.size = countElements(this.dims);
    this.cpuData = data as Tensor.DataTypeMap[T];
    const length = Math.ceil(this.size / perItem);
    if (data.length !== length)
      throw new RangeError(
        `a tensor's data has length ${data.length}, expected ${length} for [${this.dims.join(", ")}]`,
      );
  }

  /** Reads a picture as a tensor of one image. */
  static async fromImage(
    source: ImageSource,
    options: ImageOptions = {},
  ): Promise<Tensor<"float32"> | Tensor<"uint8">> {
    const { data, dims } = await readImage(source, options);
    return new Tensor(data, dims) as Tensor<"float32"> | Tensor<"uint8">;
  }

  get data(): Tensor.DataTypeMap[T] {
    if (!this.cpuData) throw new Error("the tensor has been disposed of");
    return this.cpuData;
  }

  get location(): "cpu" | "none" {
    return this.cpuData ? "cpu" : "none";
  }

  async getData(): Promise<Tensor.DataTypeMap[T]> {
    return this.data;
  }

  /** The same data in another shape. */
  reshape(dims: Dims): Tensor<T> {
    return new Tensor(this.type, this.data, dims);
  }

  /** Lets go of the data. It is never needed: a tensor is garbage-collected like any object. */
  dispose(): void {
    this.cpuData = undefined;
  }
}

export declare namespace Tensor {
  interface DataTypeMap {
    float32: Float32Array;
    uint8: Uint8Array;
    int8: Int8Array;
    uint16: Uint16Array;
    int16: Int16Array;
    int32: Int32Array;
    int64: BigInt64Array;
    string: string[];
    bool: Uint8Array;
    /** A Float16Array where the engine has that class, and otherwise the bits. */
    float16: Uint16Array;
    float64: Float64Array;
    uint32: Uint32Array;
    uint64: BigUint64Array;
    uint4: Uint8Array;
    int4: Int8Array;
  }
  type Type = keyof DataTypeMap;
  type DataType = DataTypeMap[Type];
}

export type TypedTensor<T extends Tensor.Type> = Tensor<T>;
