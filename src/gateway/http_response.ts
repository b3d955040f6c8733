/** Writes the body of an HTTP response: compressed if that is wanted, and counted against the byte budget. */
import { Buffer } from "node:buffer";
import type http from "node:http";
import { promisify } from "node:util";
import zlib from "node:zlib";
import { bytesIn } from "../oip/framing.ts";
import type { Budget } from "./budget.ts";

const COMPRESSORS = { gzip: promisify(zlib.gzip), deflate: promisify(zlib.deflate) };
/** Below this, joining the pieces costs less than writing each. */
const GATHER_BYTES = 64 * 1024;

/** Answers 200, compressed if the client accepts that. */
export async function sendBody(
  response: http.ServerResponse,
  budget: Budget,
  headers: http.OutgoingHttpHeaders,
  pieces: Uint8Array[],
): Promise<void> {
  const encoding = acceptedEncoding(String(response.req.headers["accept-encoding"]));
  if (encoding) {
    // Tensors gain little from more effort, and the robot needs its cores.
    pieces = [await COMPRESSORS[encoding](Buffer.concat(pieces), { level: zlib.constants.Z_BEST_SPEED })];
    response.setHeader("content-encoding", encoding);
  }
  const length = bytesIn(pieces);
  response.writeHead(200, { ...headers, "content-length": length });
  writeInTime(response, budget, length < GATHER_BYTES ? [Buffer.concat(pieces)] : pieces);
  response.end();
}

/** A client that stops reading holds its bytes against the budget, and not for long. */
export function writeInTime(response: http.ServerResponse, budget: Budget, pieces: Uint8Array[]): void {
  if (response.destroyed) return;
  const release = budget.chargeUnread(bytesIn(pieces), () => response.destroy());
  const taken = (): void => {
    release();
    response.off("close", taken);
  };
  response.setMaxListeners(0).once("close", taken);
  for (const [index, piece] of pieces.entries()) response.write(piece, index === pieces.length - 1 ? taken : undefined);
}

function acceptedEncoding(header: string): keyof typeof COMPRESSORS | undefined {
  const offers = [...header.matchAll(/\b(gzip|deflate|identity)\b\s*(?:;\s*q=([\d.]+))?/g)]
    .map(([, name, weight = 1]) => ({ name, weight: Number(weight) }))
    .filter(({ weight }) => weight > 0)
    .sort((a, b) => b.weight - a.weight);
  const best = offers.at(0)?.name;
  return best === "gzip" || best === "deflate" ? best : undefined;
}
