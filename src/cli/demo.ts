/** `vig demo`: what the governor does, with no set-up. */
import { Command } from "commander";
import { secondsFlag } from "./bench.ts";
import { jsonFlag } from "./flags.ts";

export interface DemoFlags {
  seconds: number;
  html?: string;
  json?: boolean;
}

export const demo: Command = new Command("demo")
  .description("run a robot's workload on a simulated accelerator, direct and governed; needs no set-up")
  .addOption(secondsFlag(8))
  .option("--html <file>", "also write a report with timelines and age plots")
  .addOption(jsonFlag())
  .action(async (flags: DemoFlags) => await (await import("./demo_run.ts")).runDemo(flags));
