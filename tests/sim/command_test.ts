import assert from "node:assert/strict";
import { runVig, writeConfig } from "../support/vig.ts";
import { scenarioPath } from "./support.ts";

Deno.test("vig simulate compares five policies and writes its report", async () => {
  await using scratch = await writeConfig("");
  const html = `${scratch.folder}/report.html`;
  const { stdout } = await runVig([
    "simulate",
    "-c",
    scenarioPath("variants"),
    "--seconds",
    "2",
    "--json",
    "--html",
    html,
  ]);
  const { policies, verdict } = JSON.parse(stdout);
  assert.deepEqual(policies.map(({ policy }: { policy: string }) => policy), [
    "direct",
    "keep-newest",
    "priority",
    "deadline",
    "vig",
  ]);
  assert.equal(verdict.kind, "not_needed");
  assert.match(await Deno.readTextFile(html), /<svg/);
});

Deno.test("vig simulate names a model that it must leave out, and fails if that is every model", async () => {
  const backend = { grpc_endpoint: "127.0.0.1:8001" };
  await using config = await writeConfig({ backend, models: { unknown: {} } });
  const failed = await runVig(["simulate", "-c", config.path]);
  assert.equal(failed.code, 1);
  assert.match(failed.stderr, /vig profile/);
  const known = { variants: [{ id: "main", profile: { p50_us: 9000, p99_us: 9900 } }] };
  await config.write({ backend, models: { unknown: {}, known } });
  assert.match((await runVig(["simulate", "-c", config.path, "--seconds", "1"])).stdout, /WARN {2}unknown {2}left out/);
});
