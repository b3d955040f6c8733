/** systemd's notification protocol: says when `serve` is ready, and feeds the watchdog from the event loop. */

const AF_UNIX = 1;
const SOCK_DGRAM = 2;
const SOCK_CLOEXEC = 0x80000;
const MSG_DONTWAIT = 0x40;
/** Feeds within one watchdog period. systemd advises two; a third covers a busy loop. */
const FEEDS = 3;

/** Does nothing outside a `Type=notify` service. Returns the function that says the service is stopping. */
export function notifySystemd(): () => void {
  const path = Deno.env.get("NOTIFY_SOCKET");
  if (!path) return () => {};
  // Deno's own datagram sockets need an unstable flag, and cannot reach an abstract address.
  const libc = Deno.dlopen("libc.so.6", {
    socket: { parameters: ["i32", "i32", "i32"], result: "i32" },
    sendto: { parameters: ["i32", "buffer", "usize", "i32", "buffer", "u32"], result: "isize" },
    close: { parameters: ["i32"], result: "i32" },
  });
  const encoder = new TextEncoder();
  const address = new Uint8Array([AF_UNIX, 0, ...encoder.encode(path.replace(/^@/, "\0"))]);
  const socket = libc.symbols.socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
  const send = (state: string): void => {
    libc.symbols.sendto(socket, encoder.encode(state), BigInt(state.length), MSG_DONTWAIT, address, address.length);
  };
  send("READY=1");
  const periodMs = Number(Deno.env.get("WATCHDOG_USEC")) / 1000;
  const timer = periodMs > 0 ? setInterval(() => send("WATCHDOG=1"), periodMs / FEEDS) : undefined;
  return () => {
    clearInterval(timer);
    send("STOPPING=1");
    libc.symbols.close(socket);
    libc.close();
  };
}
