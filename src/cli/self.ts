/** Starting `vig` again in a child process. */
import { fileURLToPath } from "node:url";

/** A bundle needs nothing from around it, so a stray `deno.json` or `package.json` above it must change nothing. */
export const BUNDLE_FLAGS: string[] = ["-A", "--no-config", "--no-lock", "--no-npm", "--no-remote"];

/** What starts `vig` from the same source tree, packed file or compiled executable as this process. */
export function vigCommandLine(): [program: string, ...args: string[]] {
  return [Deno.execPath(), ...runtimeArgs()];
}

function runtimeArgs(): string[] {
  if (Deno.build.standalone) return [];
  if (import.meta.url.endsWith(".ts")) return ["run", "-A", fileURLToPath(new URL("../../main.ts", import.meta.url))];
  return ["run", ...BUNDLE_FLAGS, fileURLToPath(Deno.mainModule)];
}
