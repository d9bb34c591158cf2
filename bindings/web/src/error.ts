/** Why a call failed, as in `SardStatus`. */
export type ErrorCode = (typeof CODES)[number];

const CODES = [
  "INVALID_ARGUMENT",
  "NO_SUCH_FILE",
  "FILE_ERROR",
  "INVALID_FILE",
  "INVALID_MODEL",
  "UNSUPPORTED",
  "NO_MEMORY",
  "DEVICE_ERROR",
  "CANCELLED",
] as const;

export class SardError extends Error {
  override readonly name = "SardError";
  readonly code: ErrorCode;

  constructor(code: ErrorCode, message: string, options?: ErrorOptions) {
    super(message, options);
    this.code = code;
  }
}

export function errorFromStatus(status: number, message: string): SardError {
  return new SardError(CODES[status - 1], message);
}

/** Names a wrong value in a message: "a Float64Array", "the string 'x'", "undefined". */
export function describe(value: unknown): string {
  if (value === null || value === undefined) return String(value);
  if (typeof value === "string") return `the string '${value}'`;
  if (typeof value !== "object") return `the ${typeof value} ${String(value)}`;
  const name = value.constructor?.name ?? "Object";
  return `${/^[AEIO]/.test(name) ? "an" : "a"} ${name}`;
}

export function reasonOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
