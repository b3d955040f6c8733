/** Reads what this machine says about its accelerator. It changes nothing and guesses nothing. */
import { join } from "node:path";
import { isLoopback, splitAddress } from "../oip/address.ts";
import { type Facts, known } from "./verdict.ts";

/** With a wedged driver `nvidia-smi` never returns, and `doctor` must. */
const NVIDIA_SMI_TIMEOUT_MS = 3000;

/** A driver older than 510 refuses the whole query if it names `compute_cap`, so that comes last and can be cut. */
const GPU_QUERY = ["name", "memory.total", "driver_version", "power.limit", "compute_mode", "mig.mode.current"];

/** The compute capability is a property of the chip that the device tree names. */
const TEGRA_CAPABILITY: Record<string, string> = { 210: "5.3", 186: "6.2", 194: "7.2", 234: "8.7" };

export interface ProbeOptions {
  /** Where `/proc`, `/etc` and `/var` are. */
  root?: string;
  /** The program to ask. */
  nvidiaSmi?: string;
}

export async function probeHardware({ root = "/", nvidiaSmi = "nvidia-smi" }: ProbeOptions = {}): Promise<Facts> {
  const jetson = await probeJetson(root);
  // A Jetson's nvidia-smi, where there is one, knows less than its files do.
  return Object.keys(jetson).length ? jetson : probeGpus(nvidiaSmi);
}

/** Only reads a few small files, so it may be called often: the power mode changes while a robot runs. */
export async function probeJetson(root = "/"): Promise<Facts> {
  const [model, compatible, release, status, modes] = await Promise.all(
    [
      "proc/device-tree/model",
      "proc/device-tree/compatible",
      "etc/nv_tegra_release",
      "var/lib/nvpmodel/status",
      "etc/nvpmodel.conf",
    ].map((path) => Deno.readTextFile(join(root, path)).catch(() => "")),
  );
  const chip = /nvidia,tegra(\d+)/.exec(compatible)?.[1];
  const l4t = /^# R(\d+) .*?REVISION: ([\d.]+)/.exec(release);
  if (!chip && !l4t) return {};
  const mode = /pmode:0*(\d+)/.exec(status)?.[1];
  const modeName = mode && new RegExp(`^<\\s*POWER_MODEL\\s+ID=${mode}\\s+NAME=([^\\s>]+)`, "m").exec(modes)?.[1];
  return known({
    "device.name": model.replaceAll("\0", "").trim(),
    "device.compute_capability": chip && TEGRA_CAPABILITY[chip],
    "device.driver": l4t ? `L4T ${l4t[1]}.${l4t[2]}` : undefined,
    "device.power_mode": modeName ?? (mode && `mode ${mode}`),
  });
}

/** Whether `HOST:PORT` or `http://HOST:PORT` is this machine. The probe says nothing about any other. */
export function isLocal(endpoint: string): boolean {
  const { host } = splitAddress(endpoint);
  if (isLoopback(endpoint) || ["0.0.0.0", "::", Deno.hostname()].includes(host)) return true;
  try {
    return Deno.networkInterfaces().some(({ address }) => address === host);
  } catch {
    // A service that may not open netlink sockets cannot list its addresses.
    return false;
  }
}

async function probeGpus(program: string): Promise<Facts> {
  const signal = AbortSignal.timeout(NVIDIA_SMI_TIMEOUT_MS);
  const csv = await query(program, [...GPU_QUERY, "compute_cap"], signal) ?? await query(program, GPU_QUERY, signal);
  const rows = (csv ?? "").trim().split("\n").map((line) => line.split(",").map((cell) => cell.trim()));
  // Which of several GPUs the server uses cannot be seen, so only what they share is known.
  const [name, memory, driver, watts, computeMode, mig, capability] = rows[0].map((cell, column) =>
    rows.every((row) => row[column] === cell) && !/^(\[.*\]|N\/A)$/.test(cell) ? cell : undefined
  );
  if (rows[0].length < GPU_QUERY.length) return {};
  return known({
    "device.name": name,
    "device.compute_capability": capability,
    "device.memory_mib": /^\d+$/.test(memory ?? "") ? Number(memory) : undefined,
    "device.driver": driver,
    "device.power_mode": Number(watts) > 0 ? `${Math.round(Number(watts))} W` : undefined,
    "resources.partition": mig === "Enabled" ? "mig" : computeMode?.toLowerCase(),
  });
}

async function query(program: string, columns: string[], signal: AbortSignal): Promise<string | undefined> {
  if (signal.aborted) return undefined;
  const args = [`--query-gpu=${columns.join(",")}`, "--format=csv,noheader,nounits"];
  // A process stuck in the driver ignores the signal that the timeout sends it.
  const timedOut = new Promise<undefined>((resolve) => signal.addEventListener("abort", () => resolve(undefined)));
  try {
    const run = new Deno.Command(program, { args, stdin: "null", stderr: "null", signal }).output();
    const output = await Promise.race([run, timedOut]);
    return output?.success ? new TextDecoder().decode(output.stdout) : undefined;
  } catch {
    return undefined;
  }
}
