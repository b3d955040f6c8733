/** Caps the bytes that the gateway holds for requests and responses. */
import type { Model } from "../config/config.ts";
import { MAX_MESSAGE_BYTES, refusal, StatusError } from "../oip/status.ts";
import { limitTransfer } from "./limits.ts";

/** Each class may take this share of the budget together with those below it, so that none locks out a higher one. */
const SHARES = { protected: 1, high: 0.75, normal: 0.625, best_effort: 0.625 };

/** Gives the bytes back. Calling it again does nothing. */
export type Release = () => void;

export class Budget {
  heldBytes = 0;
  #protectedBytes = 0;

  constructor(public limitBytes: number) {}

  /** For bytes that are about to come. Without a model, they count as background. Throws a `StatusError`. */
  reserve(bytes: number, model?: Model): Release {
    const share = this.limitBytes * SHARES[model?.class ?? "normal"];
    const largest = Math.min(share, MAX_MESSAGE_BYTES);
    if (bytes > largest) {
      throw new StatusError(refusal("too_large", `${bytes} bytes; the limit is ${Math.floor(largest)}`));
    }
    const guarded = model?.class === "protected";
    // Unread responses are charged without asking and may overdraw the budget. The protected quarter stands even then.
    const inReserve = guarded && this.#protectedBytes + bytes <= this.limitBytes * (1 - SHARES.high);
    if (this.heldBytes + bytes > share && !inReserve) {
      throw new StatusError(refusal("memory_full", "waiting requests fill max_inflight_mib"));
    }
    return this.charge(bytes, guarded);
  }

  /** For a response that the client has yet to read. One that stops reading is cut off, so its bytes come back. */
  chargeUnread(bytes: number, cutOff: () => void): Release {
    const release = this.charge(bytes);
    const inTime = limitTransfer(cutOff);
    return () => {
      release();
      inTime();
    };
  }

  /** For bytes that are here already. */
  charge(bytes: number, guarded = false): Release {
    const add = (change: number): void => {
      this.heldBytes += change;
      if (guarded) this.#protectedBytes += change;
    };
    add(bytes);
    return () => {
      add(-bytes);
      bytes = 0;
    };
  }
}
