/** `vig backend`: the inference servers that `vig` can be. */
import { Command } from "commander";
import { backendSim } from "./backend_sim.ts";
import { backendTflite } from "./backend_tflite.ts";

export const backend: Command = new Command("backend")
  .description("run an inference server: TFLite, or a simulated accelerator")
  .addCommand(backendTflite)
  .addCommand(backendSim);
