/** Takes in one `ModelInferRequest` as its bytes arrive, and makes a governed job of it. */
import type { Job, Reply } from "../backend/job.ts";
import { isOpenAiStyle, runsInParts } from "../config/config.ts";
import { jobInParts } from "../generation/parts.ts";
import { decodeRequest } from "../oip/codec.ts";
import { type Envelope, EnvelopeReader, leadingModelName } from "../oip/envelope.ts";
import { discard } from "../oip/framing.ts";
import { hintsIn } from "../oip/hints.ts";
import { invalid, messageOf, refusal, type Status, StatusError, statusOf } from "../oip/status.ts";
import type { Release } from "./budget.ts";
import type { Gateway } from "./gateway.ts";
import { type Admission, CANCELLED } from "./governor.ts";
import { Relay, type Source } from "./relay.ts";
import { type Caller, type Ticket, ticketFor } from "./ticket.ts";

export class Upload implements Source {
  bytes: Uint8Array = new Uint8Array();
  filled = 0;
  /** Silent once the request has its outcome. */
  readonly reply: Reply;
  readonly #gateway: Gateway;
  readonly #arrivalMs: number;
  #reader: EnvelopeReader | undefined;
  #releases: Release[] = [];
  #ticket: Ticket | undefined;
  #relay: Relay | undefined;
  #admission: Admission | undefined;
  #receiving = true;
  #answered = false;

  constructor(gateway: Gateway, readonly caller: Caller, readonly length: number, reply: Reply) {
    this.#gateway = gateway;
    this.#arrivalMs = caller.arrivalMs ?? performance.now();
    this.reply = {
      open: (metadata) => this.#answered || reply.open(metadata),
      message: (length) => this.#answered ? discard : reply.message(length),
      close: (status) => {
        if (this.#answered) return;
        this.#answered = true;
        reply.close(status);
      },
    };
  }

  /** What has been read so far. */
  get envelope(): Envelope {
    return (this.#reader ?? new EnvelopeReader(this.bytes)).envelope;
  }

  /** Copies the piece. Whatever is wrong with the request goes to the reply. */
  push(piece: Uint8Array): void {
    if (!this.#receiving) return;
    try {
      const reader = this.#reader ??= this.#allocate(piece);
      this.bytes.set(piece, this.filled);
      this.filled += piece.length;
      reader.advance(this.filled);
      if (reader.amended) this.#relay?.dispose();
      if (this.filled === this.length) this.#complete(reader);
      else if (this.#ticket) this.#relay?.forward();
      else if (reader.reachedTensors && reader.envelope.model) this.#lookAhead();
    } catch (error) {
      this.refuse(statusOf(error));
    }
  }

  refuse(status: Status): void {
    if (this.#admission) return this.#admission.refuse(status);
    if (!this.#receiving) return;
    this.#free();
    this.reply.close(status);
    this.#gateway.governor.turnedAway(status, this.#gateway.catalog.find(this.envelope.model)?.model.name);
  }

  /** The client has gone. */
  cancel(): void {
    this.#answered = true;
    if (this.#admission) this.#admission.cancel();
    else this.refuse(CANCELLED);
  }

  #allocate(start: Uint8Array): EnvelopeReader {
    const { budget, catalog, slabs, draining } = this.#gateway;
    try {
      if (draining) throw new StatusError(refusal("shutting_down", "vig is stopping"));
      this.#releases.push(budget.reserve(this.length, catalog.find(leadingModelName(start) ?? "")?.model));
    } catch (error) {
      // The refusal should still carry the request's id.
      this.#reader = EnvelopeReader.glance(start);
      throw error;
    }
    this.bytes = slabs.take(this.length);
    this.#releases.push(() => slabs.give(this.bytes));
    return new EnvelopeReader(this.bytes);
  }

  /** The envelope is here and the tensors are not: refuse a stale frame now, and start sending on a promising one. */
  #lookAhead(): void {
    const { governor, staging } = this.#gateway;
    const ticket = this.#ticket = this.#makeTicket();
    const { model } = ticket.entry;
    if (governor.isStale(ticket)) {
      // The core must hear of the frame all the same: a run of stale stamps is how it learns of a clock step.
      const stale = refusal("stale", "the frame was too old on arrival");
      const refuse = (status: Status): void => this.reply.close(status);
      this.#submit(ticket, { run: (turn) => (refuse(stale), turn.ended(stale)), refuse });
      this.#admission?.refuse(stale);
    } else if (!runsInParts(model) && staging.hasRoomFor(model)) {
      this.#relay = this.#makeRelay(ticket);
      this.#relay.stage();
    }
  }

  #complete({ amended, envelope }: EnvelopeReader): void {
    // A reload during the upload may have changed the model.
    const current = !amended && this.#ticket?.entry === this.#gateway.catalog.find(envelope.model);
    const ticket = (current && this.#ticket) || this.#makeTicket();
    if (!current) {
      this.#relay?.dispose();
      this.#relay = undefined;
    }
    this.#relay?.forward();
    if (envelope.regions.length > 0) {
      this.#releases.push(this.#gateway.regions.use(envelope.regions, ticket, () => this.#admission));
    }
    this.#submit(
      ticket,
      (runsInParts(ticket.entry.model) && this.#makeParts(ticket)) || (this.#relay ??= this.#makeRelay(ticket)),
    );
  }

  #submit(ticket: Ticket, job: Job): void {
    this.#receiving = false;
    this.#admission = this.#gateway.governor.submit(ticket, {
      work: job.work,
      stage: () => job.stage?.(),
      run: (turn) => job.run(turn),
      refuse: (status) => job.refuse(status),
      dispose: () => {
        job.dispose?.();
        this.#free();
      },
    });
  }

  #makeTicket(): Ticket {
    const { model, version, id, parameters } = this.envelope;
    const hints = hintsIn(parameters);
    const ticket = ticketFor(this.#gateway.catalog.admit(model), this.caller, hints, id, this.#arrivalMs);
    if (isOpenAiStyle(ticket.entry.model.endpoint)) throw invalid(`"${model}" is served under /v1 on the --http port`);
    // A version number means nothing to another variant.
    return version ? { ...ticket, variant: ticket.variant ?? 0 } : ticket;
  }

  #makeRelay({ entry: { model } }: Ticket): Relay {
    return new Relay(this, model, this.#gateway.serverOf(model), this.#gateway.staging);
  }

  #makeParts({ entry: { model }, ordered }: Ticket): Job | undefined {
    if (ordered || this.#gateway.options.observe) return undefined;
    let request;
    try {
      request = decodeRequest("ModelInfer", this.bytes);
    } catch (cause) {
      throw invalid(`not a ModelInferRequest: ${messageOf(cause)}`);
    }
    for (const key in request.parameters) if (key.startsWith("vig_")) delete request.parameters[key];
    const { streaming = false, metadata } = this.caller;
    return jobInParts({
      model,
      endpoint: this.#gateway.serverOf(model).endpoint!,
      request,
      streaming,
      metadata,
      reply: this.reply,
    });
  }

  #free(): void {
    this.#receiving = false;
    this.#relay?.dispose();
    for (const release of this.#releases.splice(0)) release();
  }
}
