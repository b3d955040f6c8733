/**
 * `deno task compile [--all] [--out FOLDER]`: executables from `deno compile`, in `dist/compiled/`. Deno downloads its
 * base runtime for this from its own servers; `deno task pack` needs only npm.
 */
import { join } from "node:path";
import { BUNDLE_FLAGS } from "../src/cli/self.ts";
import { ARCHES, buildFlags, checkBuild, DIST, writeChecksums } from "./build.ts";
import { withBundle } from "./bundle.ts";
import { run } from "./cache.ts";

const { all, out } = buildFlags(join(DIST, "compiled"));
const foreign = all ? ARCHES.filter((arch) => arch !== Deno.build.arch) : [];
await Deno.mkdir(out, { recursive: true });

const files = await withBundle(async (folder) => {
  const built: string[] = [];
  // The bundle's imports are hidden from Deno's analysis.
  const chunks = [...Deno.readDirSync(folder)].map(({ name }) => `--include=${name}`);
  // This machine's comes first: nothing is left in `out` unless that one has run.
  for (const arch of [Deno.build.arch, ...foreign]) {
    const [candidate, file] = [folder, out].map((parent) => join(parent, `vig-linux-${arch}`));
    const target = `--target=${arch}-unknown-linux-gnu`;
    const flags = [...BUNDLE_FLAGS, ...chunks, "--no-check", target, "-o", candidate];
    await run(Deno.execPath(), ["compile", ...flags, "main.js"], { cwd: folder });
    if (arch === Deno.build.arch) await checkBuild(candidate);
    await Deno.copyFile(candidate, file);
    built.push(file);
  }
  return built;
});
await writeChecksums(out, files);
for (const arch of foreign) console.log(`Not run: vig-linux-${arch}. Try its --version on an ${arch} machine.`);
