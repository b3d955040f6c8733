/** The artifact digest beside `openssl dgst -sha256`: `deno run -A bench/digest.ts [GIB] [FILES]`. */
import { randomFillSync } from "node:crypto";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

const ROUNDS = 3;
const MIB = 2 ** 20;

/** In a process of its own, so that its start counts and the peak of memory is its own. */
const HASH = `
  import { digestArtifact, listArtifact } from "${import.meta.resolve("../src/identity/digest.ts")}";
  await digestArtifact(await listArtifact(Deno.args[0]));
  console.log(/VmHWM:\\s*(\\d+)/.exec(Deno.readTextFileSync("/proc/self/status"))[1]);`;

async function timed(command: string, args: string[]): Promise<{ seconds: number; stdout: string }> {
  const startMs = performance.now();
  const cwd = fileURLToPath(new URL("..", import.meta.url));
  const { success, stdout } = await new Deno.Command(command, { args, cwd, stderr: "inherit" }).output();
  if (!success) throw new Error(`${command} failed`);
  return { seconds: (performance.now() - startMs) / 1000, stdout: new TextDecoder().decode(stdout) };
}

async function writeFiles(folder: string, totalBytes: number, count: number): Promise<string[]> {
  const block = randomFillSync(new Uint8Array(16 * MIB));
  const paths = Array.from({ length: count }, (_, index) => join(folder, `part${index}.bin`));
  await Deno.mkdir(folder);
  for (const path of paths) {
    using file = await Deno.create(path);
    for (let left = Math.ceil(totalBytes / count); left > 0;) left -= await file.write(block.subarray(0, left));
  }
  await timed("sync", ["-f", folder]);
  return paths;
}

const [gib = 4, files = 1] = Deno.args.map(Number);
const model = await Deno.makeTempDir();
try {
  const paths = await writeFiles(join(model, "1"), gib * 1024 * MIB, files);
  for (let round = 0; round < ROUNDS; round++) {
    const openssl = await timed("openssl", ["dgst", "-sha256", ...paths]);
    const vig = await timed(Deno.execPath(), ["eval", HASH, model]);
    console.log(
      `${gib} GiB in ${files} files: vig ${vig.seconds.toFixed(2)} s, openssl ${openssl.seconds.toFixed(2)} s,`,
      `ratio ${(vig.seconds / openssl.seconds).toFixed(2)}, peak ${Math.round(Number(vig.stdout) * 1024 / 1e6)} MB`,
    );
  }
} finally {
  await Deno.remove(model, { recursive: true });
}
