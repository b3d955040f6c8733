/** The artifact digest: SHA-256 over a model's files, which alone shows weights swapped under an unchanged version. */
import { Buffer } from "node:buffer";
import { join } from "node:path";

export interface Artifact {
  digest: string;
  source: string;
  bytes: number;
  versions: string[];
}

/** A model's files as they were at one moment. */
export interface Listing {
  folder: string;
  versions: string[];
  /** Sorted by name. */
  files: { name: string; bytes: number; stamp: string }[];
}

export interface DigestOptions {
  /** One piece at a time and no blocking read, which leaves the event loop and the other cores to whatever else runs. */
  gently?: boolean;
  signal?: AbortSignal;
}

/**
 * WebCrypto does not stream, so files are hashed in pieces and the digest covers the pieces' digests. It also copies
 * its input on the event loop; copies of this size are quick and reuse memory, where larger ones fault in new pages.
 * The size is part of the format.
 */
const PIECE_BYTES = 256 * 1024;
/** Enough pieces in flight to keep several cores busy. */
const FAST_LANES = 8;
const MAX_FILES = 200_000;

/** Lists the numeric version folders or, where there are none, everything but `config.pbtxt`. Follows links. */
export async function listArtifact(folder: string): Promise<Listing> {
  const names = await namesIn(folder);
  const numeric = names.filter((name) => /^\d+$/.test(name));
  const kinds = await Promise.all(numeric.map((name) => Deno.stat(join(folder, name))));
  const versions = numeric.filter((_, index) => kinds[index].isDirectory).sort((a, b) => Number(a) - Number(b));
  const files: Listing["files"] = [];

  async function walk(entries: string[], ancestors: string[]): Promise<void> {
    // Triton's Python backend writes its byte code beside model.py whenever it loads the model.
    for (const name of entries.filter((name) => !/(^|\/)__pycache__$/.test(name))) {
      const path = join(folder, name);
      const info = await Deno.stat(path);
      if (info.isFile) {
        if (files.push({ name, bytes: info.size, stamp: stampOf(info) }) > MAX_FILES) {
          throw new Error(`${folder} holds more than ${MAX_FILES} files`);
        }
      } else if (info.isDirectory) {
        const real = await Deno.realPath(path);
        if (ancestors.includes(real)) continue;
        await walk((await namesIn(path)).map((child) => `${name}/${child}`), [...ancestors, real]);
      }
    }
  }

  const roots = versions.length ? versions : names.filter((name) => name !== "config.pbtxt");
  await walk(roots, [await Deno.realPath(folder)]);
  return { folder, versions, files: files.sort((a, b) => a.name < b.name ? -1 : 1) };
}

/** Changes when a file is written or replaced, even by a copy that keeps the old size and time. */
export function stampOf({ ino, size, mtime, ctime }: Deno.FileInfo): string {
  return `${ino} ${size} ${mtime?.getTime()} ${ctime?.getTime()}`;
}

/** Whether no file has been written, replaced, added or removed between two listings. */
export function sameFiles(a: Listing, b: Listing): boolean {
  return a.files.length === b.files.length &&
    a.files.every(({ name, stamp }, index) => name === b.files[index].name && stamp === b.files[index].stamp);
}

export async function digestArtifact(
  { folder, versions, files }: Listing,
  { gently = false, signal }: DigestOptions = {},
): Promise<Artifact> {
  const digests = files.map((): string[] => []);
  const pieces = files.values().flatMap(function* ({ name, bytes }, file) {
    for (let start = 0; start < bytes; start += PIECE_BYTES) {
      yield { name, file, start, length: Math.min(PIECE_BYTES, bytes - start) };
    }
  });
  const lane = async (): Promise<void> => {
    const buffer = new Uint8Array(PIECE_BYTES);
    for (const { name, file, start, length } of pieces) {
      signal?.throwIfAborted();
      const piece = buffer.subarray(0, length);
      await readAt(join(folder, name), start, piece, gently);
      digests[file][start / PIECE_BYTES] = await sha256(piece);
    }
  };
  await Promise.all(Array.from({ length: gently ? 1 : FAST_LANES }, lane));
  const index = JSON.stringify(files.map(({ name, bytes }, file) => [name, bytes, digests[file]]));
  return {
    digest: `sha256:${await sha256(new TextEncoder().encode(index))}`,
    source: folder,
    bytes: files.reduce((sum, { bytes }) => sum + bytes, 0),
    versions,
  };
}

async function readAt(path: string, start: number, into: Uint8Array, gently: boolean): Promise<void> {
  using file = gently ? await Deno.open(path) : Deno.openSync(path);
  file.seekSync(start, Deno.SeekMode.Start);
  for (let filled = 0; filled < into.length;) {
    const read = gently ? await file.read(into.subarray(filled)) : file.readSync(into.subarray(filled));
    if (read === null) throw new Error(`${path} shrank while it was read`);
    filled += read;
  }
}

async function sha256(bytes: Uint8Array<ArrayBuffer>): Promise<string> {
  return Buffer.from(await crypto.subtle.digest("SHA-256", bytes)).toString("hex");
}

function namesIn(folder: string): Promise<string[]> {
  return Array.fromAsync(Deno.readDir(folder), ({ name }) => name);
}
