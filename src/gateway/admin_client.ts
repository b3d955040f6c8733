/** How vig's own commands reach the admin port of a running `serve`. */
import { once } from "node:events";
import { get, type IncomingMessage } from "node:http";
import { arrayBuffer } from "node:stream/consumers";
import { messageOf } from "../oip/status.ts";

const TIMEOUT_MS = 5000;

/** A plain admin door, as the lock file of `serve` names it. */
export interface AdminDoor {
  admin: string;
  token?: string;
}

/** Throws unless the answer is a success. It is not `fetch`, which would send the token to `HTTP_PROXY`. */
export async function adminFetch({ admin, token }: AdminDoor, path: string): Promise<Response> {
  const signal = AbortSignal.timeout(TIMEOUT_MS);
  let answer: IncomingMessage;
  let body: Response;
  try {
    const headers = token ? { authorization: `Bearer ${token}` } : {};
    [answer] = await once(get(`http://${admin}${path}`, { signal, headers, agent: false }), "response");
    body = new Response(await arrayBuffer(answer));
  } catch (cause) {
    const why = signal.aborted ? `silent for ${TIMEOUT_MS} ms` : messageOf(cause);
    throw new Error(`no vig serve answers at ${admin} (${why})`, { cause });
  }
  if (answer.statusCode === 200) return body;
  throw new Error(`${admin}${path} answered ${answer.statusCode}: ${(await body.text()).slice(0, 200)}`);
}
