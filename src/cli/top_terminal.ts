/** Keeps a view on the terminal's alternate screen until the user leaves, and then gives the terminal back. */
import { stdout } from "node:process";
import { printable } from "../findings/printable.ts";
import { messageOf } from "../oip/status.ts";

export interface Size {
  columns: number;
  rows: number;
}

/** The alternate screen, no cursor, and no wrapping; then the reverse. */
const ENTER = "\x1b[?1049h\x1b[?25l\x1b[?7l";
const LEAVE = "\x1b[?7h\x1b[?25h\x1b[?1049l";
const HOME = "\x1b[H";
const CLEAR_LINE = "\x1b[2K";
const CLEAR_BELOW = "\x1b[J";
/** q, Ctrl-C and Ctrl-D. */
const QUIT_KEYS = [0x71, 0x51, 0x03, 0x04];

/** A view that fails is shown as its error and tried again, so that `top` outlives a restart of `serve`. */
export async function showLive(view: (size: Size) => Promise<string>, intervalMs: number): Promise<never> {
  const leave = (): never => {
    stdout.write(LEAVE);
    if (Deno.stdin.isTerminal()) Deno.stdin.setRaw(false);
    Deno.exit(0);
  };
  let wake = (): void => {};
  for (const signal of ["SIGINT", "SIGTERM"] as const) Deno.addSignalListener(signal, leave);
  Deno.addSignalListener("SIGWINCH", () => wake());
  if (Deno.stdin.isTerminal()) quitKey().then(leave, leave);
  stdout.write(ENTER);
  for (;;) {
    const { columns, rows } = Deno.consoleSize();
    // A serial console reports no size.
    const size = { columns: columns || 80, rows: rows || 24 };
    const text = await view(size).catch((error) => `${printable(messageOf(error))}\nTrying again. Press q to leave.`);
    const lines = text.split("\n").slice(0, size.rows);
    stdout.write(
      HOME + CLEAR_LINE + lines.join(`\r\n${CLEAR_LINE}`) + (lines.length < size.rows ? `\r\n${CLEAR_BELOW}` : ""),
    );
    await new Promise<void>((resolve) => setTimeout(wake = resolve, intervalMs));
  }
}

async function quitKey(): Promise<void> {
  Deno.stdin.setRaw(true);
  for await (const keys of Deno.stdin.readable.values({ preventCancel: true })) {
    if (keys.some((key) => QUIT_KEYS.includes(key))) return;
  }
}
