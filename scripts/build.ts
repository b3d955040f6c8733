/** What `pack` and `compile` share: the flags, the checksums and the check of what was built. */
import { createHash } from "node:crypto";
import { basename, join } from "node:path";
import { parseArgs } from "node:util";
import writeFileAtomic from "write-file-atomic";
import project from "../deno.json" with { type: "json" };
import { ROOT, run } from "./cache.ts";

export type Arch = typeof Deno.build.arch;
export const ARCHES: Arch[] = ["x86_64", "aarch64"];
export const DIST: string = join(ROOT, "dist");

export interface BuildFlags {
  /** Build for every platform, not only this machine. */
  all: boolean;
  out: string;
}

export function buildFlags(defaultOut: string): BuildFlags {
  const options = { all: { type: "boolean", default: false }, out: { type: "string", default: defaultOut } } as const;
  return parseArgs({ args: Deno.args, options }).values;
}

export function sha256(bytes: Uint8Array): string {
  return createHash("sha256").update(bytes).digest("hex");
}

/** `SHA256SUMS` in the files' folder, as `sha256sum --check` reads it. */
export async function writeChecksums(folder: string, files: string[]): Promise<void> {
  const lines = files.map((file) => `${sha256(Deno.readFileSync(file))}  ${basename(file)}\n`);
  await writeFileAtomic(join(folder, "SHA256SUMS"), lines.join(""));
  for (const file of files) console.log(`${file}  ${(Deno.statSync(file).size / 1e6).toFixed(1)} MB`);
}

/** Throws unless `file` is this version of vig. A build tool's exit status does not show that. */
export async function checkBuild(file: string, options?: Deno.CommandOptions): Promise<void> {
  const said = await run(file, ["--version"], options);
  if (!said.startsWith(`vig ${project.version} `)) {
    throw new Error(`${file} is not vig ${project.version}: its --version says "${said.split("\n")[0]}"`);
  }
}
