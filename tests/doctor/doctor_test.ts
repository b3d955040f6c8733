import assert from "node:assert/strict";
import { createServer, type Socket } from "node:net";
import { once } from "node:events";
import { diagnose, type Diagnosis } from "../../src/doctor/doctor.ts";
import { attachOperations } from "../../src/gateway/admin.ts";
import { simSite, site as bareSite } from "../profiles/support.ts";

const A = { name: "a", p50Ms: 1 };
const REPOSITORY = {
  backend: { model_repository: "repo" },
  files: { "repo/a/1/weights": "one", "repo/a/config.pbtxt": "", "repo/a/PROVENANCE.txt": "" },
};

const instances = (count: number) => ({
  ...A,
  config: {
    instance_group: [{ name: "", count, gpus: [], kind: "KIND_CPU" as const, rate_limiter: null, passive: false }],
  },
});
const verdictOf = ({ profiles: [p] }: Diagnosis) => [p.verdict, p.differing, p.margin_percent];

function problem({ checks }: Diagnosis, id: string) {
  const problems = checks.filter(({ status }) => status !== "ok");
  assert(problems.every(({ fix }) => fix), "each problem has its fix");
  return problems.find((check) => check.id === id) ?? assert.fail(JSON.stringify(checks));
}

Deno.test("swapped weights are invalid under artifact.digest, offline too, and notes change nothing", async () => {
  await using site = await simSite([A], { a: {} }, REPOSITORY);
  assert.deepEqual(verdictOf(await site.doctor()), ["missing", [], 110]);
  await site.profile();
  await site.write("repo/a/PROVENANCE.txt", "edited");
  await site.write("repo/a/config.pbtxt", "# a comment");
  const fresh = await site.doctor();
  assert.deepEqual([fresh.result, ...verdictOf(fresh)], ["READY", "unverified", [], 110]);
  await site.write("repo/a/1/weights", "retrained");
  for (const offline of [false, true]) {
    const swapped = await site.doctor({ offline });
    assert.deepEqual([swapped.result, ...verdictOf(swapped)], [
      "READY_WITH_WARNINGS",
      "invalid",
      ["artifact.digest"],
      150,
    ]);
    assert.match(problem(swapped, "profile").fix!, /^vig profile -c \S+ --model a$/);
  }
});

Deno.test("a changed instance count is named under resources", async () => {
  await using site = await simSite([instances(1)], { a: {} });
  await site.profile();
  await site.restartBackend([instances(2)]);
  const diagnosis = await site.doctor();
  assert.deepEqual(verdictOf(diagnosis), ["invalid", ["resources.instances"], 150]);
  assert.match(problem(diagnosis, "profile").message, /resources.instances differs \(was 1, now 2\)/);
});

Deno.test("a profile is verified once the operator states, then and now, all that cannot be seen", async () => {
  await using site = await simSite([instances(1)], { a: {} }, REPOSITORY);
  const device = { device: "d", computeCapability: "8.7", deviceMemoryMib: 1, driver: "1", powerMode: "MAXN" };
  const stated = { ...device, libraryVersion: "10.3", partition: "none" };
  await site.profile(stated);
  assert.deepEqual(verdictOf(await site.doctor()), ["unverified", [], 110]);
  assert.deepEqual(verdictOf(await site.doctor(stated)), ["verified", [], 110]);
  assert.deepEqual(verdictOf(await site.doctor({ ...stated, driver: "2" })), ["invalid", ["device.driver"], 150]);
});

Deno.test("another cadence is reported and invalidates nothing", async () => {
  await using site = await simSite([A], { a: { contract: { period_ms: 10 } } });
  await site.profile();
  await site.configure({ a: { contract: { period_ms: 500 } } });
  const diagnosis = await site.doctor();
  assert.deepEqual(verdictOf(diagnosis), ["unverified", [], 110]);
  assert.match(problem(diagnosis, "profile_conditions").message, /period_ms differs \(was 10, now 500\)/);
});

Deno.test("doctor changes nothing and runs nothing", async () => {
  await using site = await simSite([A], { a: {} });
  await site.doctor();
  assert.deepEqual([[...Deno.readDirSync(site.folder)].map(({ name }) => name), site.runs], [["vig.yaml"], []]);
});

Deno.test("a model that the backend lacks is not ready, unless it is not approved", async () => {
  await using site = await simSite([{ name: "detector", p50Ms: 1 }], { detecter: {} });
  const diagnosis = await site.doctor();
  assert.equal(diagnosis.result, "NOT_READY");
  assert.match(problem(diagnosis, "model").fix!, /did you mean "detector"/);
  await site.configure({
    detector: { variants: [{ id: "a" }, { id: "b", backend_model: "b" }], approved_variants: ["a"] },
  });
  assert.equal((await site.doctor()).result, "READY_WITH_WARNINGS");
});

Deno.test("servers that hang are a failure, and offline none is asked", async () => {
  const sockets: Socket[] = [];
  const hung = createServer((socket) => sockets.push(socket.on("error", () => {}))).listen(0, "127.0.0.1");
  await once(hung, "listening");
  const address = `127.0.0.1:${(hung.address() as { port: number }).port}`;
  await using site = await bareSite({ grpc_endpoint: address }, {
    a: {},
    llm: { backend_endpoint: `http://${address}` },
  });
  assert.equal((await site.doctor({ offline: true })).result, "READY_WITH_WARNINGS");
  assert.equal(sockets.length, 0);
  const diagnosis = await site.doctor();
  sockets.forEach((socket) => socket.destroy());
  hung.close();
  assert.equal(diagnosis.checks.filter(({ id, status }) => id === "backend" && status === "fail").length, 2);
  assert.match(problem(diagnosis, "backend").fix!, /hangs/);
});

Deno.test("a bad config, a damaged store and an unreadable repository or key are findings", async () => {
  const backend = { model_repository: "nowhere", security: { token_file: "absent" } };
  await using site = await simSite([A], { a: {} }, { backend, files: { "vig.profiles.yaml": "{" } });
  const diagnosis = await site.doctor();
  for (const id of ["store", "artifact", "security"]) problem(diagnosis, id);
  await site.configure({ a: { clas: "high" } });
  assert.match(problem(await site.doctor(), "config").message, /vig.yaml:\d+.*did you mean "class"/);
  assert.match(problem(await diagnose(`${site.folder}/absent.yaml`), "config").fix!, /vig init/);
});

Deno.test("contracts that cannot mean what was wanted are warned of", async () => {
  const cases: [object, RegExp][] = [
    [{ class: "protected" }, /no limit to protect/],
    [{ queue: { policy: "latest" } }, /no period_ms/],
    [{ queue: { policy: "never_drop" }, contract: { period_ms: 33, max_age_ms: 66 } }, /never_drop/],
    [{ contract: { deadline_ms: 99, max_age_ms: 66 } }, /expired at 66/],
    [{ contract: { period_ms: 100, min_rate_hz: 30 } }, /has 10.0 Hz/],
    [{ contract: { min_quality: 2 } }, /min_quality 2/],
  ];
  for (const [entry, expected] of cases) {
    await using site = await bareSite({ grpc_endpoint: "127.0.0.1:1" }, { a: entry });
    assert.match(problem(await site.doctor({ offline: true }), "contract").message, expected);
  }
});

Deno.test("slots that the calibration does not bear out are warned of", async () => {
  const files = { "vig.profiles.yaml": "{version: 1, calibration: {slots: 1}}" };
  await using site = await simSite([A], { a: {} }, { backend: { slots: 2 }, files });
  assert.match(problem(await site.doctor(), "slots").message, /backend.slots is 2/);
});

Deno.test("a running serve's findings are included, each once", async () => {
  const variants = [{ id: "main", profile: { p50_us: 1, p99_us: 1 } }];
  await using site = await simSite([A], { a: { variants } });
  await using serve = await site.serve({}, attachOperations);
  serve.gateway.report({ id: "silent", status: "warn", model: "a", message: "has gone silent", fix: "look" });
  const diagnosis = await site.doctor();
  assert.match(problem(diagnosis, "silent").message, /has gone silent/);
  assert.equal(diagnosis.checks.filter(({ id }) => id === "profile").length, 1);
});

Deno.test("a load beyond the claimed validity is reported and invalidates nothing", async () => {
  const profile = { p50_us: 20_000, p99_us: 20_000, manifest: { validity: { max_occupancy_pct: 50 } } };
  const a = { contract: { period_ms: 25 }, variants: [{ id: "main", profile }] };
  await using site = await bareSite({ grpc_endpoint: "127.0.0.1:1" }, { a });
  const diagnosis = await site.doctor({ offline: true });
  assert.deepEqual(verdictOf(diagnosis), ["unverified", [], 110]);
  assert.match(problem(diagnosis, "profile_conditions").message, /max_occupancy_pct differs \(was 50, now 80\)/);
});

Deno.test("a calibration outlives a refresh, and is called outdated once the instances have changed", async () => {
  const calibration = { slots: 2, slowdowns: [{ model: "a", beside: "a", factor: 1.2 }] };
  const files = { "vig.profiles.yaml": JSON.stringify({ version: 1, calibration }) };
  await using site = await simSite([instances(2)], { a: {} }, { files });
  await site.profile();
  assert.equal((await site.doctor()).result, "READY");
  await site.restartBackend([instances(1)]);
  await site.profile();
  assert.match(problem(await site.doctor(), "slots").fix!, /^vig calibrate/);
});
