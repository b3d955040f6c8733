/** Flags that several subcommands share. */
import { InvalidArgumentError, Option } from "commander";

export const configFlag = (): Option => new Option("-c, --config <file>", "the config").default("vig.yaml");
export const jsonFlag = (): Option => new Option("--json", "print JSON");

export function positiveNumber(text: string): number {
  const value = Number(text);
  if (!(value > 0 && Number.isFinite(value))) throw new InvalidArgumentError("Expected a number above 0.");
  return value;
}

export function wholeNumber(text: string): number {
  if (!/^\d+$/.test(text) || Number(text) === 0) throw new InvalidArgumentError("Expected a whole number above 0.");
  return Number(text);
}

/** `HOST:PORT`. Port 0 lets the system choose. */
export function address(text: string): string {
  const port = /^(?:\[[\da-f:.]+\]|[\w.-]+):(\d+)$/i.exec(text)?.[1];
  if (!(Number(port) <= 65_535)) throw new InvalidArgumentError("Expected HOST:PORT, such as 127.0.0.1:9001.");
  return text;
}
