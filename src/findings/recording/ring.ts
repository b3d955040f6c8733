/** Where a recording is kept: the newest segments that fit, in memory and, if asked, in a folder. */
import { Buffer } from "node:buffer";
import { rm } from "node:fs/promises";
import { join } from "node:path";
import { FILE_SUFFIX } from "./format.ts";
import { recordingFiles } from "./read.ts";

export interface Ring {
  /** Takes a gzip member, which either opens a segment or continues the last one. */
  add(member: Uint8Array, opens: boolean): void;
}

export class MemoryRing implements Ring {
  readonly #segments: Uint8Array[][] = [];
  #heldBytes = 0;

  constructor(private readonly maxBytes: number) {}

  add(member: Uint8Array, opens: boolean): void {
    if (opens) this.#segments.push([]);
    // A copy, because zlib's result is a view of a larger buffer.
    this.#segments.at(-1)!.push(new Uint8Array(member));
    this.#heldBytes += member.length;
    while (this.#heldBytes > this.maxBytes && this.#segments.length > 1) {
      for (const { length } of this.#segments.shift()!) this.#heldBytes -= length;
    }
  }

  bytes(): Uint8Array<ArrayBuffer> {
    return Buffer.concat(this.#segments.flat());
  }
}

/** Members that may wait for a slow disk. Past it, the rest of the segment is left out. */
const MAX_WAITING_MEMBERS = 64;

/** One file a segment. Files are numbered, not dated, since a robot may boot without knowing the time. */
export class FolderRing implements Ring {
  #files: { name: string; bytes: number }[] | undefined;
  #writes: Promise<void> = Promise.resolve();
  #waiting = 0;
  #skipping = false;
  /** A failed write spoils the rest of its segment, which would replay wrongly around the hole. */
  #spoilt = false;

  /** `onWrite` hears of every write, with its error if it failed. Nothing here throws or waits for the disk. */
  constructor(
    private readonly folder: string,
    private readonly maxBytes: number,
    private readonly onWrite: (error?: unknown) => void,
  ) {}

  add(member: Uint8Array, opens: boolean): void {
    this.#skipping = this.#waiting >= MAX_WAITING_MEMBERS || (this.#skipping && !opens);
    if (this.#skipping) return this.onWrite(new Error("the disk does not keep up"));
    this.#waiting++;
    this.#writes = this.#writes.then(() => this.#write(member, opens)).catch((error) => {
      this.#spoilt = true;
      this.onWrite(error);
    }).finally(() => this.#waiting--);
  }

  settled(): Promise<void> {
    return this.#writes;
  }

  async #write(member: Uint8Array, opens: boolean): Promise<void> {
    if (this.#spoilt && !opens) return;
    this.#spoilt = false;
    if (opens) await this.#openFile();
    const file = this.#files!.at(-1)!;
    await Deno.writeFile(join(this.folder, file.name), member, { append: true });
    file.bytes += member.length;
    this.onWrite();
  }

  async #openFile(): Promise<void> {
    await Deno.mkdir(this.folder, { recursive: true });
    const files = this.#files ??= await Promise.all(
      recordingFiles(this.folder).map(async (name) => ({
        name,
        bytes: (await Deno.stat(join(this.folder, name))).size,
      })),
    );
    const number = parseInt(files.at(-1)?.name ?? "0") + 1;
    let heldBytes = files.reduce((sum, file) => sum + sizeOnDisk(file.bytes), 0);
    while (heldBytes > this.maxBytes) {
      const oldest = files.shift()!;
      heldBytes -= sizeOnDisk(oldest.bytes);
      await rm(join(this.folder, oldest.name), { force: true });
    }
    files.push({ name: String(number).padStart(10, "0") + FILE_SUFFIX, bytes: 0 });
  }
}

/** Even an empty file counts as a block, so the bound on bytes also bounds the number of files. */
function sizeOnDisk(bytes: number): number {
  return (Math.floor(bytes / 4096) + 1) * 4096;
}
