import assert from "node:assert/strict";
import { findServe } from "../../src/config/lock.ts";
import { until } from "../support/vig.ts";
import { simSite } from "./support.ts";

const A = { name: "a", p50Ms: 1 };
const WEIGHTS = { backend: { model_repository: "repo" }, files: { "repo/a/1/weights": "one" } };
/** So slow that no real run outlasts it, and the margin has no other cause to move. */
const SLOW = { p50_us: 1e6, p99_us: 1e9 };
const withProfile = (profile: object) => ({ a: { variants: [{ id: "main", profile }] } });

Deno.test("a contradicted profile serves with 40 more points of margin, which then relax slowly", async () => {
  await using site = await simSite([A], withProfile({ ...SLOW, fingerprint: "00000000000000ff" }));
  await using serve = await site.serve();
  const margin = () => serve.view().variants[0].marginPercent;
  await until(() => margin() === 150);
  assert.match(serve.finding("profile")!.message, /invalid: fingerprint differs[^]*150 % margin instead of 110 %/);
  for (let call = 0; call < 20; call++) await serve.infer("a");
  assert(margin() < 150 && margin() >= 145, `${margin()}`);
});

Deno.test("a profile that cannot be checked is warned of, and its margin is unchanged", async () => {
  await using site = await simSite([A], withProfile(SLOW));
  await using serve = await site.serve();
  await serve.infer("a");
  assert.match(serve.finding("profile")!.message, /unverified: it has no fingerprint/);
  assert.equal(serve.view().variants[0].marginPercent, 110);
});

Deno.test("swapped weights are flagged without a restart, and a refresh clears that", async () => {
  await using site = await simSite([A], { a: {} }, WEIGHTS);
  await site.profile();
  await using serve = await site.serve();
  await site.write("repo/a/1/weights", "two");
  await until(() => serve.finding("profile")?.message.includes("artifact.digest"));
  assert.equal(serve.view().variants[0].marginPercent, 150);
  await site.profile();
  await until(() => !serve.finding("profile"));
  assert(!serve.spec().variants[0].contradicted);
});

Deno.test("a backend that comes back with another model is checked again", async () => {
  await using site = await simSite([A], { a: {} });
  await site.profile();
  await using serve = await site.serve();
  await serve.infer("a");
  assert(!serve.spec().variants[0].contradicted);
  await site.restartBackend([{ ...A, outputBytes: 8 }]);
  await until(() => serve.spec().variants[0].contradicted);
});

Deno.test("requests are served while the files are still being hashed", async () => {
  await using site = await simSite([A], withProfile({ ...SLOW, manifest: { artifact: { digest: "other" } } }), WEIGHTS);
  // A hole of a tebibyte takes no room, and a quarter of an hour to hash.
  await Deno.truncate(`${site.folder}/repo/a/1/weights`, 2 ** 40);
  await using serve = await site.serve();
  await serve.infer("a");
  assert(!serve.spec().variants[0].contradicted);
});

Deno.test("a damaged store stops nothing, and the last good one stays in force", async () => {
  await using site = await simSite([A], { a: {} }, { files: { "vig.profiles.yaml": "version: 9" } });
  await using serve = await site.serve();
  await serve.infer("a");
  assert(serve.finding("store"));
  await site.write("vig.profiles.yaml", "{version: 1, models: {a: {main: {p50_us: 7000, p99_us: 8000}}}}");
  await until(() => serve.spec().variants[0].runtime?.p50Ms === 7 && !serve.finding("store"));
  await site.write("vig.profiles.yaml", "{");
  await until(() => serve.finding("store"));
  assert.equal(serve.spec().variants[0].runtime?.p50Ms, 7);
});

Deno.test("learned runtimes survive a restart, those of unnamed models too", async () => {
  await using site = await simSite([{ name: "a", p50Ms: 5 }, { name: "unnamed", p50Ms: 5 }], { a: {} });
  {
    await using first = await site.serve();
    assert.equal(first.spec().variants[0].runtime, undefined);
    for (const name of ["a", "unnamed"]) await first.infer(name);
  }
  await using second = await site.serve();
  second.gateway.catalog.admit("unnamed");
  assert([0, 1].every((model) => second.spec(model).variants[0].runtime!.p50Ms >= 5));
  assert.equal(await site.storeText(), undefined);
});

Deno.test("serve publishes its doors while it runs, and a second one on the config says so and serves", async () => {
  await using site = await simSite([A], { a: {} });
  const first = await site.serve();
  await using second = await site.serve();
  await second.infer("a");
  assert.match(second.finding("lock")!.message, /another vig serve/);
  assert.equal((await findServe(site.path))?.admin, first.addresses.admin);
  await first[Symbol.asyncDispose]();
  await until(async () => (await findServe(site.path))?.admin === second.addresses.admin);
});
