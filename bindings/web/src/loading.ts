// From a model's address or bytes to an engine.
import { log, WARNING } from "./env.js";
import { reasonOf, SardError } from "./error.js";
import type { Pointer, Scratch } from "./heap.js";
import { getLibrary, type Library } from "./library.js";
import { extraSettingsOf, type SessionOptions, settingsOf } from "./options.js";
import { beside, isAddress, nameOf, readBytes, type Source } from "./sources.js";

export interface Engine {
  library: Library;
  pointer: Pointer;
  /** Its key in the library's loggers. */
  logger: number;
}

type Files = Map<string, Uint8Array>;
type Logger = (level: number, message: string) => void;

const OWN_PREFIX = "sard.";

let loggerCount = 0;

export function freeEngine({ library, pointer, logger }: Engine): void {
  library.c.sard_engine_free(pointer);
  library.loggers.delete(logger);
}

/** "./a//b" and "a/b" are one file. */
function normalize(path: string): string {
  const parts = path.split("/").filter((part) => part && part !== ".");
  return parts.join("/");
}

async function readFiles(model: Source, { externalData = [] }: SessionOptions): Promise<Files> {
  const entries = [{ path: nameOf(model), data: model }, ...externalData].map(async (entry) => {
    const { path, data } = typeof entry === "string" ? { path: entry, data: entry } : entry;
    return [normalize(path), await readBytes(data)] as const;
  });
  return new Map(await Promise.all(entries));
}

function createOptions(library: Library, scratch: Scratch, given: SessionOptions, logger: Logger) {
  const { c } = library;
  const options = library.result(c.sard_options_create);
  scratch.defer(() => c.sard_options_free(options));
  const set = (name: string, value: string) =>
    library.check((error) =>
      c.sard_options_set(options, scratch.text(name), scratch.text(value), error),
    );
  for (const setting of settingsOf(given, (message) => logger(WARNING, message))) set(...setting);
  for (const [name, value] of extraSettingsOf(given)) {
    const isOwn = name.startsWith(OWN_PREFIX);
    try {
      set(isOwn ? name.slice(OWN_PREFIX.length) : name, value);
    } catch (error) {
      if (isOwn || (error as SardError).code !== "UNSUPPORTED") throw error;
      logger(WARNING, `${reasonOf(error)}, so it has no effect`);
    }
  }
  return options;
}

/** Returns the engine, or else the path of a file that the model needs and `files` lacks. */
function tryLoading(library: Library, path: Pointer, options: Pointer, files: Files) {
  let missing: string | undefined;
  library.host.openFile = (wanted) => {
    const file = files.get(normalize(wanted));
    if (!file) missing = normalize(wanted);
    return file;
  };
  try {
    return library.result((made, error) => library.c.sard_engine_load(path, options, made, error));
  } catch (error) {
    if (missing && (error as SardError).code === "FILE_ERROR") return missing;
    throw error;
  } finally {
    library.host.openFile = () => undefined;
  }
}

async function readCompanion(model: Source, path: string): Promise<Uint8Array> {
  const advice = `the model needs the file '${path}'; give it in the option externalData`;
  const mayLeaveFolder = path.split(/[/\\]/).includes("..");
  if (!isAddress(model) || mayLeaveFolder) throw new SardError("FILE_ERROR", advice);
  try {
    return await readBytes(beside(model, path));
  } catch (cause) {
    const message = `${advice}, or put it beside the model: ${reasonOf(cause)}`;
    throw new SardError("FILE_ERROR", message, { cause });
  }
}

export async function loadEngine(model: Source, given: SessionOptions): Promise<Engine> {
  const [library, files] = await Promise.all([getLibrary(), readFiles(model, given)]);
  const prefix = given.logId ? `${given.logId}: ` : "";
  const logger: Logger = (level, message) => log(level, prefix + message, given.logSeverityLevel);
  const engine = { library, pointer: 0, logger: ++loggerCount };
  const scratch = library.createScratch();
  library.loggers.set(engine.logger, logger);
  try {
    const options = createOptions(library, scratch, given, logger);
    const path = scratch.text(nameOf(model));
    library.c.bridge_set_logger(options, engine.logger);
    // The library cannot wait for a download, so it starts again after each.
    for (;;) {
      const outcome = tryLoading(library, path, options, files);
      if (typeof outcome === "number") return { ...engine, pointer: outcome };
      files.set(outcome, await readCompanion(model, outcome));
    }
  } catch (error) {
    freeEngine(engine);
    throw error;
  } finally {
    scratch.free();
  }
}
