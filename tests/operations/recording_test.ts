import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import { gunzipSync, gzipSync } from "node:zlib";
import { parseConfig } from "../../src/config/config.ts";
import { coreSpec } from "../../src/config/core_spec.ts";
import type { Event } from "../../src/core/events.ts";
import { Scheduler } from "../../src/core/scheduler.ts";
import { momentOf } from "../../src/findings/recording/moment.ts";
import { segmentsAt, segmentsOf } from "../../src/findings/recording/read.ts";
import { Recorder } from "../../src/findings/recording/recorder.ts";
import { replay } from "../../src/findings/recording/replay.ts";
import { FolderRing, MemoryRing, type Ring } from "../../src/findings/recording/ring.ts";
import { runVig, until, writeConfig } from "../support/vig.ts";
import { CAMERA, gated, send, startRig } from "./rig.ts";

/** Two cameras overload the accelerator for some seconds of virtual time. */
function record(rings: Ring[], seconds: number) {
  const contract = "queue: {policy: latest}, contract: {period_ms: 33, max_age_ms: 100}";
  const yaml =
    `{version: 1, backend: {grpc_endpoint: "b:1"}, models: {a: {class: protected, ${contract}}, b: {${contract}}}}`;
  const scheduler = new Scheduler(coreSpec(parseConfig(yaml, "vig.yaml")));
  let atMs = 0;
  const state = () => ({ models: [], checkpoint: scheduler.save() });
  const recorder = new Recorder({ clock: () => ({ atMs, unixMs: atMs }), state }, rings);
  const due: [number, Event][] = [];
  for (let id = 1, steps = 0; atMs < seconds * 1000; steps++) {
    const arrivalMs = id * 16.5 + Math.sin(id);
    const arrival: Event = { type: "arrive", id, model: id % 2, stream: id % 2, named: true, captureMs: arrivalMs - 2 };
    const candidates: [number, Event][] = [...due, [arrivalMs, arrival], [scheduler.wakeAtMs + 0.1, { type: "tick" }]];
    const next = candidates.sort((a, b) => a[0] - b[0])[0];
    const event = next[1];
    atMs = Math.max(atMs, next[0]);
    if (event === arrival) id++;
    else if (event.type === "done") due.splice(due.indexOf(next), 1);
    const actions = scheduler.handle(event, atMs);
    for (const action of actions) {
      if (action.type === "run") due.push([atMs + 20 + Math.cos(id) * 3, { type: "done", id: action.id, ok: true }]);
    }
    recorder.add({ step: { atMs, event, actions } });
    if (steps % 100 === 0) recorder.flush();
  }
  recorder.flush();
}

Deno.test("a full recorder keeps its bound, and what is left replays exactly from its checkpoints", () => {
  const [whole, bounded] = [new MemoryRing(Infinity), new MemoryRing(600_000)];
  record([whole, bounded], 240);
  assert.ok(whole.bytes().length > 600_000 && bounded.bytes().length <= 600_000);
  const segments = segmentsOf(bounded.bytes(), "memory");
  assert.ok(segments[0].header.clock.atMs > 0);
  const { difference, decisions } = replay(segments);
  assert.equal(difference, undefined);
  assert.ok(decisions > 1000);
});

Deno.test("a recording with another decision in it does not replay", () => {
  const ring = new MemoryRing(Infinity);
  record([ring], 2);
  const altered = gunzipSync(ring.bytes()).toString().replace('{"type":"run","id":1,', '{"type":"run","id":2,');
  assert.ok(replay(segmentsOf(gzipSync(altered), "altered")).difference);
});

Deno.test("a recording cut short is read as far as it goes; other files and versions are refused by name", () => {
  const ring = new MemoryRing(Infinity);
  record([ring], 5);
  const eventsIn = (bytes: Uint8Array) => replay(segmentsOf(bytes, "x")).events;
  const [all, cut] = [eventsIn(ring.bytes()), eventsIn(ring.bytes().subarray(0, -1500))];
  assert.ok(cut > all / 2 && cut < all);
  const later = gunzipSync(ring.bytes()).toString().replace('"version":1', '"version":2');
  assert.throws(() => segmentsOf(gzipSync(later), "x"), /recording x: it has format version 2/);
  for (const bytes of [Buffer.from("version: 1\n"), gzipSync("{}\n"), new Uint8Array()]) {
    assert.throws(() => segmentsOf(bytes, "x"), /cannot read the recording x/);
  }
});

Deno.test("a folder keeps its bound across restarts, and leaves other files alone", async () => {
  await using file = await writeConfig("not a recording");
  for (let start = 0; start < 3; start++) {
    const ring = new FolderRing(file.folder, 40_000, assert.ifError);
    for (let segment = 0; segment < 10; segment++) ring.add(new Uint8Array(8000), true);
    await ring.settled();
  }
  const names = [...Deno.readDirSync(file.folder)].map(({ name }) => name).sort();
  assert.deepEqual(names, [...[26, 27, 28, 29, 30].map((n) => `00000000${n}.jsonl.gz`), "vig.yaml"]);
  const warnings: string[] = [];
  assert.deepEqual([...segmentsAt(file.folder, (warning) => warnings.push(warning))], []);
  assert.equal(warnings.length, 5);
});

Deno.test("a folder that cannot be written is a finding, and requests are served", async () => {
  await using file = await writeConfig("a file, not a folder");
  await using rig = await startRig([{ name: "detector", p50Ms: 0 }], {}, { record: `${file.path}/recording` });
  await until(() => rig.log.some((line) => line.includes("kept in memory only")));
  assert.equal(await send(rig.client, "detector"), "ok");
});

Deno.test("a time of day means its latest occurrence", () => {
  const noon = new Date(2027, 0, 2, 12).getTime();
  const at = (day: number, hours: number, minutes: number, seconds: number, lengthMs: number) => {
    const fromMs = new Date(2027, 0, day, hours, minutes, seconds).getTime();
    return { fromMs, toMs: fromMs + lengthMs };
  };
  assert.deepEqual(momentOf("9:03")!(noon), at(2, 9, 3, 0, 60_000));
  assert.deepEqual(momentOf("14:03:07")!(noon), at(1, 14, 3, 7, 1000));
  assert.deepEqual(momentOf("2027-01-05 14:03")!(noon), at(5, 14, 3, 0, 60_000));
  for (const text of ["1403", "25:00", "front-17"]) assert.equal(momentOf(text), undefined);
});

Deno.test("vig explain tells why a frame was dropped, live and from a file that holds no payload", async () => {
  await using out = await writeConfig("");
  const { model, open } = gated("mapper");
  const record = `${out.folder}/recording`;
  await using rig = await startRig([model, { name: "detector", p50Ms: 1 }], { detector: CAMERA, mapper: {} }, {
    record,
  });
  const frame = (id: string, more = {}) =>
    send(rig.client, "detector", { vig_stream_id: "front", ...more }, id, "PIXELS");
  const block = send(rig.client, "mapper", { prompt: "PROMPT" }, "", "PROMPT");
  await until(async () => (await rig.status()).models[1].running === 1);
  const dropped = frame("front-1");
  await until(async () => (await rig.status()).models[0].waiting === 1);
  await new Promise((resolve) => setTimeout(resolve, 20));
  const served = frame("front-2");
  assert.equal(await dropped, "superseded");
  open();
  await Promise.all([block, served, frame("front-3", { vig_age_us: 60e6 })]);

  const live = (...args: string[]) => runVig(["explain", "--metrics", rig.admin, ...args]);
  const { stdout } = await live("front-1");
  assert.match(stdout, /^Request 2 "front-1" for detector\[front\], .*: superseded\nIt gave way to request 3, /);
  assert.match(stdout, /of its wait the accelerator\sran mapper \(normal\)/);
  assert.equal((await live("2")).stdout, stdout);
  assert.match((await live("front-3")).stdout, /60 s old on arrival, and its max age is 20 s/);
  assert.match((await live()).stdout, /detector\[front\] .* 1 superseded, .*1 ok/);
  const unknown = await live("front-9");
  assert.deepEqual([unknown.code, /no request in the recording/.test(unknown.stderr)], [1, true]);

  const saved = `${out.folder}/saved.jsonl.gz`;
  await live("--save", saved);
  assert.doesNotMatch(gunzipSync(await Deno.readFile(saved)).toString(), /PIXELS|PROMPT/);
  await rig.stop();
  const { request: { endMs } } = JSON.parse((await runVig(["explain", "--from", saved, "front-1", "--json"])).stdout);
  for (const from of [saved, record]) {
    const moment = await runVig(["explain", "--from", from, new Date(endMs).toTimeString().slice(0, 8), "--json"]);
    assert.equal(JSON.parse(moment.stdout).streams[0].outcomes.superseded, 1);
    const { code, stdout } = await runVig(["explain", "--from", from, "--replay"]);
    assert.deepEqual([code, /replayed to the same [1-9]\d* decisions/.test(stdout)], [0, true]);
  }
});
