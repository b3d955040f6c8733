/** Turns recorded steps into what a person asks about: requests, and incidents. Times are on the wall clock. */
import type { Action, Event } from "../../core/events.ts";
import type { Finding } from "../finding.ts";
import type { Clock, Ending, Entry, RecordedModel } from "./format.ts";
import type { Segment } from "./read.ts";

/** The two clocks drift apart by less than this between readings, unless one was set. */
const CLOCK_STEP_MS = 250;

/** One stay on the accelerator. */
export interface Stay {
  variant: string;
  startMs: number;
  /** Absent while it runs. */
  endMs?: number;
}

export interface Request extends Partial<Omit<Ending, "atMs">> {
  class?: RecordedModel["class"];
  capacity?: number;
  maxAgeMs?: number;
  captureMs?: number;
  /** Absent for a request that was refused at the door, or that arrived before the recording starts. */
  arrivalMs?: number;
  stays: Stay[];
  endMs?: number;
  /** The request that displaced it. */
  by?: number;
}

export interface Incident {
  atMs: number;
  finding: Finding;
}

export class History {
  /** In order of appearance. */
  readonly requests: Request[] = [];
  readonly incidents: Incident[] = [];
  readonly fromMs: number;
  readonly toMs: number;
  #byId = new Map<number, Request>();
  #models: RecordedModel[] = [];
  #offsetMs = 0;

  constructor(segments: Segment[]) {
    this.fromMs = segments[0].header.clock.unixMs;
    this.toMs = segments.at(-1)!.end.unixMs;
    let run: string | undefined;
    for (const segment of segments) {
      const { header } = segment;
      if (header.run !== run) {
        this.#byId = new Map();
        this.#offsetMs = header.clock.unixMs - header.clock.atMs;
        if (run !== undefined) this.#note(header.clock.unixMs, "restart", "vig serve was started again");
      }
      [run, this.#models] = [header.run, header.models];
      this.#setClock(header.clock);
      for (const entry of segment.entries()) this.#add(entry);
    }
  }

  #add(entry: Entry): void {
    if ("step" in entry) {
      const atMs = entry.step.atMs + this.#offsetMs;
      this.#event(entry.step.event, atMs);
      for (const action of entry.step.actions) this.#action(action, atMs);
    } else if ("ending" in entry) {
      const { atMs, ...ending } = entry.ending;
      Object.assign(this.#request(ending.id), ending, { endMs: atMs + this.#offsetMs });
    } else if ("finding" in entry) this.incidents.push({ atMs: entry.atMs + this.#offsetMs, finding: entry.finding });
    else if ("models" in entry) this.#models = entry.models;
    else this.#setClock(entry.clock);
  }

  #event(event: Event, atMs: number): void {
    if (event.type === "arrive") {
      const model = this.#models[event.model];
      Object.assign(this.#request(event.id), {
        model: model.name,
        class: model.class,
        capacity: model.capacity,
        maxAgeMs: event.maxAgeMs ?? model.maxAgeMs,
        captureMs: event.captureMs + this.#offsetMs,
        arrivalMs: atMs,
      });
    } else if (event.type === "done") this.#endStay(event.id, atMs);
  }

  #action(action: Action, atMs: number): void {
    if (action.type === "run") {
      const request = this.#request(action.id);
      const variant = this.#models.find(({ name }) => name === request.model)?.variants[action.variant] ?? "?";
      request.captureMs = action.captureMs + this.#offsetMs;
      request.stays.push({ variant, startMs: atMs });
    } else if (action.type === "refuse") this.#request(action.id).by = action.by;
    else if (action.type === "quarantine") {
      this.#endStay(action.id, atMs);
      this.#note(atMs, "quarantine", `request ${action.id} ran far past its plan and lost its slot`);
    }
  }

  #endStay(id: number, atMs: number): void {
    const stay = this.#byId.get(id)?.stays.at(-1);
    if (stay) stay.endMs ??= atMs;
  }

  #request(id: number | undefined): Request {
    let request = id === undefined ? undefined : this.#byId.get(id);
    if (!request) this.requests.push(request = { id, stays: [] });
    if (id !== undefined) this.#byId.set(id, request);
    return request;
  }

  #setClock({ atMs, unixMs }: Clock): void {
    const stepMs = unixMs - atMs - this.#offsetMs;
    if (Math.abs(stepMs) < CLOCK_STEP_MS) return;
    this.#offsetMs += stepMs;
    this.#note(unixMs, "clock_step", `the wall clock was moved by ${(stepMs / 1000).toFixed(1)} s`);
  }

  #note(atMs: number, id: string, message: string): void {
    this.incidents.push({ atMs, finding: { id, status: "warn", message } });
  }
}
