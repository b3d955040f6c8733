/** What `serve` has to tell the operator: each thing said once, and listed until it is over. */
import { type Finding, findingKey } from "./finding.ts";
import { formatFinding } from "./format.ts";

/** More than a robot has models and cameras. Past it, the finding that was confirmed longest ago is forgotten. */
const MAX_FINDINGS = 256;
/** A finding that comes back within this time is listed again but not said again, so flapping cannot flood the log. */
export const QUIET_MS = 600_000;
/** Lines for all findings together: this many at once, then one every `LINE_EVERY_MS`. */
const LINE_BURST = 32;
const LINE_EVERY_MS = 5000;

export interface ActiveFinding extends Finding {
  sinceUnixMs: number;
}

interface Entry {
  finding: ActiveFinding;
  active: boolean;
  /** Confirmed by nothing until this time, it is over. */
  expiresMs: number;
  saidMs: number;
  /** The log's last word on it is that it holds. */
  standsInLog: boolean;
}

export class FindingLog {
  /** Each hears of every finding that starts or, with status `ok`, ends; said or not. */
  readonly listeners: ((finding: Finding) => void)[] = [];
  readonly #entries = new Map<string, Entry>();
  #lines = LINE_BURST;
  #refilledMs: number;

  constructor(
    private readonly write: (finding: Finding) => void = (finding) => console.error(formatFinding(finding, "stderr")),
    private readonly nowMs: () => number = () => performance.now(),
  ) {
    this.#refilledMs = nowMs();
  }

  /** Status `ok` ends a finding. With `lastsMs`, it also ends unless it is reported again within that time. */
  report(finding: Finding, lastsMs = Infinity): void {
    const key = findingKey(finding);
    const known = this.#entries.get(key);
    if (finding.status === "ok") return known && this.#end(known, finding);
    const starts = !known?.active || known.finding.status !== finding.status;
    const worse = known?.finding.status === "warn" && finding.status === "fail";
    const entry: Entry = {
      finding: { ...finding, sinceUnixMs: starts ? Date.now() : known.finding.sinceUnixMs },
      active: true,
      expiresMs: this.nowMs() + lastsMs,
      saidMs: known && !(worse && known.standsInLog) ? known.saidMs : -Infinity,
      standsInLog: known !== undefined && known.standsInLog && !worse,
    };
    this.#entries.delete(key);
    this.#entries.set(key, entry);
    if (this.#entries.size > MAX_FINDINGS) this.#entries.delete(this.#entries.keys().next().value!);
    if (starts) this.listeners.forEach((listener) => listener(finding));
    this.#say(entry);
  }

  /** Ends what has expired, and says what had to wait. Call it about once a second. */
  sweep(): void {
    for (const entry of this.#entries.values()) {
      if (entry.expiresMs > this.nowMs()) this.#say(entry);
      else if (entry.active) {
        const { id, model, variant, stream, message } = entry.finding;
        this.#end(entry, { id, status: "ok", model, variant, stream, message: `over now: ${message.split("\n")[0]}` });
      }
    }
  }

  /** Failures first, then the newest. */
  active(): ActiveFinding[] {
    const rank = (finding: Finding): number => finding.status === "fail" ? 0 : 1;
    return [...this.#entries.values()].filter((entry) => entry.active).map((entry) => entry.finding)
      .sort((a, b) => rank(a) - rank(b) || b.sinceUnixMs - a.sinceUnixMs);
  }

  #say(entry: Entry): void {
    const nowMs = this.nowMs();
    if (!entry.active || entry.standsInLog || nowMs - entry.saidMs < QUIET_MS) return;
    this.#lines = Math.min(LINE_BURST, this.#lines + (nowMs - this.#refilledMs) / LINE_EVERY_MS);
    this.#refilledMs = nowMs;
    if (this.#lines < 1) return;
    this.#lines--;
    entry.saidMs = nowMs;
    entry.standsInLog = true;
    this.write(entry.finding);
  }

  #end(entry: Entry, over: Finding): void {
    if (!entry.active) return;
    if (entry.standsInLog) this.write(over);
    entry.active = entry.standsInLog = false;
    this.listeners.forEach((listener) => listener(over));
  }
}
