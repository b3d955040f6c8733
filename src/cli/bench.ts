/** `vig bench`: the config's workload on the real backend, direct and governed. */
import { Command, InvalidArgumentError, Option } from "commander";
import { configFlag, jsonFlag, wholeNumber } from "./flags.ts";
import { inputFlag, shapeFlag } from "./profile_flags.ts";

export interface BenchFlags {
  config: string;
  seconds: number;
  seed: number;
  input?: string[];
  shape?: string[];
  html?: string;
  trace?: string;
  json?: boolean;
}

/** A run's first half second is not judged, and its trace is held in memory. */
export function secondsFlag(byDefault: number): Option {
  return new Option("--seconds <n>", "how long each of the two runs is measured").default(byDefault).argParser(
    (text) => {
      if (!(Number(text) >= 1 && Number(text) <= 3600)) throw new InvalidArgumentError("Expected 1 to 3600.");
      return Number(text);
    },
  );
}

export const bench: Command = new Command("bench")
  .description("run the config's workload on the real backend, direct and governed, and say whether vig helps")
  .addOption(configFlag())
  .addOption(secondsFlag(20))
  .option("--seed <n>", "draws the jitter", wholeNumber, 1)
  .addOption(inputFlag())
  .addOption(shapeFlag())
  .option("--html <file>", "also write a report with timelines and age plots")
  .option("--trace <file>", "also write every result's capture time, delivery time and variant, as JSON")
  .addOption(jsonFlag())
  .action(async (flags: BenchFlags) => await (await import("./bench_run.ts")).runBench(flags));
