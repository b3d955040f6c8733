import assert from "node:assert/strict";
import type { TurnRecord } from "../../src/gateway/governor.ts";
import { WARMUP_CALLS } from "../../src/measure/sampling.ts";
import { until } from "../support/vig.ts";
import { simSite } from "./support.ts";

const TWO = [{ name: "a", p50Ms: 2 }, { name: "b", p50Ms: 1 }];

for (const security of [{}, { token_file: "tokens" }]) {
  const name = `beside a serve ${"token_file" in security ? "with" : "without"} tokens`;
  Deno.test(`${name}, live runtimes are used and only the rest is sent, through it`, async () => {
    await using site = await simSite(TWO, { a: {}, b: {} }, { backend: { security }, files: { tokens: "secret" } });
    await using serve = await site.serve();
    const turns: TurnRecord[] = [];
    serve.gateway.governor.on("turn", (turn) => turns.push(turn));
    for (let call = 0; call < 20; call++) await serve.infer("a");

    const { through, profiles: [a, b] } = await site.profile({ samples: 10 });
    const live = [a, b].map(({ manifest }) => manifest?.measurement?.live_samples);
    assert.deepEqual([through, live, b.samples], ["serve", [17, 0], 10]);
    assert.equal(turns.length, site.runs.length, "nothing went around the governor");
    assert(turns.slice(20).every(({ ticket }) => ticket.probe && ticket.entry.model.name === "b"));
    await until(() => serve.spec(1).variants[0].runtime?.p50Ms === b.p50_us / 1000);
  });
}

Deno.test("runtimes from before a change of weights are not passed off as the new ones'", async () => {
  const options = { backend: { model_repository: "repo" }, files: { "repo/a/1/weights": "one" } };
  await using site = await simSite(TWO, { a: {} }, options);
  await using serve = await site.serve();
  await site.profile();
  for (let call = 0; call < 20; call++) await serve.infer("a");
  await site.write("repo/a/1/weights", "two");
  assert.equal((await site.profile()).profiles[0].manifest?.measurement?.live_samples, 0);
});

Deno.test("a variant that serve may not run is skipped, and keeps its profile", async () => {
  const variants = [{ id: "large", backend_model: "a" }, { id: "small", backend_model: "b" }];
  await using site = await simSite(TWO, { m: { variants, approved_variants: ["large"] } });
  await site.profile();
  const { small } = (await site.store()).models.m;
  await using _serve = await site.serve();
  const { store, skipped } = await site.profile();
  assert(store);
  assert.deepEqual([skipped[0].variant, (await site.store()).models.m.small], ["small", small]);
});

Deno.test("a probe that never gets room is reported as not measured", async () => {
  const gate = Promise.withResolvers<[]>();
  const served = [{ ...TWO[0], respond: () => gate.promise }, TWO[1]];
  const profile = { p50_us: 60e6, p99_us: 60e6 };
  const models = { a: { variants: [{ id: "main", profile }] }, b: {} };
  await using site = await simSite(served, models, { backend: { inference_timeout_ms: 300, pipelining_depth: 0 } });
  await using serve = await site.serve();
  await assert.rejects(serve.infer("a"), /backend_timeout/);
  const { store, skipped, failures } = await site.profile({ model: ["b"] });
  gate.resolve([]);
  assert.deepEqual([store, failures], [undefined, []]);
  assert.match(skipped[0].reason, /no room/);
});

Deno.test("nothing is sent through a serve that only observes, and calibrate refuses any serve", async () => {
  await using site = await simSite(TWO, { a: {} });
  await using _serve = await site.serve({ observe: true });
  assert.match((await site.profile()).skipped[0].reason, /--observe/);
  await assert.rejects(site.profile({ calibrate: true }), /Stop serve first/);
  assert.deepEqual(site.runs, []);
});

Deno.test("a measurement stops when a serve starts, instead of going around it", async () => {
  let serve: Promise<AsyncDisposable> | undefined;
  const respond = () => (serve ??= site.serve()).then(() => []);
  await using site: Awaited<ReturnType<typeof simSite>> = await simSite([{ ...TWO[0], respond }], { a: {} });
  const { failures } = await site.profile();
  await using _serve = await serve!;
  assert.match(failures[0].reason, /serve has started/);
  assert(site.runs.length <= WARMUP_CALLS, "the warm-up is one series");
});

Deno.test("a serve with an older config is not asked to measure another model in its place", async () => {
  await using site = await simSite(TWO, { a: {} });
  await using _serve = await site.serve();
  await site.configure({ a: { variants: [{ id: "main", backend_model: "b" }] } });
  assert.match((await site.profile()).failures[0].reason, /SIGHUP/);
});
