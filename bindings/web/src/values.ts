// Copying values into the library's memory and out of it.
import { KIND, STRING, TENSOR, TENSOR_SIZE, TYPE } from "./abi.js";
import { describe, SardError } from "./error.js";
import { encode, type Pointer, type Scratch } from "./heap.js";
import type { Library } from "./library.js";
import { isPacked, Tensor, typeFromNumber, TYPES } from "./tensor.js";

/** A sequence is an array, a map is a Map, and an optional is its value or null. */
export type OnnxValue = Tensor | readonly OnnxValue[] | ReadonlyMap<MapItem, MapItem> | null;
type MapItem = string | number | bigint;

/** Takes ONNX Runtime's tensors too, and checks that the data still fits the shape. */
export function asTensor(value: unknown): Tensor {
  const { type, data, dims } = (value ?? {}) as Tensor;
  if (typeof type !== "string" || !dims) throw new TypeError(`${describe(value)} is not a Tensor`);
  return new Tensor(type, data, dims);
}

function bytesOf({ buffer, byteOffset, byteLength }: ArrayBufferView): Uint8Array {
  return new Uint8Array(buffer, byteOffset, byteLength);
}

// The library gives each 4-bit element a byte of its own.
function unpack(packed: Uint8Array, count: number): Uint8Array {
  return Uint8Array.from({ length: count }, (_, i) => (packed[i >> 1] >> (4 * (i & 1))) & 15);
}

function pack(bytes: Uint8Array): Uint8Array {
  const length = Math.ceil(bytes.length / 2);
  return Uint8Array.from({ length }, (_, i) => (bytes[2 * i] & 15) | (bytes[2 * i + 1] << 4));
}

/** The values that it creates last as long as the scratch. */
export class Values {
  readonly #library: Library;
  readonly #scratch: Scratch;
  readonly #description: Pointer;

  constructor(library: Library, scratch: Scratch) {
    this.#library = library;
    this.#scratch = scratch;
    this.#description = scratch.allocate(TENSOR_SIZE);
  }

  own(value: Pointer): Pointer {
    this.#scratch.defer(() => this.#library.c.sard_value_free(value));
    return value;
  }

  /** `type` is the `SardType` that the model declares. */
  write(value: unknown, type: Pointer): Pointer {
    const { kind, element, item } = this.#library.heap.structure(TYPE, type);
    if (kind === KIND.tensor) return this.#writeTensor(asTensor(value));
    if (kind === KIND.map) return this.#writeMap(value, element, item);
    const items = kind === KIND.sequence ? value : value === null ? [] : [value];
    if (!Array.isArray(items)) throw new TypeError(`${describe(value)} is not an array`);
    const written = items.map((each) => this.write(each, item));
    return this.#writeContainer(kind, written);
  }

  read(value: Pointer): OnnxValue {
    const { c, heap } = this.#library;
    const kind = c.sard_value_kind(value);
    if (kind === KIND.tensor) return this.#readTensor(value);
    const start = c.sard_container_items(value, this.#description);
    const items = heap.words(start, heap.word(this.#description)).map((item) => this.read(item));
    if (kind === KIND.sequence) return items;
    if (kind === KIND.optional) return items[0] ?? null;
    const [keys, values] = (items as Tensor[]).map(({ data }) => Array.from<MapItem>(data));
    return new Map(keys.map((key, i) => [key, values[i]]));
  }

  #describe(value: Pointer) {
    this.#library.c.sard_tensor_describe(value, this.#description);
    return this.#library.heap.structure(TENSOR, this.#description);
  }

  #typeName(number: number): Tensor.Type {
    const type = typeFromNumber(number);
    if (type) return type;
    const name = this.#library.heap.text(this.#library.c.sard_element_name(number));
    throw new SardError("UNSUPPORTED", `JavaScript has no array for the type ${name}`);
  }

  #writeTensor({ type, data, dims, size }: Tensor): Pointer {
    const { c, heap } = this.#library;
    const fields = [TYPES[type].number, dims.length, this.#scratch.longs(dims), 0, 0, 0, 0];
    const tensor = this.#scratch.words(fields);
    const value = this.#library.result((made, error) => c.sard_tensor_create(tensor, made, error));
    this.own(value);
    if (Array.isArray(data)) data.forEach((text, i) => this.#writeString(value, i, text));
    else {
      const bytes = isPacked(type) ? unpack(bytesOf(data), size) : bytesOf(data);
      heap.bytes(this.#describe(value).data).set(bytes);
    }
    return value;
  }

  #writeString(value: Pointer, index: number, text: unknown): void {
    if (typeof text !== "string")
      throw new TypeError(`element ${index} is ${describe(text)}, expected a string`);
    const { c, heap } = this.#library;
    const bytes = encode(text);
    const start = this.#library.result((room, error) =>
      c.sard_tensor_resize_string(value, index, bytes.length, room, error),
    );
    heap.bytes(start).set(bytes);
  }

  #writeMap(map: unknown, keyType: number, itemType: Pointer): Pointer {
    if (!(map instanceof Map)) throw new TypeError(`${describe(map)} is not a Map`);
    const { element } = this.#library.heap.structure(TYPE, itemType);
    return this.#writeContainer(KIND.map, [
      this.#writeTensor(new Tensor(this.#typeName(keyType), [...map.keys()])),
      this.#writeTensor(new Tensor(this.#typeName(element), [...map.values()])),
    ]);
  }

  #writeContainer(kind: number, items: Pointer[]): Pointer {
    const start = this.#scratch.words(items);
    return this.own(
      this.#library.result((made, error) =>
        this.#library.c.sard_container_create(kind, start, items.length, made, error),
      ),
    );
  }

  #readTensor(value: Pointer): Tensor {
    const { heap } = this.#library;
    const tensor = this.#describe(value);
    const type = this.#typeName(tensor.type);
    const dims = heap.longs(tensor.dims, tensor.rank);
    const count = dims.reduce((product, size) => product * size, 1);
    if (type === "string") {
      const strings = heap.structures(STRING, tensor.data, count);
      const texts = strings.map(({ bytes, length }) => heap.text(bytes, length));
      return new Tensor(type, texts, dims);
    }
    const { array } = TYPES[type];
    const bytes = heap.bytes(tensor.data, count * array.BYTES_PER_ELEMENT);
    const { buffer } = isPacked(type) ? pack(bytes) : bytes.slice();
    return new Tensor(type, new array(buffer), dims);
  }
}
