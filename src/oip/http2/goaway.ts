/**
 * Importing this mends a crash in Deno 2.9.6. On a GOAWAY, and when a closing session's last stream ends, the runtime
 * destroys the session from inside nghttp2's own callback, and nghttp2 goes on with freed memory. For every HTTP/2
 * session of the process, grpc-js's too, those steps are put off until the stack is clear.
 */
import type http2 from "node:http2";
import { setImmediate } from "node:timers";
import { sessionPrototype } from "./native.ts";

type Method = (this: http2.Http2Session, ...args: unknown[]) => unknown;

const prototype = sessionPrototype as Record<"emit" | "close" | "destroy", Method>;
const dismissed = new WeakSet<http2.Http2Session>();

const emit = prototype.emit;
prototype.emit = function (...args): unknown {
  if (args[0] === "goaway") dismissed.add(this);
  return emit.apply(this, args);
};

for (const name of ["close", "destroy"] as const) {
  const method = prototype[name];
  prototype[name] = function (...args): void {
    if (dismissed.has(this) || this.closed) setImmediate(() => method.apply(this, args));
    else method.apply(this, args);
  };
}
