// Reading and writing the library's memory.
import type { Exports } from "./abi.js";
import { SardError } from "./error.js";

export type Pointer = number;

/** The bytes of each kind of field in a C structure, which is also its alignment. */
const FIELD_SIZES = { flag: 1, integer: 4, word: 4, text: 4, long: 8 };

type FieldKind = keyof typeof FIELD_SIZES;
type FieldValue<Kind> = Kind extends "text" ? string : number;

/** A C structure's fields, in order. A word is a pointer or a size, and a long has 64 bits. */
export type Layout = Readonly<Record<string, FieldKind>>;
export type Fields<L extends Layout> = { [Name in keyof L]: FieldValue<L[Name]> };

function align(offset: number, alignment: number): number {
  return Math.ceil(offset / alignment) * alignment;
}

function sizeOf(layout: Layout): number {
  const sizes = Object.values(layout).map((kind) => FIELD_SIZES[kind]);
  const end = sizes.reduce((offset, size) => align(offset, size) + size, 0);
  return align(end, Math.max(...sizes));
}

const encoder = new TextEncoder();
const decoder = new TextDecoder("utf-8", { ignoreBOM: true });

/** A pointer may be given as WebAssembly returns it, which is negative beyond 2 GiB. */
export class Heap {
  readonly memory: WebAssembly.Memory;
  #view: DataView;

  constructor(memory: WebAssembly.Memory) {
    this.memory = memory;
    this.#view = new DataView(memory.buffer);
  }

  get view(): DataView {
    const { buffer } = this.memory; // Another one each time that the memory grows.
    if (this.#view.buffer !== buffer) this.#view = new DataView(buffer);
    return this.#view;
  }

  bytes(start: Pointer, length?: number): Uint8Array {
    return new Uint8Array(this.memory.buffer, start >>> 0, length);
  }

  word(at: Pointer): number {
    return this.view.getUint32(at >>> 0, true);
  }

  words(start: Pointer, count: number): number[] {
    return Array.from({ length: count }, (_, i) => this.word(start + 4 * i));
  }

  long(at: Pointer): number {
    return Number(this.view.getBigInt64(at >>> 0, true));
  }

  longs(start: Pointer, count: number): number[] {
    return Array.from({ length: count }, (_, i) => this.long(start + 8 * i));
  }

  /** Without a length, the text ends at a NUL. */
  text(start: Pointer, length = this.bytes(start).indexOf(0)): string {
    return decoder.decode(this.bytes(start, length).slice()); // It refuses shared memory.
  }

  structure<L extends Layout>(layout: L, start: Pointer): Fields<L> {
    const fields: Record<string, string | number> = {};
    let at = start >>> 0;
    for (const name in layout) {
      const size = FIELD_SIZES[layout[name]];
      at = align(at, size);
      fields[name] = this.#field(layout[name], at);
      at += size;
    }
    return fields as Fields<L>;
  }

  structures<L extends Layout>(layout: L, start: Pointer, count: number): Fields<L>[] {
    const size = sizeOf(layout);
    return Array.from({ length: count }, (_, i) => this.structure(layout, start + i * size));
  }

  #field(kind: FieldKind, at: Pointer): string | number {
    switch (kind) {
      case "flag":
        return this.view.getUint8(at);
      case "integer":
        return this.word(at) | 0;
      case "word":
        return this.word(at);
      case "text":
        return this.word(at) ? this.text(this.word(at)) : "";
      case "long":
        return this.long(at);
    }
  }
}

type Allocator = Pick<Exports, "bridge_allocate" | "bridge_free">;

/** Owns what one call into the library needs, until that call has ended. */
export class Scratch {
  readonly #heap: Heap;
  readonly #allocator: Allocator;
  readonly #cleanups: (() => void)[] = [];

  constructor(heap: Heap, allocator: Allocator) {
    this.#heap = heap;
    this.#allocator = allocator;
  }

  defer(cleanup: () => void): void {
    this.#cleanups.push(cleanup);
  }

  free(): void {
    while (this.#cleanups.length) this.#cleanups.pop()!();
  }

  allocate(size: number): Pointer {
    const start = this.#allocator.bridge_allocate(size || 1) >>> 0;
    if (!start) throw new SardError("NO_MEMORY", `out of memory: ${size} more bytes were needed`);
    this.defer(() => this.#allocator.bridge_free(start));
    return start;
  }

  words(words: readonly number[]): Pointer {
    const start = this.allocate(4 * words.length);
    const { view } = this.#heap;
    words.forEach((word, i) => view.setUint32(start + 4 * i, word, true));
    return start;
  }

  longs(longs: readonly number[]): Pointer {
    const start = this.allocate(8 * longs.length);
    const { view } = this.#heap;
    longs.forEach((long, i) => view.setBigInt64(start + 8 * i, BigInt(long), true));
    return start;
  }

  text(text: string): Pointer {
    const bytes = encode(`${text}\0`);
    const start = this.allocate(bytes.length);
    this.#heap.bytes(start).set(bytes);
    return start;
  }
}

export function encode(text: string): Uint8Array {
  return encoder.encode(text);
}
