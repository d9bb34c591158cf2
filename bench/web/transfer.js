// Tensors as JSON, to and from browser.py.

/** @typedef {{ type: any, dims: readonly number[], data: any }} Encoded */

/** @param {typeof import("sard-web").Tensor} Tensor @param {Encoded} encoded */
function decode(Tensor, { type, dims, data }) {
  if (type === "string") return new Tensor(type, data, dims);
  const { buffer } = Uint8Array.from(atob(data), (letter) => letter.charCodeAt(0));
  const Elements = /** @type {any} */ (new Tensor(type, []).data.constructor);
  return new Tensor(type, new Elements(buffer), dims);
}

/** @param {typeof import("sard-web").Tensor} Tensor @param {Record<string, Encoded>} feeds */
export function decodeAll(Tensor, feeds) {
  return Object.fromEntries(Object.keys(feeds).map((name) => [name, decode(Tensor, feeds[name])]));
}

/** @param {import("sard-web").Tensor} tensor @returns {Encoded} */
export function encode({ type, dims, data }) {
  if (Array.isArray(data)) return { type, dims, data };
  const bytes = new Uint8Array(data.buffer, data.byteOffset, data.byteLength);
  return {
    type,
    dims,
    data: btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join("")),
  };
}
