import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { until } from "../support/vig.ts";
import { simSite } from "./support.ts";

const SERVED = [{ name: "large", p50Ms: 30 }, { name: "small", p50Ms: 2 }, { name: "rival", p50Ms: 5 }];

/** A camera that the large variant cannot keep up with, so that the planner has every reason to take the small one. */
function models(smallLabels: string[]) {
  const variant = (id: string, ms: number, labels: string[]) => ({
    id,
    backend_model: id,
    semantics: { outputs: [{ kind: "detections", labels }] },
    profile: { p50_us: ms * 1000, p99_us: ms * 1000 },
  });
  const variants = [variant("large", 30, ["person", "box"]), variant("small", 2, smallLabels)];
  const contract = { period_ms: 10, max_age_ms: 50 };
  return { detector: { class: "protected", queue: { policy: "latest" }, contract, variants }, rival: {} };
}

type Site = Awaited<ReturnType<typeof simSite>>;
const ran = (site: Site, name: string) => site.runs.filter(({ model }) => model === name).length;

async function load(serve: Awaited<ReturnType<Site["serve"]>>, cameras: number, done: () => boolean) {
  const calls = [];
  for (const limitMs = Date.now() + 60_000; !done() && Date.now() < limitMs; await sleep(10)) {
    for (let camera = 0; camera < cameras; camera++) {
      calls.push(serve.infer("detector", { vig_stream_id: `${camera}` }));
    }
    if (calls.length % 5 === 0) calls.push(serve.infer("rival"));
    calls.slice(-cameras - 1).forEach((call) => call.catch(() => {}));
  }
  await Promise.allSettled(calls);
  assert(done());
}

Deno.test("with the same labels, overload brings in the small variant", async () => {
  await using site = await simSite(SERVED, models(["person", "box"]));
  await using serve = await site.serve();
  await load(serve, 1, () => ran(site, "small") >= 20);
});

Deno.test("with permuted labels no load brings it in, and only a pin runs it", async () => {
  await using site = await simSite(SERVED, models(["box", "person"]));
  await using serve = await site.serve();
  for (const [round, cameras] of [1, 2, 8].entries()) {
    await load(serve, cameras, () => ran(site, "large") >= 10 * (round + 1));
  }
  assert.equal(ran(site, "small"), 0);
  assert.match(serve.finding("variants")!.message, /"large" and "small" differ in output 0, labels/);
  const { parameters } = await serve.infer("detector", { vig_variant: "small", vig_max_age_us: 60e6 });
  assert.equal(parameters.vig_variant.string_param, "small");
});

Deno.test("choice ends when a variant comes back with another signature, or a reload permutes its labels", async () => {
  await using site = await simSite(SERVED, models(["person", "box"]));
  await using serve = await site.serve();
  await until(() => serve.view().chooses);
  await site.configure(models(["box", "person"]));
  await serve.reload();
  assert(!serve.view().chooses);
  await site.configure(models(["person", "box"]));
  await serve.reload();
  assert(serve.view().chooses);
  await site.restartBackend(SERVED.map((model) => model.name === "small" ? { ...model, outputBytes: 8 } : model));
  await until(() => serve.finding("variants")?.message.includes("output 0, signature"));
  assert(!serve.view().chooses);
});
