/** How vig's own commands reach the admin port of a running `serve`. */
import { once } from "node:events";
import { type IncomingMessage, request } from "node:http";
import { arrayBuffer } from "node:stream/consumers";
import { messageOf } from "../oip/status.ts";

const TIMEOUT_MS = 5000;

/** A plain admin door, as the lock file of `serve` names it. */
export interface AdminDoor {
  admin: string;
  token?: string;
}

export interface AdminRequest {
  method?: string;
  body?: Uint8Array;
  /** Default: five seconds. With null, it waits for ever. */
  signal?: AbortSignal | null;
}

/** Throws unless the answer is a success. It is not `fetch`, which would send the token to `HTTP_PROXY`. */
export async function adminFetch(
  { admin, token }: AdminDoor,
  path: string,
  init: AdminRequest = {},
): Promise<Response> {
  const { method, signal = AbortSignal.timeout(TIMEOUT_MS) } = init;
  let answer: IncomingMessage;
  let body: Response;
  try {
    const headers = token ? { authorization: `Bearer ${token}` } : {};
    const options = { method, headers, signal: signal ?? undefined, agent: false };
    [answer] = await once(request(`http://${admin}${path}`, options).end(init.body), "response");
    body = new Response(await arrayBuffer(answer));
  } catch (cause) {
    const why = signal?.aborted ? "it stayed silent" : messageOf(cause);
    throw new Error(`no vig serve answers at ${admin} (${why})`, { cause });
  }
  if (answer.statusCode === 200) return body;
  throw new Error(`${admin}${path} answered ${answer.statusCode}: ${(await body.text()).slice(0, 200)}`);
}
