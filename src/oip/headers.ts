/** How gRPC spells metadata, statuses and timeouts as HTTP/2 headers. */
import { unescape } from "node:querystring";
import type { Metadata, Status } from "./status.ts";

/** Headers that describe one hop, not the call. */
const HOP_HEADERS = new Set([
  "accept-encoding",
  "connection",
  "content-encoding",
  "content-length",
  "content-type",
  "date",
  "expect",
  "host",
  "grpc-accept-encoding",
  "grpc-encoding",
  "grpc-message",
  "grpc-status",
  "grpc-timeout",
  "http2-settings",
  "keep-alive",
  "proxy-connection",
  "te",
  "transfer-encoding",
  "upgrade",
]);

/** The metadata to pass on, from a flat list of names and values. Repeated keys stay apart. */
export function metadataOf(rawHeaders: readonly string[]): Metadata {
  const metadata: Metadata = Object.create(null);
  for (let at = 0; at < rawHeaders.length; at += 2) {
    const name = rawHeaders[at].toLowerCase();
    if (name.startsWith(":") || HOP_HEADERS.has(name)) continue;
    const earlier = metadata[name];
    metadata[name] = earlier === undefined ? rawHeaders[at + 1] : [earlier, rawHeaders[at + 1]].flat();
  }
  return metadata;
}

export function statusIn(headers: Metadata, rawHeaders: readonly string[]): Status | undefined {
  const code = headers["grpc-status"];
  if (code === undefined) return undefined;
  return {
    code: Number(code),
    message: unescape(String(headers["grpc-message"] ?? "")),
    trailers: metadataOf(rawHeaders),
  };
}

export function trailersOf({ code, message, reason, trailers }: Status): Metadata {
  const headers: Metadata = { ...trailers, "grpc-status": String(code) };
  if (message) headers["grpc-message"] = message.toWellFormed().replace(/[^ -$&-~]+|^ | $/g, encodeURIComponent);
  if (reason) headers["vig-reason"] = reason;
  return headers;
}

const TIMEOUT_UNIT_MS: Record<string, number> = { H: 3_600_000, M: 60_000, S: 1000, m: 1, u: 1e-3, n: 1e-6 };

/** A timer cannot wait longer than this, so a longer timeout is none. */
const MAX_TIMER_MS = 2 ** 31 - 1;

export function timeoutMsIn(headers: Metadata): number | undefined {
  const match = /^(\d{1,8})([HMSmun])$/.exec(String(headers["grpc-timeout"]));
  const timeoutMs = match ? Number(match[1]) * TIMEOUT_UNIT_MS[match[2]] : Infinity;
  return timeoutMs <= MAX_TIMER_MS ? timeoutMs : undefined;
}
