import assert from "node:assert/strict";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { invalid } from "../../src/oip/status.ts";
import { startOipServer } from "../../src/servers/oip_server.ts";
import { generativeModel } from "../../src/servers/sim_generation.ts";
import { simSite, site as bareSite } from "./support.ts";

const TWO = [{ name: "a", p50Ms: 4 }, { name: "b", p50Ms: 1 }];
const WEIGHTS = { backend: { model_repository: "repo" }, files: { "repo/a/1/weights": "one" } };

Deno.test("every variant is measured, approved or not, and the config is left alone", async () => {
  const variants = [{ id: "large", backend_model: "a" }, { id: "small", backend_model: "b" }];
  await using site = await simSite(TWO, { m: { variants, approved_variants: ["large"] } }, WEIGHTS);
  const config = await Deno.readTextFile(site.path);
  const report = await site.profile({ samples: 7 });
  const { large, small } = (await site.store()).models.m;
  assert.deepEqual([report.through, report.failures, large.samples, small.samples], ["private", [], 7, 7]);
  assert(large.p50_us >= 4000 && small.p50_us >= 1000 && large.p99_us >= large.p95_us!);
  assert.match(large.fingerprint!, /^[0-9a-f]{16}$/);
  const { revision, artifact, runtime, device } = large.manifest!;
  assert.deepEqual([revision, artifact?.bytes, runtime?.server, device], [2, 3, "vig-sim", undefined]);
  assert.match(report.profiles[1].notes[0], /no artifact digest/);
  assert(site.runs.every(({ request }) => Object.keys(request.parameters).length === 0));
  assert.equal(await Deno.readTextFile(site.path), config);
});

Deno.test("a cold first call is not measured, and the rest come at the contract's cadence", async () => {
  let calls = 0;
  const model = { name: "a", p50Ms: 1, runtimeMs: () => calls++ === 0 ? 1500 : 1 };
  await using site = await simSite([model], { a: { contract: { period_ms: 60 } } });
  const [profile] = (await site.profile({ samples: 6 })).profiles;
  assert(profile.p99_us < 1_500_000);
  const [first, , , , , last] = site.runs.slice(-6);
  assert(last.arrivalMs - first.arrivalMs > 4 * 60);
  assert.equal(profile.manifest?.measurement?.period_ms, 60);
});

Deno.test("one failed call fails the run, is named, and leaves the store as it was", async () => {
  let left = Infinity;
  const respond = () => {
    if (left-- === 0) throw invalid("out of memory");
    return [];
  };
  await using site = await simSite([TWO[0], { ...TWO[1], respond }], { a: {}, b: {} });
  await site.profile();
  const before = await site.storeText();
  left = 7;
  const { store, failures } = await site.profile();
  assert.deepEqual([store, failures.length, failures[0].model], [undefined, 1, "b"]);
  assert.match(failures[0].reason, /out of memory/);
  assert.equal(await site.storeText(), before);
});

Deno.test("a model that the backend lacks, or that changes meanwhile, fails the run", async () => {
  await using absent = await simSite(TWO, { a: {}, c: {} });
  assert.equal((await absent.profile()).failures[0].model, "c");
  assert.deepEqual([await absent.storeText(), absent.runs], [undefined, []]);

  const respond = () => site.write("repo/a/1/weights", "two").then(() => []);
  await using site: Awaited<ReturnType<typeof simSite>> = await simSite([{ ...TWO[0], respond }], { a: {} }, WEIGHTS);
  assert.match((await site.profile()).failures[0].reason, /changed while it was measured/);
  assert.equal(await site.storeText(), undefined);
});

Deno.test("a refresh keeps other models' profiles and what was declared, until told to forget", async () => {
  await using site = await simSite(TWO, { a: {}, b: {} });
  await site.profile({ device: "Orin", libraryVersion: "10.3", dataset: "yard" });
  const { b } = (await site.store()).models;
  await site.profile({ model: ["a"], libraryVersion: "10.4" });
  const { models } = await site.store();
  const { device, runtime, measurement } = models.a.main.manifest!;
  assert.deepEqual([device?.name, runtime?.library_version, measurement?.dataset], ["Orin", "10.4", "yard"]);
  assert.deepEqual(models.b, b);
  await site.profile({ forget: true });
  assert.equal((await site.store()).models.a.main.manifest?.device, undefined);
  await assert.rejects(site.profile({ model: ["aa"] }), /no model "aa"; did you mean "a"/);
});

Deno.test("two runs at once take turns, and both are kept", async () => {
  await using site = await simSite(TWO, { a: {}, b: {} });
  await Promise.all(["a", "b"].map((name) => site.profile({ model: [name] })));
  assert.deepEqual(Object.keys((await site.store()).models).sort(), ["a", "b"]);
  assert.match(site.runs.map(({ model }) => model).join(""), /^(a+b+|b+a+)$/);
});

Deno.test("an open shape is guessed with a note, and a given one is kept for the next run", async () => {
  const inputs = [{ name: "image", datatype: "UINT8", shape: [-1, 3, -1, -1] }];
  await using site = await simSite([{ name: "a", p50Ms: 1, inputs }], { a: {} });
  const sent = () => site.runs.at(-1)!.request.inputs[0].shape;
  assert.match((await site.profile()).profiles[0].notes[0], /guessed the size of image/);
  assert.deepEqual(sent(), [1, 3, 224, 224]);
  await site.profile({ shape: ["image=2,3,4,5"] });
  const [{ notes, manifest }] = (await site.profile()).profiles;
  assert.deepEqual([sent(), notes, manifest?.measurement?.batch_size], [[2, 3, 4, 5], [], 2]);
  await assert.rejects(site.profile({ shape: ["image=2,4,4,5"] }), /fits no input/);
});

Deno.test("real samples are sent in turn", async () => {
  const files = { "frames/1": "a".repeat(16), "frames/2": "b".repeat(16) };
  await using site = await simSite(TWO, { a: {}, b: {} }, { files });
  await site.profile({ input: [`a=${join(site.folder, "frames")}`] });
  const texts = (name: string) =>
    site.runs.filter(({ model }) => model === name)
      .map(({ request }) => new TextDecoder().decode(request.raw_input_contents[0]));
  assert.deepEqual([...new Set(texts("a"))], Object.values(files));
  assert(!texts("b").includes(files["frames/1"]));
  await assert.rejects(site.profile({ input: ["c=frames"] }), /names no model/);
});

Deno.test("a stateful model gets sequences of one step", async () => {
  const config = { sequence_batching: { max_sequence_idle_microseconds: 0 } };
  await using site = await simSite([{ name: "a", p50Ms: 1, config }], { a: {} });
  await site.profile();
  const { sequence_id, sequence_start, sequence_end } = site.runs[0].request.parameters;
  assert(sequence_id.int64_param && sequence_start.bool_param && sequence_end.bool_param);
});

Deno.test("the cost of a row is measured and reaches the core", async () => {
  const model = { name: "a", p50Ms: 81, rows: 8, baseMs: 1 };
  await using site = await simSite([model], { a: { split_batch: true, workload: { rows: 2 } } });
  const { failures, profiles: [{ cost, p50_us }] } = await site.profile();
  assert.deepEqual(failures, []);
  assert(cost!.unit_us > 5000 && p50_us >= 21_000);
  await using serve = await site.serve();
  assert.equal(serve.spec().quanta?.cost?.unitMs, cost!.unit_us / 1000);
});

Deno.test("a token's cost is measured on its own and in calibration, and again through a running serve", async () => {
  const model = generativeModel("llm", { baseMs: 1, unitMs: 10, contextMs: 0 }, (_, ms) => sleep(ms));
  const server = await startOipServer([model], { name: "test" });
  await using site = await bareSite({ grpc_endpoint: server.address }, { llm: { cooperative: {} } });
  try {
    const alone = await site.profile({ calibrate: true });
    await using _serve = await site.serve();
    for (const { failures, profiles } of [alone, await site.profile()]) {
      assert.deepEqual(failures, []);
      assert(profiles[0].cost!.unit_us > 5000);
    }
  } finally {
    server.kill();
  }
});
