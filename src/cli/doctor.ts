import { Command } from "commander";
import type { DoctorOptions } from "../doctor/doctor.ts";
import { configFlag, jsonFlag } from "./flags.ts";
import { printJson } from "./output.ts";
import { withDeclarations } from "./profile_flags.ts";

interface Flags extends DoctorOptions {
  config: string;
  json?: boolean;
}

export const doctor: Command = withDeclarations(
  new Command("doctor")
    .description("check the config, the backend, the profiles, the variants and the capacity; changes nothing")
    .addOption(configFlag())
    .option("--offline", "read files only: ask no server and no hardware")
    .addOption(jsonFlag()),
).action(async ({ config, json, ...options }: Flags) => {
  const { diagnose } = await import("../doctor/doctor.ts");
  const diagnosis = await diagnose(config, options);
  if (json) printJson(diagnosis);
  else {
    const { formatFinding } = await import("../findings/format.ts");
    console.log([...diagnosis.checks.map((check) => formatFinding(check)), "", diagnosis.result].join("\n"));
  }
  // A hung server's socket, or a hung nvidia-smi, would keep the process alive.
  Deno.exit(diagnosis.result === "NOT_READY" ? 1 : 0);
});
