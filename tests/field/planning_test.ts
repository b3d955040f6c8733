/** Faults reported from the field in which the decision is the whole case. One slot. */
import assert from "node:assert/strict";
import { camera, frames, gapsMs, measured, play, profile, type Sent } from "./virtual.ts";

const sum = (numbers: number[]) => numbers.reduce((total, number) => total + number, 0);
const served = (requests: Sent[]) => requests.filter(({ outcome }) => outcome === "ok");
const between = (requests: Sent[], fromMs: number, toMs: number) =>
  requests.filter(({ startMs = NaN }) => startMs >= fromMs && startMs < toMs);

Deno.test("Backlog: the first and the last frame run, and the others hear superseded as they are replaced", () => {
  const { sent } = play({ slow: { queue: { policy: "latest" }, ...measured(50) } }, frames("slow", 10, 40), () => 50);
  assert.deepEqual(sent.map(({ outcome, endMs }) => [outcome, endMs]), [
    ["ok", 50],
    ["superseded", 20],
    ["superseded", 30],
    ["ok", 100],
  ]);
});

Deno.test("Two cameras, one model: at 115 % load neither starves", () => {
  for (const phaseMs of [0, 1, 16.5, 30]) {
    const script = [...frames("eye", 33, 10_000), ...frames("eye", 33, 10_000, () => ({ camera: 1 }), phaseMs)];
    const { of } = play({ eye: camera(19) }, script, () => 19);
    for (const each of [of("eye", 0), of("eye", 1)]) {
      assert(served(each).length > each.length / 2, `${served(each).length} of ${each.length} at phase ${phaseMs}`);
      assert(Math.max(...gapsMs(each, 66, 500, 10_000)) < 66);
    }
  }
});

Deno.test("One connection: two cameras without ids both stay fresh, and ids are asked for", () => {
  for (const phaseMs of [0.2, 3, 16.5]) {
    const unnamed = (camera: number) => () => ({ camera, told: { stream: 0, named: false } });
    const script = [...frames("eye", 33, 5000, unnamed(0)), ...frames("eye", 33, 5000, unnamed(1), phaseMs)];
    const busy = frames("other", 33, 5000, undefined, 30);
    const { of, reported } = play({ eye: camera(10), other: camera(10) }, [...script, ...busy], () => 10);
    for (const each of [0, 1]) assert.deepEqual(gapsMs(of("eye", each), 66, 1000, 5000), [], `phase ${phaseMs}`);
    assert(reported("needs_stream_ids").includes("eye"));
  }
});

Deno.test("Forgotten model: work with no contract and no profile runs, and the camera stays fresh", () => {
  const script = [...frames("eye", 33, 10_000), { model: "forgotten", atMs: 1005 }];
  const again = ({ model, endMs }: Sent) =>
    model === "forgotten" && endMs! < 9000 ? { model, atMs: endMs! + 1 } : undefined;
  const { of } = play({ eye: camera(10), forgotten: {} }, script, ({ model }) => model === "eye" ? 10 : 20, again);
  assert(served(of("forgotten")).length > 200);
  assert.equal(served(of("forgotten")).length, of("forgotten").length);
  assert.deepEqual(gapsMs(of("eye"), 66, 100, 10_000), []);
});

Deno.test("Clock step: after a jump of an hour either way, results are fresh within 1 s, and it is reported", () => {
  for (const stepMs of [3_600_000, -3_600_000]) {
    const stamped = (atMs: number) => ({ told: { wallClock: true, captureMs: atMs + (atMs < 3000 ? 0 : stepMs) } });
    const { of, reported } = play({ eye: camera(10) }, frames("eye", 33, 8000, stamped), () => 10);
    assert.deepEqual(gapsMs(of("eye"), 66, 4000, 8000), []);
    assert(reported("clock_suspect").includes("eye"));
  }
});

Deno.test("Priority: behind 100 queued jobs the detector misses nothing, and every job finishes", () => {
  const detector = { ...camera(10), contract: { period_ms: 33, deadline_ms: 33, max_age_ms: 66 } };
  const jobs = Array.from({ length: 100 }, () => ({ model: "job", atMs: 1001 }));
  const runtimeMs = ({ model }: Sent) => model === "job" ? 8 : 10;
  const { of } = play({ detector, job: measured(8) }, [...frames("detector", 33, 5000), ...jobs], runtimeMs);
  assert.deepEqual(of("detector").filter(({ outcome, atMs, endMs }) => outcome !== "ok" || endMs! - atMs > 33), []);
  assert.equal(served(of("job")).length, 100);
});

Deno.test("Outside load: when all runtimes double, background is shed and the slowdown is reported", () => {
  const models = { eye: camera(14), chores: { class: "best_effort", ...measured(12) } };
  const runtimeMs = ({ model, startMs }: Sent) => (model === "eye" ? 14 : 12) * (startMs! < 4000 ? 1 : 2);
  const again = ({ model, endMs }: Sent) =>
    model === "chores" && endMs! < 30_000 ? { model, atMs: endMs! + 1 } : undefined;
  const { of, reported } = play(
    models,
    [...frames("eye", 33, 30_000), { model: "chores", atMs: 500 }],
    runtimeMs,
    again,
  );
  const [before, after] = [1000, 6000].map((fromMs) => between(of("chores"), fromMs, fromMs + 3000).length);
  assert(before > 80 && after < before / 3, `${before} jobs before, ${after} after`);
  // Shed work is still tried now and then, to see whether the load has gone.
  assert(sum(gapsMs(of("eye"), 66, 5000, 30_000)) < 0.01 * 25_000);
  assert(reported("slowdown").includes("eye"));
});

Deno.test("Throttling: when runtimes double, the small variant takes over within 1 s and stays", () => {
  const variant = (id: string, ms: number) => ({ id, backend_model: id, profile: profile(ms) });
  const eye = { ...camera(0), variants: [variant("large", 24), variant("small", 10)] };
  const runtimeMs = ({ variant, startMs }: Sent) => [24, 10][variant!] * (startMs! < 3000 ? 1 : 2);
  const { sent } = play({ eye }, frames("eye", 33, 20_000), runtimeMs);
  assert(between(sent, 500, 3000).every(({ variant }) => variant === 0));
  // The large one is still tried now and then, or it could never come back.
  const throttled = between(sent, 4000, 20_000);
  assert(throttled.filter(({ variant }) => variant === 0).length < throttled.length / 50);
  assert(!throttled.some(({ variant }, index) => variant === 0 && throttled[index + 1]?.variant === 0));
  assert(sum(gapsMs(sent, 66, 4000, 20_000)) < 0.01 * 16_000);
});

Deno.test("Reload stall: a stall of 2 s is followed by fresh frames, not by a burst of old ones", () => {
  for (const policy of ["latest", "fifo"]) {
    const runtimeMs = ({ atMs }: Sent) => atMs < 1980 ? 10 : atMs === 1980 ? 2000 : 16;
    const { sent } = play({ eye: { ...camera(10), queue: { policy } } }, frames("eye", 33, 7000), runtimeMs);
    // One frame is sent during the stall, to learn whether it is over, and grows old inside the server.
    const ranStale = sent.filter(({ startMs, atMs }) => startMs !== undefined && startMs - atMs >= 66);
    assert(ranStale.length <= 1, `${ranStale.length} under ${policy}`);
    assert.deepEqual(gapsMs(sent, 66, 4100, 7000), [], policy);
  }
});

Deno.test("Blocking client: its frames are never held for a successor, and the backlog is said to be its own", () => {
  const eye = camera(40, 33, 2000);
  const next = ({ captureMs, endMs }: Sent) =>
    endMs! < 8000 ? { model: "eye", atMs: endMs! + 0.5, captureMs: captureMs! + 33 } : undefined;
  const { sent, reported } = play({ eye }, [{ model: "eye", atMs: 0, captureMs: 0 }], () => 40, next);
  assert.equal(served(sent).length, sent.length);
  assert.deepEqual(between(sent, 1000, Infinity).filter(({ atMs, startMs }) => startMs! - atMs > 1), []);
  assert(reported("client_backlog").includes("eye"));
});

Deno.test("One connection: once its cameras have stopped, no room is kept for them", () => {
  const unnamed = () => ({ told: { stream: 0, named: false } });
  const cameras = Array.from({ length: 8 }, (_, index) => frames("eye", 33, 1000, unnamed, index * 0.1)).flat();
  const models = { eye: camera(3), chores: measured(100) };
  const { of } = play(models, [...cameras, { model: "chores", atMs: 1000 }], ({ model }) => model === "eye" ? 3 : 100);
  assert(of("chores")[0].startMs! < 1250, `${of("chores")[0].startMs}`);
});
