/**
 * Clients' shared memory. References pass through untouched, but a request that waits here is exposed for longer than
 * one that goes straight to the server: its region may be written again, unregistered, or lost in a restart.
 */
import type { Endpoint } from "../backend/endpoint.ts";
import type { RegionUse } from "../oip/envelope.ts";
import { refusal } from "../oip/status.ts";
import type { Release } from "./budget.ts";
import type { Admission } from "./governor.ts";
import type { Ticket } from "./ticket.ts";

export const MAX_REGISTRATIONS = 4096;
/** A client writes a frame and then sends its request, so the writing began up to this long before we hear of it. */
const WRITE_LEAD_MS = 10;
/** A request that waited less than this was exposed no longer than on a direct call. */
const NOT_HELD_MS = 1;

interface User {
  uses: RegionUse[];
  ticket: Ticket;
  admission(): Admission | undefined;
  /** The models that have been sent this content of the region. One of them being sent it again means a new frame. */
  readers: Set<number>;
  ended: PromiseWithResolvers<void>;
}

export class Regions {
  readonly #users = new Map<string, Set<User>>();
  readonly #registrations = new Map<string, { path: string; message: Uint8Array }>();

  /** Notes a request that is about to be admitted, and supersedes those whose input it has overwritten. */
  use(uses: RegionUse[], ticket: Ticket, admission: User["admission"]): Release {
    const user: User = { uses, ticket, admission, readers: new Set(), ended: Promise.withResolvers() };
    const names = new Set(uses.map((use) => use.region));
    const earlier = new Set([...names].flatMap((name) => [...this.#users.get(name) ?? []]));
    const sharing = [...earlier].filter((other) => shareInput(user, other));
    const overwritten = sharing.filter((other) => other.readers.has(ticket.entry.index));
    user.readers = sharing.findLast((other) => !overwritten.includes(other))?.readers ?? user.readers;
    user.readers.add(ticket.entry.index);
    for (const name of names) this.#users.set(name, (this.#users.get(name) ?? new Set()).add(user));
    overwritten.forEach(supersede);
    return () => {
      for (const name of names) {
        const users = this.#users.get(name)!;
        if (users.delete(user) && users.size === 0) this.#users.delete(name);
      }
      user.ended.resolve();
    };
  }

  /** Resolves when the requests that now use the region have ended. "" stands for every region. */
  async unused(name: string): Promise<void> {
    const users = name ? [...this.#users.get(name) ?? []] : [...this.#users.values()].flatMap((users) => [...users]);
    await Promise.all(users.map((user) => user.ended.promise));
  }

  get full(): boolean {
    return this.#registrations.size >= MAX_REGISTRATIONS;
  }

  registered(name: string, path: string, message: Uint8Array): void {
    this.#registrations.set(name, { path, message });
  }

  /** `path` is that of the call which registers this kind of memory. "" stands for every region of the kind. */
  unregistered(name: string, path: string): void {
    for (const [other, registration] of this.#registrations) {
      if (registration.path === path && (name === "" || name === other)) this.#registrations.delete(other);
    }
  }

  /** A server that has not restarted answers that it has the region already, which does no harm. */
  async replay(endpoint: Endpoint): Promise<void> {
    await Promise.all([...this.#registrations.values()].map(({ path, message }) => endpoint.exchange(path, message)));
  }
}

function shareInput(a: User, b: User): boolean {
  return a.uses.some((x) =>
    b.uses.some((y) =>
      x.input && y.input && x.region === y.region && x.offset < y.offset + y.bytes && y.offset < x.offset + x.bytes
    )
  );
}

function supersede({ ticket, admission }: User): void {
  const startMs = admission()?.startMs;
  const readInTime = startMs !== undefined &&
    (startMs - ticket.arrivalMs < NOT_HELD_MS || performance.now() - startMs > WRITE_LEAD_MS);
  if (!readInTime) admission()?.refuse(refusal("superseded", "a later request has reused its shared memory"));
}
