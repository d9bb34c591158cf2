// Getting the bytes of a file, from wherever a browser or Node keeps it.
import { describe, reasonOf, SardError } from "./error.js";

/** A file's contents, its URL, or in Node its path. */
export type Source = string | URL | Blob | ArrayBufferLike | ArrayBufferView;

/**
 * One of Node's own modules, or undefined in a browser. An import would trouble bundlers.
 * @internal
 */
export const nodeModule: NodeJS.Process["getBuiltinModule"] = (name: string) =>
  globalThis.process?.getBuiltinModule?.(name) as any;

export function isAddress(source: unknown): source is string | URL {
  return typeof source === "string" || source instanceof URL;
}

export function isLocal(address: string | URL): boolean {
  return !!nodeModule("node:fs") && !/^(https?|data|blob):/.test(String(address));
}

/** What the library calls the file, in messages too. */
export function nameOf(source: Source): string {
  if (!isAddress(source)) return (source as File).name || "model";
  if (/^(data|blob):/.test(String(source))) return "model";
  const path = isLocal(source) ? String(source) : String(source).replace(/[?#].*/, "");
  return path.split(/[/\\]/).at(-1) || "model";
}

/** The address of a file that a model names, in the model's own folder. */
export function beside(model: string | URL, path: string): string | URL {
  if (isLocal(model) && !String(model).startsWith("file:"))
    return String(model).replace(/[^/\\]*$/, "") + path;
  const relative = path.split("/").map(encodeURIComponent).join("/");
  return new URL(
    relative,
    new URL(model, globalThis.document?.baseURI ?? globalThis.location?.href),
  );
}

export async function request(address: string | URL): Promise<Response> {
  let response: Response;
  try {
    response = await fetch(address);
  } catch (cause) {
    throw new SardError("FILE_ERROR", `cannot fetch '${address}': ${reasonOf(cause)}`, { cause });
  }
  if (response.ok) return response;
  throw new SardError(
    response.status === 404 ? "NO_SUCH_FILE" : "FILE_ERROR",
    `cannot fetch '${address}': the server answered ${response.status} ${response.statusText}`,
  );
}

async function readLocal(path: string | URL): Promise<Uint8Array> {
  try {
    const file = String(path).startsWith("file:") ? new URL(path) : path;
    return await nodeModule("node:fs/promises").readFile(file);
  } catch (cause) {
    const code = (cause as NodeJS.ErrnoException).code === "ENOENT" ? "NO_SUCH_FILE" : "FILE_ERROR";
    throw new SardError(code, `cannot read '${path}': ${reasonOf(cause)}`, { cause });
  }
}

export async function readBytes(source: Source): Promise<Uint8Array> {
  if (isAddress(source))
    return isLocal(source)
      ? readLocal(source)
      : new Uint8Array(await (await request(source)).arrayBuffer());
  if (source instanceof Blob) return new Uint8Array(await source.arrayBuffer());
  if (ArrayBuffer.isView(source))
    return new Uint8Array(source.buffer, source.byteOffset, source.byteLength);
  if (typeof source?.byteLength === "number") return new Uint8Array(source);
  throw new TypeError(`a file is given as ${describe(source)}, expected a URL, a Blob or bytes`);
}
