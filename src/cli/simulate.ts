/** `vig simulate`: the config's workload in virtual time, beside the baselines. */
import { Command, InvalidArgumentError } from "commander";
import type { SceneOptions } from "../sim/scene.ts";
import { configFlag, jsonFlag, positiveNumber, wholeNumber } from "./flags.ts";

export interface SimulateFlags extends SceneOptions {
  config: string;
  html?: string;
  json?: boolean;
}

function factor(text: string): number {
  if (positiveNumber(text) < 1) throw new InvalidArgumentError("Expected a factor of at least 1.");
  return Number(text);
}

export const simulate: Command = new Command("simulate")
  .description("run the config's workload in virtual time, beside four baselines")
  .addOption(configFlag())
  .option("--seconds <n>", "simulated time", positiveNumber, 30)
  .option("--seed <n>", "draws the runtimes and the jitter", wholeNumber, 1)
  .option("--slots <n>", "inferences that run at once (default: as configured or calibrated)", wholeNumber)
  .option("--slowdown <factor>", "how many times as long a run takes beside another (default: as calibrated)", factor)
  .option("--html <file>", "also write a report with timelines and age plots")
  .addOption(jsonFlag())
  .action(async (flags: SimulateFlags) => await (await import("./simulate_run.ts")).runSimulation(flags));
