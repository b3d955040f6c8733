/**
 * `deno task pack [--all] [--out FOLDER]`: one self-extracting file, made from npm alone. Writes `dist/vig` for this
 * machine; with `--all` also `vig-linux-x86_64`, `vig-linux-aarch64` and the plain bundle for Termux.
 */
import { Buffer } from "node:buffer";
import { join } from "node:path";
import writeFileAtomic from "write-file-atomic";
import project from "../deno.json" with { type: "json" };
import { BUNDLE_FLAGS, POLL_VARIABLE } from "../src/cli/self.ts";
import { type Arch, ARCHES, type BuildFlags, buildFlags, checkBuild, DIST, sha256, writeChecksums } from "./build.ts";
import { withBundle } from "./bundle.ts";
import { CACHE, installed, npmFiles, run } from "./cache.ts";

/** The script is padded to this size, so that it can state where the archives start. */
const LAUNCHER_BYTES = 4096;
const ID_DIGITS = 16;

/** The same files give the same bytes, and so the same checksum. */
async function archive(folder: string, file: string, entries: string[]): Promise<Uint8Array> {
  const reproducible = ["--sort=name", "--mtime=@0", "--owner=0", "--group=0", "--numeric-owner", "--mode=u=rwX,go=rX"];
  await run("tar", ["-czf", file, ...reproducible, "-C", folder, ...entries]);
  return await Deno.readFile(file);
}

/** The runtime is renamed, so that `ps` and `top` show `vig`. */
async function runtimeArchive(arch: Arch): Promise<Uint8Array> {
  const spec = `@deno/linux-${arch === "aarch64" ? "arm64" : "x64"}-glibc@${Deno.version.deno}`;
  const folder = await installed(`runtime-${arch}`, spec, async (folder) => {
    const files = await npmFiles(spec);
    await Deno.chmod(join(files, "deno"), 0o755);
    await archive(files, join(folder, "runtime.tar.gz"), ["--transform=s/deno/vig/", "deno"]);
  });
  return await Deno.readFile(join(folder, "runtime.tar.gz"));
}

async function selfExtracting(arch: Arch, program: Uint8Array): Promise<Buffer> {
  const runtime = await runtimeArchive(arch);
  const values: Record<string, string | number> = {
    VERSION: project.version,
    ARCH: arch,
    FLAGS: BUNDLE_FLAGS.join(" "),
    POLL_VARIABLE,
    RUNTIME_ID: sha256(runtime).slice(0, ID_DIGITS),
    RUNTIME_START: LAUNCHER_BYTES + 1,
    RUNTIME_BYTES: runtime.length,
    PROGRAM_ID: sha256(program).slice(0, ID_DIGITS),
    PROGRAM_START: LAUNCHER_BYTES + runtime.length + 1,
    PROGRAM_BYTES: program.length,
  };
  const template = await Deno.readTextFile(new URL("launcher.sh", import.meta.url));
  const launcher = Buffer.from(template.replace(/@([A-Z_]+)@/g, (_, name) => `${values[name]}`));
  return Buffer.concat([launcher, Buffer.alloc(LAUNCHER_BYTES - launcher.length, "\n"), runtime, program]);
}

export async function pack({ all, out }: BuildFlags = { all: false, out: DIST }): Promise<void> {
  const program = await withBundle((folder) => {
    const entries = [...Deno.readDirSync(folder)].map(({ name }) => name).sort();
    return archive(folder, join(folder, "program.tar.gz"), entries);
  });
  await Deno.mkdir(out, { recursive: true });
  const files: string[] = [];
  const write = async (name: string, bytes: Uint8Array, mode: number): Promise<void> => {
    files.push(join(out, name));
    await writeFileAtomic(join(out, name), bytes, { mode });
  };
  await write("vig", await selfExtracting(Deno.build.arch, program), 0o755);
  await checkBuild(files[0], { env: { VIG_CACHE_DIR: join(CACHE, "unpacked") } });
  if (all) {
    for (const arch of ARCHES) await write(`vig-linux-${arch}`, await selfExtracting(arch, program), 0o755);
    await write("vig-bundle.tar.gz", program, 0o644);
  }
  await writeChecksums(out, files);
}

if (import.meta.main) await pack(buildFlags(DIST));
