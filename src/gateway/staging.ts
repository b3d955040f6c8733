/** Bounds the requests that wait half-sent at the backend. */
import type { Model } from "../config/config.ts";

const MAX_STAGED = 8;
/** A wrong guess costs a copy of the frame, so lower classes get few. */
const MAX_GUESSED = 2;

interface Staged {
  dispose(): void;
}

export class Staging {
  readonly #staged = new Set<Staged>();

  /** Whether to send a request on while it still arrives, on the guess that it will run soon. */
  hasRoomFor(model: Model): boolean {
    return this.#staged.size < (model.class === "protected" ? MAX_STAGED : MAX_GUESSED);
  }

  add(request: Staged): void {
    if (this.#staged.size >= MAX_STAGED) this.#staged.values().next().value!.dispose();
    this.#staged.add(request);
  }

  remove(request: Staged): void {
    this.#staged.delete(request);
  }
}
