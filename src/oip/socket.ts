/**
 * Sockets for HTTP/2 that move frames with few system calls and little garbage. Left alone, the runtime allocates a
 * buffer for each read and makes a system call for each 16 KB that it sends, which more than doubles a frame's cost.
 */
import { Buffer } from "node:buffer";
import net from "node:net";
import process from "node:process";
import { free } from "./garbage.ts";

/** Large enough to amortise a system call, small enough to stay in a core's cache from one copy to the next. */
export const PIECE_BYTES = 256 * 1024;

/** One for all sockets: the HTTP/2 session has copied what it needs when its listener returns. */
const readBuffer = Buffer.allocUnsafe(PIECE_BYTES);

export function dial(host: string, port: number): net.Socket {
  return tuned((onread) => net.connect({ host, port, onread }));
}

/** Takes over a connection that was accepted paused, since a listener cannot give its sockets a read buffer. */
export function adopt(accepted: net.Socket): net.Socket {
  const { _handle: handle } = accepted as net.Socket & { _handle: unknown };
  const socket = tuned((onread) => new net.Socket({ handle, onread } as net.SocketConstructorOpts));
  accepted.once("close", () => socket.destroy());
  return socket.once("close", () => accepted.destroy());
}

function tuned(create: (onread: net.OnReadOpts) => net.Socket): net.Socket {
  const socket: net.Socket = create({
    buffer: readBuffer,
    callback: (length) => (socket.emit("data", readBuffer.subarray(0, length)), true),
  });
  return gatherWrites(socket);
}

/** All that is written in one turn of the event loop leaves in one system call, and is then freed. */
export function gatherWrites(socket: net.Socket): net.Socket {
  const write = socket.write.bind(socket);
  let chunks: Uint8Array[] = [];
  const flush = (): void => {
    const sent = chunks;
    chunks = [];
    if (!socket.writable) return;
    socket.cork();
    for (const chunk of sent) write(chunk, chunk === sent.at(-1) ? () => sent.forEach(free) : undefined);
    socket.uncork();
  };
  socket.write = (chunk: Uint8Array): boolean => {
    if (chunks.push(chunk) === 1) process.nextTick(flush);
    return true;
  };
  const end = socket.end.bind(socket) as (callback?: () => void) => net.Socket;
  socket.end = ((callback?: () => void) => (flush(), end(callback))) as net.Socket["end"];
  return socket;
}
