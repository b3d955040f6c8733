import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { ROOT } from "../../scripts/cache.ts";
import { BUNDLE_FLAGS } from "../../src/cli/self.ts";
import { freePort, run, startTflite, temporaryFolder, tfliteLibrary } from "../support/real.ts";
import { RealServer } from "../support/real_process.ts";
import { writeConfig } from "../support/vig.ts";
import { differenceFromLitert } from "../tflite/support.ts";

const task = (args: string[], env = {}) => run(Deno.execPath(), ["task", ...args], { cwd: ROOT, env });

Deno.test("a release from `pack --all`", async (t) => {
  await using release = temporaryFolder();
  const cwd = release.path;
  await task(["pack", "--all", "--out", cwd]);

  await t.step("has a checksum for each file", async () => {
    const files = ["vig", "vig-linux-x86_64", "vig-linux-aarch64", "vig-bundle.tar.gz"];
    const checked = await run("sha256sum", ["--check", "SHA256SUMS"], { cwd, env: { LC_ALL: "C" } });
    assert.equal(checked, files.map((file) => `${file}: OK\n`).join(""));
  });

  await t.step("says so when started on the wrong architecture", async () => {
    const foreign = join(cwd, `vig-linux-${Deno.build.arch === "x86_64" ? "aarch64" : "x86_64"}`);
    await assert.rejects(run(foreign, ["--version"]), new RegExp(`copy vig-linux-${Deno.build.arch} here`));
  });

  await t.step("answers an inference on aarch64 under qemu, as governor and as TFLite server", async () => {
    const program = join(cwd, "vig-linux-aarch64");
    const env = { VIG_EMULATOR: "qemu-aarch64-static -L /usr/aarch64-linux-gnu", VIG_CACHE_DIR: join(cwd, "cache") };
    assert.match(await run(program, ["--version"], { env }), /aarch64/);
    const library = await tfliteLibrary("aarch64");
    await using backend = await startTflite([program], { models: { hand_lite: "lite" }, library, env });
    await using config = await writeConfig({
      backend: { grpc_endpoint: backend.grpc, inference_timeout_ms: 300_000 },
      models: { hand_lite: { class: "protected" } },
    });
    const [grpc, admin] = [freePort(), freePort()].map((port) => `127.0.0.1:${port}`);
    const args = ["serve", "-c", config.path, "--listen", grpc, "--metrics", admin];
    await using _governor = await RealServer.start({ program, args, env, readyUrl: `http://${admin}/readyz` }, {});
    assert.ok(await differenceFromLitert(grpc, "lite") <= 1e-3);
  });

  await t.step("has a plain bundle that serves TFLite on a Deno of the user's own", async () => {
    await run("tar", ["-xzf", "vig-bundle.tar.gz", "--one-top-level=bundle"], { cwd });
    await using server = await startTflite([Deno.execPath(), "run", ...BUNDLE_FLAGS, join(cwd, "bundle/main.js")]);
    assert.ok(await differenceFromLitert(server.grpc, "lite") <= 1e-3);
  });
});

Deno.test("`compile` delivers nothing when the executable that Deno wrote is not vig", async () => {
  await using out = temporaryFolder();
  // With Deno itself as the base runtime, `deno compile` embeds the program and succeeds, but the result is only Deno.
  await assert.rejects(task(["compile", "--out", out.path], { DENORT_BIN: Deno.execPath() }), /is not vig .*"deno /);
  assert.equal(existsSync(join(out.path, `vig-linux-${Deno.build.arch}`)), false);
});
