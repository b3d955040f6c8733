/** `deno task test [ARGS]`: installs what the tests need, packs `dist/vig`, and runs `deno test ARGS`. */
import { dirname } from "node:path";
import { stripVTControlCharacters } from "node:util";
import { installEverything } from "../tests/support/real.ts";
import { ROOT } from "./cache.ts";
import { installDebianPackages } from "./debian.ts";
import { pack } from "./pack.ts";

await installDebianPackages();
await Promise.all([installEverything(), pack()]);

const tests = new Deno.Command(Deno.execPath(), {
  // Types are `deno check`'s job, in .ci/run.
  args: ["test", "-A", "--no-check", "--parallel", ...Deno.args],
  cwd: ROOT,
  env: { PATH: `${dirname(Deno.execPath())}:${Deno.env.get("PATH")}:/usr/sbin` },
  stdout: "piped",
}).spawn();
const [shown, kept] = tests.stdout.tee();
const [report, { success }] = await Promise.all([
  new Response(kept).text(),
  tests.status,
  shown.pipeTo(Deno.stdout.writable, { preventClose: true }),
]);

const summaries = stripVTControlCharacters(report).matchAll(/^(?:ok|FAILED) \| (\d+) passed.*?\| (\d+) failed/gm);
const [, passed = 0, failed = 0] = [...summaries].at(-1) ?? [];
// A file that does not load fails the run without failing a test.
console.log(`${passed} passed, ${success ? failed : Math.max(1, Number(failed))} failed`);
Deno.exit(success ? 0 : 1);
