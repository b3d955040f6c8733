import assert from "node:assert/strict";
import { parseConfig } from "../../src/config/config.ts";
import { coreSpec } from "../../src/config/core_spec.ts";
import { minRuntimeFindings } from "../../src/findings/min_runtime.ts";
import { quantaFindings } from "../../src/findings/quanta.ts";
import { fitCost } from "../../src/generation/cost_fit.ts";
import { ReadingSpeed } from "../../src/generation/reading_speed.ts";

const quanta = (context: number, sizes: number[]) =>
  [...sizes, ...sizes, ...sizes].map((units) => ({ units, context, ms: 6 + context / 100 + 4 * units }));

Deno.test("the fit finds base, prefill and rate, despite a cold first quantum", () => {
  const short = quanta(100, [1, 2, 4, 8]);
  short[0].ms = 900;
  assert.deepEqual(fitCost(short, quanta(500, [1, 2])), { baseMs: 6, contextMs: 0.01, unitMs: 4 });
});

Deno.test("where only one size was seen, the fit is exact for it and too high for larger ones", () => {
  assert.deepEqual(fitCost(quanta(0, [2])), { baseMs: 0, contextMs: 0, unitMs: 7 });
});

Deno.test("pieces of a prompt grow where reading is nearly free, and stay within the grant where it is not", () => {
  const settled = (msFor: (tokens: number) => number, units: number) => {
    const speed = new ReadingSpeed();
    for (let turn = 0; turn < 20; turn++) speed.record(speed.pieceFor(units), msFor(speed.pieceFor(units)));
    return speed.pieceFor(units);
  };
  assert.equal(settled((tokens) => 4 + tokens / 100, 1), 64);
  assert.equal(settled((tokens) => 25 * tokens, 1), 1);
  assert.equal(settled((tokens) => 25 * tokens, 7), 4);
});

function findingsOf(camera: object, llm: object) {
  const variants = [{ id: "main", profile: { p50_us: 19000, p99_us: 19000 } }];
  const contract = { period_ms: 33, max_age_ms: 66, ...camera };
  const models = { camera: { class: "protected", queue: { policy: "latest" }, contract, variants }, llm };
  const config = parseConfig(JSON.stringify({ version: 1, backend: { grpc_endpoint: "a:1" }, models }), "vig.yaml");
  return [...quantaFindings(config, coreSpec(config)), ...minRuntimeFindings(config)];
}

const SLOW = { cooperative: { base_cost_us: 5000, tokens_per_second: 1000 / 18 } };

Deno.test("a token that does not fit the gap is reported with the figures and the ways out", () => {
  const [{ status, message, fix }] = findingsOf({}, SLOW);
  assert.equal(status, "warn");
  assert.match(message, /needs 23 ms \(5.0 ms base \+ 18 ms for 1 token.*gap between protected frames is 14 ms/);
  assert.match(fix!, /min_rate_hz.*min_runtime/);
});

Deno.test("the min_rate_hz that the finding proposes does make room", () => {
  const [{ fix }] = findingsOf({ max_age_ms: 100 }, SLOW);
  const [, rate] = /set min_rate_hz: ([\d.]+) on camera, for a gap of 47 ms/.exec(fix!)!;
  const [{ status, message }] = findingsOf({ max_age_ms: 100, min_rate_hz: Number(rate) }, SLOW);
  assert.equal(status, "ok");
  assert.match(message, /fits a quantum of up to 2 tokens/);
});

Deno.test("min_runtime is reported with what it buys and what it costs the camera", () => {
  const promising = (budget_ms: number) =>
    findingsOf({}, { ...SLOW, contract: { min_runtime: { budget_ms, window_ms: 1000 } } });
  const [[room, modest], [, greedy]] = [promising(100), promising(700)];
  assert.match(room.message, /only in the time that min_runtime promises/);
  assert.match(modest.message, /10 % of the accelerator[^]*camera: stale 0 → 0 ‰/);
  assert.match(
    greedy.message,
    /70 % of the accelerator[^]*camera: stale 0 → [3-9]\d\d ‰[^]*llm: 0.0 → 0.[1-9] results/,
  );
  assert.deepEqual([modest.status, greedy.status], ["ok", "warn"]);
});

Deno.test("an unmeasured cost asks for a profile", () => {
  assert.equal(findingsOf({}, { cooperative: {} })[0].fix, "vig profile --model llm");
});
