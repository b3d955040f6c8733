/** How the runtime must be started, and starting `vig` again. */
import { fileURLToPath } from "node:url";

/** A bundle needs nothing from around it, so a stray `deno.json` or `package.json` above it must change nothing. */
export const BUNDLE_FLAGS: string[] = [
  ...["-A", "--no-config", "--no-lock", "--no-npm", "--no-remote"],
  // Minor collections stay under a millisecond, and frames in flight do not count as a reason for a major one.
  "--v8-flags=--max-semi-space-size=4,--external-memory-max-growing-factor=4",
];

/**
 * While it has work, the runtime asks for its sockets' news only on every 61st turn of the loop, so a small request
 * would wait for the whole of another client's frame. It reads this variable only when it starts.
 */
export const POLL_VARIABLE = "DENO_TOKIO_EVENT_INTERVAL";

/** The launcher sets the variable. Started in any other way, the process replaces itself with one that has it. */
export function pollOnEveryTurn(): void {
  if (Deno.env.has(POLL_VARIABLE) || Deno.build.env !== "gnu") return;
  Deno.env.set(POLL_VARIABLE, "1");
  const { execv } = Deno.dlopen("libc.so.6", { execv: { parameters: ["buffer", "buffer"], result: "i32" } }).symbols;
  const words = [...vigCommandLine(), ...Deno.args].map((word) => new TextEncoder().encode(`${word}\0`));
  const pointers = words.map((word) => Deno.UnsafePointer.value(Deno.UnsafePointer.of(word)));
  // It returns only if it has failed, and then this process does the work after all.
  execv(words[0], BigUint64Array.from([...pointers, 0n]));
}

/** What starts `vig` from the same source tree, packed file or compiled executable as this process. */
export function vigCommandLine(): [program: string, ...args: string[]] {
  return [Deno.execPath(), ...runtimeArgs()];
}

function runtimeArgs(): string[] {
  if (Deno.build.standalone) return [];
  if (import.meta.url.endsWith(".ts")) return ["run", "-A", fileURLToPath(new URL("../../main.ts", import.meta.url))];
  return ["run", ...BUNDLE_FLAGS, fileURLToPath(Deno.mainModule)];
}
