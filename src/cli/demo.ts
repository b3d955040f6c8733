/** `vig demo`: what the governor does, with no set-up. */
import { Command } from "commander";
import { jsonFlag, positiveNumber } from "./flags.ts";

export interface DemoFlags {
  seconds: number;
  html?: string;
  json?: boolean;
}

export const demo: Command = new Command("demo")
  .description("run a robot's workload on a simulated accelerator, direct and governed; needs no set-up")
  .option("--seconds <n>", "how long each of the two runs is measured", positiveNumber, 8)
  .option("--html <file>", "also write a report with timelines and age plots")
  .addOption(jsonFlag())
  .action(async (flags: DemoFlags) => await (await import("./demo_run.ts")).runDemo(flags));
