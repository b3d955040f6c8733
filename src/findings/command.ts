import { resolve } from "node:path";
import type { Config } from "../config/config.ts";

/** A `vig` command on this config, as a fix that can be pasted into a shell. */
export function commandFor({ path }: Pick<Config, "path">, subcommand: string, ...args: string[]): string {
  const words = ["vig", subcommand, ...path === resolve("vig.yaml") ? [] : ["-c", path], ...args];
  return words.map((word) => /^[\w./:=@+-]+$/.test(word) ? word : `'${word.replaceAll("'", `'\\''`)}'`).join(" ");
}
