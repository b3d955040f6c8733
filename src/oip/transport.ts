/** HTTP/2 settings for both sides of the relay. */
import type http2 from "node:http2";
import "./goaway.ts";

/** A whole frame fits in the window, so that no upload waits for a round trip. */
const WINDOW_BYTES = 16 * 2 ** 20;

export const HTTP2_OPTIONS = {
  // In MB. The gateway's byte budget is the limit that counts.
  maxSessionMemory: 4096,
  // Triton's error messages may end in a space, for which nghttp2 would drop them.
  strictFieldWhitespaceValidation: false,
  settings: { initialWindowSize: WINDOW_BYTES, maxFrameSize: 2 ** 20 },
} satisfies http2.SessionOptions;

export function openWindow(session: http2.Http2Session): void {
  if (!session.destroyed) session.setLocalWindowSize(4 * WINDOW_BYTES);
}

/** Pieces that queue up behind a slow write would otherwise be copied into one large buffer. */
export function writeSingly<Stream extends http2.Http2Stream>(stream: Stream): Stream {
  stream._writev = undefined;
  return stream;
}
