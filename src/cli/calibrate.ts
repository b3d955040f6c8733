import { Command } from "commander";
import { measuring } from "./profile.ts";

export const calibrate: Command = measuring(
  new Command("calibrate").description("profile, and measure how models overlap and slow each other; stop serve first"),
  { calibrate: true },
);
