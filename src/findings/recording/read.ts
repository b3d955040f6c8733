/** Reads recordings a segment at a time, so that hours of them fit in memory. */
import { existsSync } from "node:fs";
import { join } from "node:path";
import { constants, gunzipSync, gzipSync } from "node:zlib";
import { messageOf } from "../../oip/status.ts";
import { type Clock, type Entry, FILE_SUFFIX, FORMAT, type Header, VERSION } from "./format.ts";

/** Several times what the recorder's memory unpacks to, and less than a string can hold. */
const MAX_TEXT_BYTES = 400 * 2 ** 20;
const HEADER_START = `{"format":"${FORMAT}"`;

export class Segment {
  readonly header: Header;

  /** `text` is whole lines, the header first. */
  constructor(readonly text: string) {
    this.header = JSON.parse(text.slice(0, text.indexOf("\n")));
    if (this.header.version !== VERSION) {
      throw new Error(`it has format version ${this.header.version}, and this vig reads version ${VERSION}`);
    }
  }

  get end(): Clock {
    const at = this.text.lastIndexOf('\n{"clock":') + 1;
    return JSON.parse(this.text.slice(at, this.text.indexOf("\n", at))).clock;
  }

  entries(): Entry[] {
    return this.text.split("\n").slice(1, -1).map((line) => JSON.parse(line));
  }

  bytes(): Uint8Array {
    return gzipSync(this.text);
  }
}

/** A recording that was cut short, as by a power failure, is read as far as it goes. */
export function segmentsOf(bytes: Uint8Array, source: string): Segment[] {
  try {
    const all = gunzipSync(bytes, { finishFlush: constants.Z_SYNC_FLUSH, maxOutputLength: MAX_TEXT_BYTES }).toString();
    const text = all.slice(0, all.lastIndexOf("\n") + 1);
    if (!text.startsWith(HEADER_START)) throw new Error("it does not start with a recording's header");
    return text.split(new RegExp(`^(?=\\${HEADER_START})`, "m")).map((part) => new Segment(part));
  } catch (error) {
    throw new Error(`cannot read the recording ${source}: ${messageOf(error)}`, { cause: error });
  }
}

/** The recorder's files in `folder`, oldest first. */
export function recordingFiles(folder: string): string[] {
  return [...Deno.readDirSync(folder)].map(({ name }) => name)
    .filter((name) => name.endsWith(FILE_SUFFIX) && /^\d{10}$/.test(name.slice(0, -FILE_SUFFIX.length))).sort();
}

/** From a saved file, or from the folder of `serve --record`, where a damaged file costs only its own seconds. */
export function* segmentsAt(path: string, warn: (message: string) => void): Generator<Segment> {
  if (!existsSync(path)) throw new Error(`there is no recording at ${path}`);
  if (!Deno.statSync(path).isDirectory) return yield* segmentsOf(Deno.readFileSync(path), path);
  for (const file of recordingFiles(path).map((name) => join(path, name))) {
    try {
      yield* segmentsOf(Deno.readFileSync(file), file);
    } catch (error) {
      warn(messageOf(error));
    }
  }
}

/** The last unbroken series of segments that match, with a neighbour on each side for requests that cross over. */
export function lastMatching(segments: Iterable<Segment>, matches: (segment: Segment) => boolean): Segment[] {
  /** Minutes of an ordinary robot's traffic. It bounds what a client id that is always the same can select. */
  const MAX_SEGMENTS = 64;
  let found: Segment[] = [];
  let previous: Segment | undefined;
  let inSeries = false;
  for (const segment of segments) {
    const match = matches(segment);
    if (match && !inSeries) found = previous ? [previous] : [];
    if (match || inSeries) found = [...found.slice(1 - MAX_SEGMENTS), segment];
    [previous, inSeries] = [segment, match];
  }
  return found;
}
