/** The artifact digest beside `openssl dgst -sha256`, on files in the page cache. `vig`'s time is all of `doctor`'s. */
import { randomFillSync } from "node:crypto";
import { join } from "node:path";
import { run } from "../scripts/cache.ts";
import { printRatio, printTable, printTarget, quantile, timeMs } from "./rig/figures.ts";
import type { Rig } from "./rig/rig.ts";

const ROUNDS = 3;
const MIB = 2 ** 20;
const CASES = [
  { name: "4 GiB in one file", files: 1, bytes: 4096 * MIB, hasTarget: true },
  { name: "1,000 files of 64 KiB", files: 1000, bytes: 65_536 },
  { name: "10,000 files of 64 KiB", files: 10_000, bytes: 65_536 },
];

/** Runs its arguments, and prints their peak of resident memory in KiB. */
const PEAK = "import os, sys; print(os.wait4(os.spawnvp(os.P_NOWAIT, sys.argv[1], sys.argv[1:]), 0)[2].ru_maxrss)";

export default async function digest(rig: Rig): Promise<void> {
  const rows = [];
  const config = rig.config({ grpc_endpoint: "127.0.0.1:1", model_repository: "." }, { model: {} });
  const doctor = ["doctor", "--offline", "-c", config];
  for (const { name, files, bytes, hasTarget } of CASES.filter(({ name }) => rig.settings.only.test(name))) {
    const paths = await writeFiles(join(rig.folder, "model/1"), files, bytes);
    const [own, reference]: number[][] = [[], []];
    for (let round = 0; round < ROUNDS; round++) {
      reference.push(await timeMs(() => run("openssl", ["dgst", "-sha256", ...paths])));
      own.push(await timeMs(() => rig.runVig(...doctor)));
    }
    const [ownMs, referenceMs] = [own, reference].map((times) => quantile(times, 0.5));
    const output = await run(rig.settings.python, ["-c", PEAK, ...rig.settings.vig, ...doctor]);
    const peakMb = Number(output.trim().split("\n").at(-1)) * 1024 / 1e6;
    rows.push([
      name,
      ...[ownMs, referenceMs].map((ms) => ms.toFixed(0)),
      (ownMs / referenceMs).toFixed(2),
      peakMb.toFixed(0),
    ]);
    if (hasTarget) {
      printRatio(`${name} against openssl`, ownMs, referenceMs, 1.1);
      printTarget("peak memory", peakMb, 150, "MB");
    }
    await Deno.remove(join(rig.folder, "model"), { recursive: true });
  }
  await printTable(`Start to exit, median of ${ROUNDS}`, ["", "vig ms", "openssl ms", "ratio", "vig MB"], rows);
}

async function writeFiles(folder: string, count: number, bytes: number): Promise<string[]> {
  const block = randomFillSync(new Uint8Array(16 * MIB));
  const paths = Array.from({ length: count }, (_, index) => join(folder, `${index}`));
  await Deno.mkdir(folder, { recursive: true });
  for (const path of paths) {
    using file = Deno.createSync(path);
    for (let left = bytes; left > 0;) left -= file.writeSync(block.subarray(0, left));
  }
  await run("sync", ["-f", folder]);
  return paths;
}
