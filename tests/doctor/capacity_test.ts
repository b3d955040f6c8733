import assert from "node:assert/strict";
import { parseConfig } from "../../src/config/config.ts";
import { checkCapacity } from "../../src/doctor/capacity.ts";

function camera(rank: string, ms: number, contract: object) {
  const variants = [{ id: "main", profile: { p50_us: ms * 1000, p99_us: ms * 1050 } }];
  return { class: rank, queue: { policy: "latest" }, contract: { period_ms: 33, ...contract }, variants };
}

function capacity(models: object, untilMs = Infinity) {
  const config = parseConfig(JSON.stringify({ version: 1, backend: { grpc_endpoint: "a:1" }, models }), "vig.yaml");
  const [whole, ...each] = checkCapacity(config, {}, untilMs);
  return { whole, each, statuses: each.map(({ status }) => status) };
}

Deno.test("contracts that fit are said to hold, with each stream's rate", () => {
  const { whole, each } = capacity({ a: camera("protected", 10, { max_age_ms: 66 }) });
  assert.deepEqual([whole.status, whole.fix], ["ok", undefined]);
  assert.match(whole.message, /30 % of one slot/);
  assert.match(each[0].message, /served at 30.3 of 30.3 Hz; stale 0 ‰/);
});

Deno.test("two cameras of 19 ms on one model show 115 % and the rates that fit", () => {
  const { whole, each } = capacity({ a: camera("protected", 19, { max_age_ms: 100, streams: 2 }) });
  assert.match(whole.message, /115 %/);
  assert.match(whole.fix!, /run a at 23.7 Hz/);
  assert.match(each[0].message, /does not get every frame[^]*served at [\d.]+, [\d.]+ of 30.3 Hz; stale 0 ‰/);
  assert.equal(each[0].status, "warn");
});

Deno.test("a protected contract that cannot hold even alone fails, and the max age that it names does hold", () => {
  const { each: [{ status, fix }] } = capacity({ a: camera("protected", 19, { max_age_ms: 33 }) });
  assert.equal(status, "fail");
  const max_age_ms = Number(/needs max_age_ms: (\d+)/.exec(fix!)![1]);
  assert.deepEqual(capacity({ a: camera("protected", 19, { max_age_ms }) }).statuses, ["ok"]);
});

Deno.test("what a lower min_rate_hz would gain is said, and comes true", () => {
  const models = (contract: object) => ({
    a: camera("protected", 25, { max_age_ms: 100, ...contract }),
    b: camera("normal", 30, { period_ms: 100, max_age_ms: 250 }),
  });
  const before = capacity(models({}));
  const [, rate, gained] = /set min_rate_hz: ([\d.]+) on a: b goes from [\d.]+ to ([\d.]+) Hz/
    .exec(`${before.whole.fix} ${before.whole.message}`)!;
  const after = capacity(models({ min_rate_hz: Number(rate) }));
  assert.deepEqual(after.statuses, ["ok", "ok"]);
  assert(after.each[1].message.startsWith(`served at ${gained} `));
});

Deno.test("a longer max age is proposed only if it makes every contract hold", () => {
  const models = (max_age_ms: number) => ({
    a: camera("protected", 15, { max_age_ms: 66 }),
    b: camera("normal", 12, { max_age_ms, streams: 3 }),
  });
  const before = capacity(models(66));
  assert.deepEqual(before.statuses, ["ok", "warn"]);
  const proposed = Number(/max_age_ms: (\d+) on b/.exec(before.whole.fix!)![1]);
  assert.deepEqual(capacity(models(proposed)).statuses, ["ok", "ok"]);
  assert.doesNotMatch(capacity(models(66), 0).whole.fix!, /max_age_ms/, "with no time to simulate it");
});

Deno.test("work that fits no gap is told to run in parts", () => {
  const block = camera("best_effort", 98, { period_ms: 500, max_age_ms: 1500 });
  const { each } = capacity({ a: camera("protected", 15, { max_age_ms: 66 }), block });
  assert.match(each[1].message, /never served/);
  assert.match(each[1].fix!, /split_batch/);
});

Deno.test("a queue that keeps everything and cannot keep up is said to fall behind", () => {
  const { each } = capacity({ a: { ...camera("normal", 50, {}), queue: { policy: "never_drop" } } });
  assert.match(each[0].message, /falls behind/);
});

Deno.test("without a runtime nothing is promised", () => {
  const { whole } = capacity({ a: { contract: { period_ms: 33 } } });
  assert.deepEqual([whole.status, whole.fix], ["warn", "vig profile"]);
});
