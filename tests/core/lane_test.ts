import assert from "node:assert/strict";
import { MAX_HELD_BACK } from "../../src/core/lane.ts";
import { Class, Overflow, Policy } from "../../src/core/spec.ts";
import { MAX_STREAMS } from "../../src/core/streams.ts";
import { camera, Driver, model, spec, variant } from "./support.ts";

Deno.test("A request with no contract and no profile runs at once on an idle accelerator", () => {
  assert.deepEqual(new Driver([camera(10), model()]).arrive(0, 1), ["run 1"]);
});

Deno.test("Frames are ordered by capture, not by arrival, and only within their stream", () => {
  const core = new Driver([model(50, { policy: Policy.Latest })]);
  core.arrive(0);
  core.arrive(20);
  assert.deepEqual(core.arrive(21, 0, { captureMs: 10 }), ["superseded 3"]);
  assert.deepEqual(core.arrive(22, 0, { stream: 1 }), []);
  assert.deepEqual(core.done(50, 1), ["run 2"]);
});

Deno.test("A stamp from the future never orders a lane, and its answer is marked", () => {
  const core = new Driver([model(50, { policy: Policy.Latest })]);
  core.arrive(0);
  core.arrive(10, 0, { captureMs: 1e7, wallClock: true });
  assert.deepEqual(core.arrive(20, 0, { captureMs: 5, wallClock: true }), ["superseded 2"]);
  core.arrive(30, 0, { captureMs: 1e7, wallClock: true });
  core.done(50, 1);
  assert.deepEqual(core.actions.at(-1), { type: "run", id: 4, variant: 0, captureMs: 30, clockSuspect: true });
});

Deno.test("One old stamp is stale, and does not displace the fresh frame that waits", () => {
  const core = new Driver([camera(10)]);
  core.arrive(0);
  core.arrive(2);
  assert.deepEqual(core.arrive(3, 0, { captureMs: -3_600_000, wallClock: true }), ["stale 3"]);
  assert.deepEqual(core.done(10, 1), ["run 2"]);
});

Deno.test("A stamp that stands still is never taken for a clock", () => {
  const core = new Driver([camera(10)]);
  for (let id = 1; id <= 50; id++) {
    assert.deepEqual(core.arrive(id * 33, 0, { captureMs: -60_000, wallClock: true }), [`stale ${id}`]);
  }
});

Deno.test("isStale is true only where the arrival is refused, and leaves a doubtful clock to the core", () => {
  const core = new Driver([camera(10), model(10, { maxAgeMs: 66, policy: Policy.NeverDrop })]);
  const frame = { type: "arrive" as const, id: 1, model: 0, stream: 0, named: true, captureMs: -100 };
  assert(core.scheduler.isStale(frame, 0));
  assert.deepEqual(core.send(0, frame), ["stale 1"]);
  for (const other of [{ captureMs: -5 }, { model: 1 }, { ordered: true }, { captureMs: -1e7, wallClock: true }]) {
    assert(!core.scheduler.isStale({ ...frame, ...other }, 0), JSON.stringify(other));
  }
});

Deno.test("Work is discarded on its median and its max age, never on its p99 or its deadline", () => {
  const core = new Driver([model(20, { maxAgeMs: 50, deadlineMs: 5, variants: [variant(20, 200)] })]);
  core.arrive(0);
  core.arrive(0);
  core.arrive(0);
  assert.deepEqual(core.done(25, 1), ["run 2"]);
  assert.deepEqual(core.send(30), ["stale 3"]);
});

Deno.test("never_drop keeps expired work, and so does a sequence under latest", () => {
  const cases = [[Policy.NeverDrop, false], [Policy.Latest, true]] as const;
  for (const [policy, ordered] of cases) {
    const core = new Driver([model(20, { policy, maxAgeMs: 30 })]);
    for (const atMs of [0, 1, 2]) core.arrive(atMs, 0, { ordered });
    assert.deepEqual([core.done(100, 1), core.done(200, 2)], [["run 2"], ["run 3"]]);
  }
});

Deno.test("A full lane refuses the new request or the oldest, as configured", () => {
  for (const [overflow, refused] of [[Overflow.RejectNew, 4], [Overflow.RejectOldest, 2]] as const) {
    const core = new Driver([model(50, { capacity: 2, overflow })]);
    for (const atMs of [0, 1, 2]) core.arrive(atMs);
    assert.deepEqual(core.arrive(3), [`queue_full ${refused}`]);
  }
});

Deno.test("Back-pressure holds calls open beyond the capacity, up to a bound", () => {
  const core = new Driver([model(50, { capacity: 2, overflow: Overflow.Backpressure })]);
  const heard = Array.from({ length: MAX_HELD_BACK + 4 }, () => core.arrive(0)).flat();
  assert.deepEqual(heard, ["run 1", `queue_full ${MAX_HELD_BACK + 4}`]);
});

Deno.test("The stream table is bounded, and streams beyond it are still served in order", () => {
  const core = new Driver([camera(1, { capacity: 1000, maxAgeMs: undefined })]);
  const count = MAX_STREAMS + 20;
  for (let stream = 0; stream < count; stream++) core.arrive(0, 0, { stream });
  assert.equal(core.scheduler.view(0).models[0].streams.length, MAX_STREAMS);
  const ran = new Set([1]);
  for (let atMs = 1, id = 1; ran.size < count && atMs < 5000; atMs++) {
    const [next] = id ? core.done(atMs, id) : core.send(atMs);
    id = next ? Number(next.split(" ")[1]) : 0;
    if (id) ran.add(id);
  }
  assert.equal(ran.size, count);
});

Deno.test("A client's timeout is enforced while it waits and while it runs, but frees no slot", () => {
  const core = new Driver([model(100)]);
  core.arrive(0, 0, { timeoutAtMs: 30 });
  core.arrive(1, 0, { timeoutAtMs: 20 });
  core.arrive(2);
  assert.deepEqual([core.send(20), core.send(30), core.send(99)], [["deadline 2"], ["deadline 1"], []]);
  assert.deepEqual(core.done(100, 1), ["run 3"]);
});

Deno.test("A cancelled quantum holds its slot to the end, and has no successor", () => {
  const core = new Driver([model(undefined, { quanta: { minUnits: 1 } }), model(5)]);
  core.arrive(0, 0, { work: { units: 64, context: 0 } });
  core.send(5, { type: "cancel", id: 1 });
  assert.deepEqual(core.arrive(6, 1), []);
  assert.deepEqual(core.done(80, 1, { units: 1, rest: { units: 63, context: 0 } }), ["run 2"]);
  assert.deepEqual(core.done(85, 2), []);
});

Deno.test("While an endpoint is down its requests are refused, and the other endpoint's are not", () => {
  const core = new Driver([model(10), model(10, { endpoint: 1 })]);
  for (const model of [0, 0, 1]) core.arrive(0, model);
  assert.deepEqual(core.send(1, { type: "endpoint", endpoint: 1, up: false }), ["backend_unavailable 3"]);
  assert.deepEqual(core.arrive(2, 1), ["backend_unavailable 4"]);
  core.send(3, { type: "endpoint", endpoint: 1, up: true });
  assert.deepEqual(core.arrive(4, 1), []);
});

Deno.test("A hung run loses its slot to guarded work, and its model is held back until it ends", () => {
  const core = new Driver([model(10, { class: Class.Protected }), model(20, { endpoint: 1 })]);
  core.arrive(0, 1);
  core.arrive(1, 1);
  core.arrive(2, 0);
  assert.deepEqual([core.send(499), core.send(501)], [[], ["quarantine 1", "run 3"]]);
  assert.deepEqual(core.done(510, 3), []);
  assert.deepEqual(core.done(700, 1), ["run 2"]);
  assert.equal(core.scheduler.view(700).models[1].variants[0].p50Ms, 20);
});

Deno.test("With no guarded work waiting, a run far beyond its usual time keeps its slot and its client", () => {
  const core = new Driver([model(1)], { inferenceTimeoutMs: 10_000 });
  core.arrive(0);
  assert.deepEqual(core.arrive(5000), []);
  assert.deepEqual(core.send(10_001), ["backend_timeout 1", "quarantine 1"]);
});

Deno.test("A long queue that moves keeps its requests beyond the inference timeout", () => {
  const core = new Driver([model(60)], { inferenceTimeoutMs: 100 });
  for (let i = 0; i < 5; i++) core.arrive(0);
  for (let id = 1; id < 5; id++) assert.deepEqual(core.done(id * 60, id), [`run ${id + 1}`]);
});

Deno.test("The likely next request is staged while the slot is busy", () => {
  const core = new Driver([model(50), model(10, { class: Class.High })]);
  core.arrive(0);
  core.arrive(1);
  core.arrive(10, 1);
  core.send(20);
  assert.deepEqual(core.actions.filter(({ type }) => type === "stage"), [{ type: "stage", id: 2 }, {
    type: "stage",
    id: 3,
  }]);
});

Deno.test("With a pipelining depth the next request is handed over just before the running one ends", () => {
  const core = new Driver([model(50)], { pipeliningDepth: 1 });
  for (const atMs of [0, 1, 2]) core.arrive(atMs);
  assert.deepEqual([core.send(40), core.send(49), core.done(50, 1), core.send(99)], [[], ["run 2"], [], ["run 3"]]);
  core.done(100, 2);
  assert.equal(core.scheduler.view(100).models[0].variants[0].p50Ms, 50);
});

Deno.test("Several slots fill at once, except with a no_corun pair or two steps of one sequence", () => {
  const core = new Driver([model(10), model(10), model(10)], { slots: 4, noCorun: [[0, 1]] });
  assert.deepEqual([core.arrive(0, 0), core.arrive(0, 1)], [["run 1"], []]);
  assert.deepEqual([core.arrive(0, 2, { ordered: true }), core.arrive(0, 2, { ordered: true })], [["run 3"], []]);
  assert.deepEqual([core.done(10, 1), core.done(10, 3)], [["run 2"], ["run 4"]]);
});

Deno.test("When only observing, everything runs at once, and only runs that were alone teach a runtime", () => {
  const core = new Driver([camera()], { observe: true });
  assert.deepEqual([core.arrive(0, 0, { captureMs: -500 }), core.arrive(1)], [["run 1"], ["run 2"]]);
  core.done(40, 1);
  core.done(80, 2);
  assert.deepEqual(core.serve([7]).p50Ms, 7);
});

Deno.test("A new spec keeps what waits, what runs and what was learned", () => {
  const core = new Driver([model()]);
  core.serve([7, 7, 7]);
  core.arrive(5000);
  core.arrive(5001);
  assert.deepEqual(core.send(5002, { type: "configure", spec: spec([model(), model(3)]) }), []);
  assert.deepEqual(core.done(5007, 4), ["run 5"]);
  assert.equal(core.scheduler.view(0).models[0].variants[0].p50Ms, 7);
});
