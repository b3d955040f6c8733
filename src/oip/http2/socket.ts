/** Sockets that move frames with few system calls and little garbage, and that take turns. */
import { Buffer } from "node:buffer";
import net from "node:net";
import process from "node:process";
import { setImmediate } from "node:timers";

/** Large enough to amortise the system calls and wake-ups, small enough to hold the loop for only half a millisecond. */
export const PIECE_BYTES = 512 * 1024;
/** After a read of this size, other sockets have their turn. The runtime by itself would read 32 times in a row. */
const TURN_BYTES = PIECE_BYTES / 8;

/** One for all sockets, so a `data` listener must copy what it needs. It is longer than any read, so `free` spares it. */
const readBuffer = Buffer.allocUnsafeSlow(PIECE_BYTES + 1).subarray(0, PIECE_BYTES);

type WithHandle = net.Socket & {
  _handle: { writev(request: { oncomplete(status: number): void }, chunks: Uint8Array[], allBuffers: true): number };
};

const { streamBaseState, kLastWriteWasAsync } = (process as unknown as {
  binding(name: string): { streamBaseState: Int32Array; kLastWriteWasAsync: number };
}).binding("stream_wrap");

export function dial(host: string, port: number): net.Socket {
  return tuned((onread) => net.connect({ host, port, onread }));
}

/** Takes over a connection that was accepted paused, since a listener cannot give its sockets a read buffer. */
export function adopt(accepted: net.Socket): net.Socket {
  const { _handle: handle } = accepted as WithHandle;
  const socket = tuned((onread) => new net.Socket({ handle, onread } as object));
  accepted.once("close", () => socket.destroy());
  return socket.once("close", () => accepted.destroy());
}

function tuned(create: (onread: net.OnReadOpts) => net.Socket): net.Socket {
  const socket: net.Socket = create({
    buffer: readBuffer,
    callback(length): boolean {
      socket.emit("data", readBuffer.subarray(0, length));
      if (length >= TURN_BYTES) setImmediate(() => socket.resume());
      return length < TURN_BYTES;
    },
  });
  return socket;
}

/**
 * Writes in one system call, past the socket's own buffering, so it must be the socket's only writer. True if the chunks
 * are done with; otherwise `written` hears when they are.
 */
export function writeNow(socket: net.Socket, chunks: Uint8Array[], written: () => void): boolean {
  if (!socket.writable) return true;
  if (socket.connecting) {
    socket.once("connect", () => writeNow(socket, chunks, written) && written());
    return false;
  }
  const oncomplete = (status: number): unknown => status < 0 ? socket.destroy() : process.nextTick(written);
  if ((socket as WithHandle)._handle.writev({ oncomplete }, chunks, true) !== 0) socket.destroy();
  return !streamBaseState[kLastWriteWasAsync];
}
