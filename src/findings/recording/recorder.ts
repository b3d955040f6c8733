/** Writes the flight recording. `add` is on every request's path, and only makes a line of text. */
import { gzipSync } from "node:zlib";
import project from "../../../deno.json" with { type: "json" };
import { type Clock, type Entry, FORMAT, type Header, VERSION } from "./format.ts";
import type { Ring } from "./ring.ts";

/** Text that compresses in about a third of a millisecond, which is how long a flush holds up the event loop. */
const MEMBER_CHARS = 32 * 1024;
/** A checkpoint is large, so a segment holds this much before the next one starts. */
const SEGMENT_CHARS = 1024 * 1024;

export interface Recorded {
  clock(): Clock;
  /** Called only between two steps of the core. */
  state(): Pick<Header, "models" | "checkpoint">;
}

export class Recorder {
  readonly #run = crypto.randomUUID();
  #text = "";
  #opens = true;
  #segmentChars = 0;
  #soon: ReturnType<typeof setTimeout> | undefined;

  constructor(private readonly recorded: Recorded, private readonly rings: Ring[]) {
    this.#open();
  }

  add(entry: Entry): void {
    this.#text += JSON.stringify(entry) + "\n";
    if (this.#text.length >= MEMBER_CHARS) this.#soon ??= setTimeout(() => this.flush());
  }

  /** Hands what is new to the rings. Never call it from within a step. */
  flush(): void {
    clearTimeout(this.#soon);
    this.#soon = undefined;
    if (this.#text === "") return;
    const text = this.#text + JSON.stringify({ clock: this.recorded.clock() }) + "\n";
    const member = gzipSync(text, { level: 1 });
    for (const ring of this.rings) ring.add(member, this.#opens);
    this.#segmentChars = this.#opens ? 0 : this.#segmentChars + text.length;
    this.#text = "";
    this.#opens = false;
    if (this.#segmentChars >= SEGMENT_CHARS) this.#open();
  }

  #open(): void {
    const start = { format: FORMAT, version: VERSION, vig: project.version, run: this.#run } as const;
    const header: Header = { ...start, clock: this.recorded.clock(), ...this.recorded.state() };
    this.#text = JSON.stringify(header) + "\n";
    this.#opens = true;
  }
}
