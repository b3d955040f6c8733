/** One OIP server, and the calls that can be made to it. */
import { setTimeout as sleep } from "node:timers/promises";
import { isLoopback } from "../oip/address.ts";
import { decodeResponse, encodeRequest, pathOf } from "../oip/codec.ts";
import { collect, framed } from "../oip/framing.ts";
import type { ModelStatistics, RequestOf, ResponseOf, Rpc } from "../oip/messages.ts";
import { Code, type Metadata, refusal, type Status, StatusError, statusOf } from "../oip/status.ts";
import { Call } from "./call.ts";
import type { Reply } from "./job.ts";
import { Link } from "./link.ts";

/** All that a unary call gave back. */
export interface Answer {
  metadata?: Metadata;
  message?: Uint8Array;
  status: Status;
}

export interface CallOptions {
  /** Default 5000. Ends in `backend_timeout`. */
  timeoutMs?: number;
  metadata?: Metadata;
}

const STATISTICS_POLL_MS = 20;

export class Endpoint {
  readonly link: Link;
  /** For large requests, so that small ones never queue behind their bytes. */
  readonly bulkLink: Link;

  /** Connects on the first call. `lost` hears when a connection that was up has ended. */
  constructor(readonly address: string, lost: () => void = () => {}) {
    this.link = new Link(address, lost);
    this.bulkLink = new Link(address, lost);
  }

  /** Throws a `StatusError`. */
  async call<R extends Rpc>(rpc: R, request: Partial<RequestOf<R>>, options?: CallOptions): Promise<ResponseOf<R>> {
    const { status, message } = await this.exchange(pathOf(rpc), encodeRequest(rpc, request), options);
    if (status.code !== Code.OK) throw new StatusError(status);
    return decodeResponse(rpc, message ?? new Uint8Array());
  }

  /** A unary call in bytes. Never rejects. */
  exchange(path: string, request: Uint8Array, { timeoutMs = 5000, metadata = {} }: CallOptions = {}): Promise<Answer> {
    return new Promise((resolve) => {
      const answer: Omit<Answer, "status"> = {};
      const close = (status: Status): void => {
        clearTimeout(timer);
        resolve({ ...answer, status });
      };
      const timer = setTimeout(() => {
        call.withdraw();
        close(refusal("backend_timeout", `${this.address} gave no answer in ${timeoutMs} ms`));
      }, timeoutMs);
      const call = this.start(path, request, metadata, {
        open: (metadata) => answer.metadata = metadata,
        message: (length) => collect(length, (message) => answer.message = message),
        close,
      });
    });
  }

  /** Sends one whole message. On a streaming call, the reply closes once the server has finished with it. */
  start(path: string, request: Uint8Array, metadata: Metadata, reply: Reply): Call {
    const call = new Call(this.link, path, metadata);
    call.commit(framed(request), reply);
    return call;
  }

  /**
   * After a connection broke under a call: resolves once that call's work is known to be over, because the server is
   * gone or its statistics have counted it, or once `signal` is aborted.
   */
  async workEnded(backendModel: string, startedUnixMs: number, signal: AbortSignal): Promise<void> {
    const sameClock = isLoopback(this.address);
    let firstCount: number | undefined;
    let unreachable = 0;
    while (!signal.aborted) {
      try {
        const { model_stats: versions } = await this.call("ModelStatistics", { name: backendModel });
        const count = versions.reduce((sum, version) => sum + endedCalls(version), 0);
        firstCount ??= count;
        if (count !== firstCount || (sameClock && versions.some((v) => v.last_inference > startedUnixMs))) return;
      } catch (error) {
        // The first failure may still be the old connection's.
        if (statusOf(error).reason === "backend_unavailable") {
          if (++unreachable > 1) return;
          continue;
        }
      }
      await sleep(STATISTICS_POLL_MS);
    }
  }

  /** Later calls get new connections. */
  renew(): void {
    this.link.retire();
    this.bulkLink.retire();
  }

  close(): void {
    this.link.close();
    this.bulkLink.close();
  }
}

/** How many calls the server has counted, whether they succeeded or not. */
export function endedCalls({ inference_stats: stats }: ModelStatistics): number {
  return (stats?.success?.count ?? 0) + (stats?.fail?.count ?? 0);
}
