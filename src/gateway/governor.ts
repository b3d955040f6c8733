/** The loop around the core: events and the time go in, and its actions are carried out on jobs. */
import { EventEmitter } from "node:events";
import type { Job, Turn } from "../backend/job.ts";
import type { Variant } from "../config/config.ts";
import type { Action, Arrival, Event, Refusal, Run } from "../core/events.ts";
import { Scheduler } from "../core/scheduler.ts";
import type { CoreSpec } from "../core/spec.ts";
import { Code, refusal, type Status, statusOf } from "../oip/status.ts";
import { Alarm } from "./alarm.ts";
import type { Catalog } from "./catalog.ts";
import { StreamNames } from "./stream_names.ts";
import type { Ticket } from "./ticket.ts";

/** How a request ended for its client. Times are on the clock of `performance.now()`. */
export interface Outcome {
  /** The core's id. Absent, like `ticket`, for a request that was refused before it reached a lane. */
  id?: number;
  ticket?: Ticket;
  model?: string;
  status: Status;
  atMs: number;
  /** The rest is set once the request has run. */
  variant?: Variant;
  startMs?: number;
  captureMs?: number;
  expiresMs?: number;
}

/** One backend call, from its commit to its known end. */
export interface TurnRecord {
  id: number;
  ticket: Ticket;
  variant: Variant;
  startMs: number;
  endMs: number;
  status: Status;
  units?: number;
}

export interface GovernorEvents {
  /** After the core has handled an event and its actions have been carried out. */
  step: [event: Event, nowMs: number, actions: readonly Action[]];
  turn: [TurnRecord];
  /** Exactly one for each request. */
  outcome: [Outcome];
}

/** Ends a request from outside. Does nothing once the request has its outcome. */
export interface Admission {
  /** The client has gone. */
  cancel(): void;
  refuse(status: Status): void;
  /** When the request first ran, if it has. */
  readonly startMs: number | undefined;
}

interface Request {
  readonly id: number;
  readonly ticket: Ticket;
  readonly job: Job;
  answered: boolean;
  /** Set while the backend may be working on it. */
  turn?: Turn & { startMs: number };
  /** The endpoint, while the call hangs there. */
  quarantinedOn?: number;
  giveUp?: ReturnType<typeof setTimeout>;
  ran?: Pick<Outcome, "variant" | "startMs" | "captureMs" | "expiresMs">;
}

const DETAILS: Record<Refusal, string> = {
  superseded: "a newer frame of this stream took its place",
  stale: "no result could come within the max age",
  queue_full: "the model's lane is full",
  backend_unavailable: "the backend does not answer",
  backend_timeout: "the backend did not finish within inference_timeout_ms",
  deadline: "the time for this request ran out",
};

export const CANCELLED: Status = { code: Code.CANCELLED, message: "the client has gone" };

export class Governor extends EventEmitter<GovernorEvents> {
  readonly scheduler: Scheduler;
  readonly streams: StreamNames = new StreamNames();
  readonly #catalog: Catalog;
  readonly #requests = new Map<number, Request>();
  readonly #pending: Event[] = [];
  readonly #alarm = new Alarm(() => this.handle({ type: "tick" }));
  #spec: CoreSpec;
  #nextId = 1;
  #closed = false;

  constructor(spec: CoreSpec, catalog: Catalog) {
    super();
    this.setMaxListeners(0);
    this.#spec = spec;
    this.#catalog = catalog;
    this.scheduler = new Scheduler(spec);
  }

  get spec(): CoreSpec {
    return this.#spec;
  }

  /** Requests whose clients still wait. */
  get unanswered(): number {
    return this.#requests.values().reduce((count, request) => count + Number(!request.answered), 0);
  }

  /** What is on the accelerator now. */
  running(): Pick<TurnRecord, "ticket" | "variant" | "startMs">[] {
    return [...this.#requests.values()].flatMap(({ ticket, turn, ran }) =>
      turn ? [{ ticket, variant: ran!.variant!, startMs: turn.startMs }] : []
    );
  }

  configure(spec: CoreSpec): void {
    this.#spec = spec;
    this.handle({ type: "configure", spec });
  }

  /** A hung call to a server that is down will not be answered, so its client need not wait for the timeout. */
  setEndpoint(endpoint: number, up: boolean): void {
    this.handle({ type: "endpoint", endpoint, up });
    for (const request of this.#requests.values()) {
      if (up || request.quarantinedOn !== endpoint) continue;
      this.#withdraw(request, refusal("backend_unavailable", DETAILS.backend_unavailable), true);
    }
  }

  /** Whether `submit` would refuse the request as stale at once. */
  isStale(ticket: Ticket): boolean {
    return this.scheduler.isStale(this.#arrival(ticket), performance.now());
  }

  submit(ticket: Ticket, job: Job): Admission {
    const arrival = this.#arrival(ticket, job);
    const request: Request = { id: this.#nextId++, ticket, job, answered: false };
    this.#requests.set(request.id, request);
    this.handle(arrival);
    return {
      cancel: () => this.#withdraw(request, CANCELLED),
      refuse: (status) => this.#withdraw(request, status, true),
      get startMs(): number | undefined {
        return request.ran?.startMs;
      },
    };
  }

  /** Counts a request that ended before it reached a lane. */
  turnedAway(status: Status, model?: string): void {
    this.emit("outcome", { model, status, atMs: performance.now() });
  }

  /** The core takes one event at a time, although carrying out an action may raise the next. */
  handle(event: Event): void {
    if (this.#closed || this.#pending.push(event) > 1) return;
    try {
      for (const next of this.#pending) {
        const nowMs = performance.now();
        const actions = this.scheduler.handle(next, nowMs);
        for (const action of actions) this.#carryOut(action);
        this.emit("step", next, nowMs, actions);
      }
    } finally {
      this.#pending.length = 0;
      this.#alarm.set(this.scheduler.wakeAtMs);
    }
  }

  /** Whoever is left hears `shutting_down`. */
  close(): void {
    this.#closed = true;
    this.#alarm.clear();
    for (const request of this.#requests.values()) {
      this.#withdraw(request, refusal("shutting_down", "vig is stopping"), true);
      this.#forget(request);
    }
  }

  #arrival(ticket: Ticket, job?: Job): Arrival {
    const { named, captureMs, wallClock, maxAgeMs, deadlineMs, timeoutAtMs, variant, ordered, probe } = ticket;
    return {
      type: "arrive",
      id: this.#nextId,
      model: ticket.entry.index,
      stream: this.streams.numberOf(ticket.stream),
      work: job?.work,
      named,
      captureMs,
      wallClock,
      maxAgeMs,
      deadlineMs,
      timeoutAtMs,
      variant,
      ordered,
      probe,
    };
  }

  #carryOut(action: Action): void {
    const request = action.type === "notice" ? undefined : this.#requests.get(action.id);
    if (!request) {
      // It was withdrawn while this event was under way.
      if (action.type === "run") this.handle({ type: "done", id: action.id, ok: false });
      return;
    }
    try {
      if (action.type === "run") this.#run(request, action);
      else if (action.type === "stage") request.job.stage?.();
      else if (action.type === "refuse") {
        this.#answer(request, refusal(action.reason, `${DETAILS[action.reason]}; vig explain ${action.id}`), true);
      } else if (action.type === "quarantine") {
        request.quarantinedOn = action.endpoint;
        this.#settle(request);
      }
    } catch (error) {
      // A fault in one job must cost neither the other actions nor the slot.
      this.#withdraw(request, statusOf(error), true);
      request.turn?.ended(statusOf(error));
    }
  }

  #run(request: Request, run: Run): void {
    const { id, ticket } = request;
    const { model, index } = ticket.entry;
    // After a reload, the core's index counts in another list than the one this request was admitted under.
    const variant = model.approved[model === this.#catalog.models[index] ? run.variant : ticket.variant ?? 0];
    const startMs = performance.now();
    request.ran = {
      variant,
      startMs: request.ran?.startMs ?? startMs,
      captureMs: run.captureMs,
      expiresMs: run.expiresMs,
    };
    const turn: Request["turn"] = request.turn = {
      startMs,
      backendModel: variant.backend_model,
      units: run.units ?? request.job.work?.units ?? 1,
      marks: () => ({
        vig_variant: variant.id,
        ...(performance.now() > (run.expiresMs ?? Infinity) && { vig_obsolete: true }),
        ...(run.clockSuspect && { vig_clock_suspect: true }),
      }),
      awaited: () => this.#requests.size > 1,
      failed: (status) => this.#withdraw(request, status),
      ended: (status, progress) => {
        if (request.turn !== turn) return;
        const endMs = performance.now();
        const ok = status.code === Code.OK;
        const rest = ok && !request.answered ? progress?.rest : undefined;
        request.turn = request.quarantinedOn = undefined;
        this.handle({ type: "done", id, ok, units: progress?.units, rest });
        this.emit("turn", { id, ticket, variant, startMs, endMs, status, units: progress?.units });
        if (request.answered) this.#settle(request);
        else if (!rest) this.#answer(request, status);
      },
    };
    request.job.run(turn);
  }

  /** Ends a request for a reason that the core does not know of yet. */
  #withdraw(request: Request, status: Status, tellClient = false): void {
    if (request.answered) return;
    this.#answer(request, status, tellClient);
    this.handle({ type: "cancel", id: request.id });
  }

  #answer(request: Request, status: Status, tellClient = false): void {
    if (request.answered) return;
    request.answered = true;
    if (tellClient) request.job.refuse(status);
    this.#settle(request);
    const { id, ticket, ran } = request;
    this.emit("outcome", { id, ticket, model: ticket.entry.model.name, status, atMs: performance.now(), ...ran });
  }

  #settle(request: Request): void {
    if (!request.answered) return;
    if (!request.turn) return this.#forget(request);
    // Nobody waits for a hung call and it holds no slot, but its end would still tell that the model works again.
    if (request.quarantinedOn !== undefined) {
      const giveUp = (): void => request.turn?.ended(refusal("backend_timeout", DETAILS.backend_timeout));
      request.giveUp ??= setTimeout(giveUp, this.#spec.inferenceTimeoutMs);
    }
  }

  #forget(request: Request): void {
    clearTimeout(request.giveUp);
    if (this.#requests.delete(request.id)) request.job.dispose?.();
  }
}
