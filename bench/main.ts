/** `deno task bench [SECTION...]`. A section is a file in this folder whose default export takes a `Rig`. */
import { Argument, Command } from "commander";
import { cpus } from "node:os";
import { join, resolve } from "node:path";
import { ROOT, run } from "../scripts/cache.ts";
import { positiveNumber } from "../src/cli/flags.ts";
import { python } from "../tests/support/real_install.ts";
import { Rig } from "./rig/rig.ts";

const SECTIONS = [
  "planner",
  "simulate",
  "latency",
  "handoff",
  "isolation",
  "memory",
  "startup",
  "paths",
  "tls",
  "rest",
  "rest_json",
  "scale",
  "digest",
  "profiling",
  "sockets",
  "operations",
  "generation",
  "tflite",
  "overload",
  "takeover",
];

/** These need hardware that few machines have, so they run only when named. */
const SPECIAL_SECTIONS = ["gpu"];

const pattern = (text: string): RegExp => new RegExp(text);

await new Command("deno task bench")
  .addArgument(new Argument("[section...]", "default: all but gpu").choices([...SECTIONS, ...SPECIAL_SECTIONS]))
  .option("--seconds <n>", "how long each thing is timed", positiveNumber)
  .option("--only <pattern>", "the cases to run, such as '6.2'", pattern, /./)
  .option("--via <pattern>", "the proxies to compare, such as 'vig|nginx'", pattern, /./)
  .option("--vig <file>", "an executable to time (default: dist/vig, packed afresh)")
  .option("--source", "time vig from its source")
  .option("--python <file>", "an interpreter that has tritonclient (default: the one that the tests install)")
  .action(async (chosen: string[], flags) => {
    if (!flags.vig && !flags.source) await run(Deno.execPath(), ["task", "pack"], { cwd: ROOT });
    const vig = flags.source
      ? [Deno.execPath(), "run", "-A", join(ROOT, "main.ts")]
      : [resolve(ROOT, flags.vig ?? "dist/vig")];
    const settings = { ...flags, vig, python: flags.python ?? await python() };
    console.log(`${cpus().length} cores, ${cpus()[0].model}; Deno ${Deno.version.deno}`);
    for (const name of chosen.length ? chosen : SECTIONS) {
      console.log(`\n## ${name}\n`);
      await using rig = new Rig(settings);
      await (await import(`./${name}.ts`)).default(rig);
    }
  })
  .parseAsync(Deno.args, { from: "user" });
