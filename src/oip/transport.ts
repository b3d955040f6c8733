/** HTTP/2 settings for both sides of the relay. */
import type http2 from "node:http2";
import { noteUnseen } from "./garbage.ts";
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

/** Prepares a stream for carrying frames. */
export function forFrames<Stream extends http2.Http2Stream>(stream: Stream): Stream {
  // Pieces that queue up behind a slow write would otherwise be copied into one large buffer.
  stream._writev = undefined;
  // Beyond its end, the runtime keeps a native buffer as large as the stream's largest write.
  let largest = 0;
  const write = stream._write;
  stream._write = (chunk: Uint8Array, encoding, done): void => {
    if (chunk.length > largest) noteUnseen(chunk.length - largest);
    largest = Math.max(largest, chunk.length);
    write.call(stream, chunk, encoding, done);
  };
  return stream;
}
