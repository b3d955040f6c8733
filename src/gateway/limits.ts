/** The limits of every front door. */
import { HTTP2_OPTIONS } from "../oip/transport.ts";

/** For each listener. */
export const MAX_CONNECTIONS = 1024;
/** For each gRPC connection. Further calls wait in the client. */
const MAX_STREAMS_PER_CONNECTION = 1024;
export const GRPC_SERVER_OPTIONS = {
  ...HTTP2_OPTIONS,
  settings: { ...HTTP2_OPTIONS.settings, maxConcurrentStreams: MAX_STREAMS_PER_CONNECTION },
};
/** A request must arrive, and a response be read, within this time of its first byte. */
export const TRANSFER_TIMEOUT_MS = 30_000;
/** On SIGTERM, requests that were admitted get this long to finish. */
export const DRAIN_MS = 5000;
/** nghttp2 ends a connection, with its calls, after 1000 stream resets in a burst. Clients are moved before. */
export const MAX_RESETS = 800;
