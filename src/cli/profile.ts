import { Command } from "commander";
import type { ProfileOptions } from "../measure/profile.ts";
import { configFlag, jsonFlag, wholeNumber } from "./flags.ts";
import { printJson } from "./output.ts";
import { inputFlag, shapeFlag, withDeclarations } from "./profile_flags.ts";

const LOWEST_PRIORITY = 19;

interface Flags extends ProfileOptions {
  config: string;
  json?: boolean;
}

export const profile: Command = measuring(
  new Command("profile")
    .description("measure runtimes and token costs into the profile store; safe while serve runs")
    .option("--model <name...>", "only these models"),
);

/** Gives `command` what `profile` and `calibrate` share. */
export function measuring(command: Command, fixed: ProfileOptions = {}): Command {
  command
    .addOption(configFlag())
    .option("--samples <n>", "runs of each variant (default: 100, or as many as 30 s allow)", wholeNumber)
    .addOption(inputFlag())
    .addOption(shapeFlag())
    .option("--forget", "drop the inputs, shapes and facts that earlier runs declared")
    .addOption(jsonFlag());
  return withDeclarations(command).action(async ({ config, json, ...flags }: Flags) => {
    const { loadConfig } = await import("../config/config.ts");
    const { findServe } = await import("../config/lock.ts");
    // Beside a running serve the timing is done there, and this process should only use what the robot leaves.
    if (await findServe(config)) (await import("node:os")).setPriority(LOWEST_PRIORITY);
    const { runProfile } = await import("../measure/profile.ts");
    const { printReport, showProgress } = await import("./profile_report.ts");
    const options = { ...flags, ...fixed, progress: showProgress };
    const report = await runProfile(await loadConfig(config), options).finally(() => showProgress(""));
    await (json ? printJson(report) : printReport(report));
    Deno.exitCode = report.store ? 0 : 1;
  });
}
