import assert from "node:assert/strict";
import { stripVTControlCharacters } from "node:util";
import { timeline } from "../../src/cli/demo_timeline.ts";
import { StatusError } from "../../src/oip/status.ts";
import { type SimModel, type SimRun, startSim } from "../../src/servers/sim.ts";
import { newTrace } from "../../src/sim/trace.ts";
import { runVig, startVig, writeConfig } from "../support/vig.ts";

/** Its max age is so long that no load on the machine makes it stale. */
const CAMERA = { queue: { policy: "latest" }, contract: { period_ms: 50, max_age_ms: 60_000 } };

async function setUp(model: Partial<SimModel> = {}) {
  const runs: SimRun[] = [];
  const sim = await startSim([{ name: "net", p50Ms: 2, inputBytes: 4, ...model }], { onRun: (run) => runs.push(run) });
  const config = await writeConfig({
    backend: { grpc_endpoint: sim.address },
    models: { camera: { ...CAMERA, variants: [{ id: "small", backend_model: "net" }] } },
  });
  const bench = (...flags: string[]) => runVig(["bench", "-c", config.path, "--seconds", "1", ...flags]);
  const dispose = () => (sim.kill(), config[Symbol.asyncDispose]());
  return { ...config, sim, runs, bench, [Symbol.asyncDispose]: dispose };
}

Deno.test("bench says when no governor is needed, sends the user's sample, and leaves only its report", async () => {
  await using rig = await setUp();
  await Deno.writeFile(`${rig.folder}/sample`, new Uint8Array([1, 2, 3, 4]));
  const { code, stdout } = await rig.bench(
    "--json",
    "--input",
    `${rig.folder}/sample`,
    "--html",
    `${rig.folder}/r.html`,
  );
  assert.equal(code, 0);
  const { verdict, policies } = JSON.parse(stdout);
  assert.equal(verdict.kind, "not_needed");
  for (const { streams: [{ offered, variants }] } of policies) assert.ok(offered === 20 && variants.small > 0);
  assert.ok(rig.runs.every(({ request }) => `${[...request.raw_input_contents[0]]}` === "1,2,3,4"));
  assert.match(await Deno.readTextFile(`${rig.folder}/r.html`), /You do not need a governor/);
  assert.deepEqual([...Deno.readDirSync(rig.folder)].map(({ name }) => name).sort(), ["r.html", "sample", "vig.yaml"]);
});

Deno.test("bench gives no verdict where calls fail", async () => {
  let calls = 0;
  await using rig = await setUp({
    respond() {
      if (++calls === 2) throw new StatusError({ code: 13, message: "out of memory" });
      return [];
    },
  });
  const { code, stdout } = await rig.bench();
  assert.equal(code, 1);
  assert.match(stdout, /calls failed under keep-newest: out of memory[^]*No verdict/);
});

Deno.test("bench sends nothing while vig serve governs the backend, and names a backend that is away", async () => {
  await using rig = await setUp();
  {
    await using _serve = await startVig(rig.path);
    assert.match((await rig.bench()).stderr, /stop vig serve/);
    assert.equal(rig.runs.length, 0);
  }
  rig.sim.kill();
  const { code, stderr } = await rig.bench();
  assert.equal(code, 1);
  assert.ok(stderr.includes(`cannot ask ${rig.sim.address} about model "net"`), stderr);
});

Deno.test("bench drives a language model that the config does not cut into quanta", async () => {
  await using rig = await setUp({ tokenCost: { baseMs: 1, contextMs: 0, unitMs: 0.1 } });
  const { code, stdout, stderr } = await rig.bench("--json");
  assert.equal(code, 0, stderr);
  for (const { streams: [{ results }] } of JSON.parse(stdout).policies) assert.ok(results > 0);
});

Deno.test("the demo owns up to its simulated accelerator, and fits 80 columns", async () => {
  const { code, stdout } = await runVig(["demo", "--seconds", "1"]);
  assert.equal(code, 0);
  assert.match(
    stdout,
    /accelerator is simulated[^]*Direct[^]*Governed[^]*obstacles +protected +100 ms +[\d.]+ % +[\d.]+ %/,
  );
  // A warning about a loaded machine may be wider.
  for (const line of stdout.split("\n").filter((line) => !line.startsWith("WARN"))) assert.ok(line.length <= 80, line);
});

Deno.test("a timeline shows whose work ran, and the stale time between results", () => {
  const camera = { label: "cam", model: 0, stream: 0, class: "high" as const, maxAgeMs: 40, phaseMs: 0, jitterMs: 0 };
  const trace = newTrace("vig", [camera], 80);
  trace.runs.push({ stream: 0, startMs: 0, endMs: 20, obsolete: false });
  trace.streams[0].deliveries.push({ captureMs: 0, deliveredMs: 20 }, { captureMs: 50, deliveredMs: 60 });
  assert.deepEqual(stripVTControlCharacters(timeline(trace, { fromMs: 0, toMs: 80 }, 8)).split("\n"), [
    "  accelerator  cc      ",
    "  cam          ··██··██",
  ]);
});
