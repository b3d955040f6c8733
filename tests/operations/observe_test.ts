import assert from "node:assert/strict";
import { parseConfig } from "../../src/config/config.ts";
import { type ObservedModel, proposalOf } from "../../src/findings/proposal.ts";
import { proposalText } from "../../src/findings/proposal_text.ts";
import { runVig, until } from "../support/vig.ts";
import { CAMERA, gated, send, startRig } from "./rig.ts";

const seen = (name: string, period_ms: number, p50_ms: number, more: Partial<ObservedModel> = {}): ObservedModel => ({
  ...{ name, period_ms, p50_ms, p99_ms: p50_ms * 1.1, class: "normal", droppable: true, requests: 300 },
  ...{ pattern: "periodic", streams: 1, measured_alone: true, ...more },
});
const load = (text: string) => parseConfig(`version: 1\nbackend: {grpc_endpoint: "b:1"}\n${text}`, "vig.yaml");

Deno.test("a proposal is a config that loads, and shows the gain where the accelerator is overloaded", () => {
  const models = [
    seen("de: #tector\n", 33.31, 15),
    seen("depth", 100, 40, { streams: 2 }),
    seen("chat", 12, 12, { pattern: "closed_loop" }),
  ];
  const proposal = proposalOf({ slots: 1, overlaps: false, models });
  const [detector, depth, ...others] = load(proposalText(proposal)).models;
  assert.deepEqual([detector.name, detector.class, detector.contract.period_ms], ["de: #tector\n", "protected", 33.3]);
  assert.deepEqual([depth.class, depth.queue.policy, depth.contract.streams, others], ["normal", "latest", 2, []]);
  const { vig, "keep-newest": careful } = proposal.models[0].simulated;
  assert.ok(vig.stale_permille! < careful.stale_permille! / 5);
});

Deno.test("a proposal claims no gain where there is room, and keeps what the config says", () => {
  const models = [
    seen("a", 33, 2),
    seen("b", 50, 2, { class: "high", max_age_ms: 400 }),
    seen("log", 40, 1, { droppable: false }),
  ];
  const [a, b, log] = proposalOf({ slots: 1, overlaps: false, models }).models;
  assert.deepEqual(Object.values(a.simulated).map((arm) => arm.stale_permille), [0, 0, 0]);
  assert.deepEqual([a.entry!.class, b.entry!.class, b.entry!.contract.max_age_ms, log.entry], [
    "normal",
    "high",
    400,
    undefined,
  ]);
  assert.match(proposalText(proposalOf({ slots: 1, overlaps: false, models: [] })), /Nothing to propose/);
});

Deno.test("observing drops nothing, counts what passes, and proposes when asked and when it stops", async () => {
  await using rig = await startRig([{ name: "detector", p50Ms: 2 }], { detector: CAMERA }, { observe: true });
  const ancient = { vig_stream_id: "front", vig_age_us: 60e6 };
  const outcomes = await Promise.all(Array.from({ length: 20 }, () => send(rig.client, "detector", ancient)));
  assert.deepEqual(new Set(outcomes), new Set(["ok"]));
  assert.equal((await rig.status()).observed!.models[0].requests, 20);
  assert.match((await runVig(["explain", "--proposal", "--metrics", rig.admin])).stdout, /# detector: 20 requests/);
  await rig.stop();
  assert.match(rig.log.at(-1)!, /# detector: 20 requests/);
});

Deno.test("a backend that answers out of order is taken to overlap, and the proposal asks for calibration", async () => {
  const { model, open } = gated("slow");
  await using rig = await startRig([model, { name: "quick", p50Ms: 0 }], {}, { observe: true });
  const slow = send(rig.client, "slow");
  await until(async () => (await rig.status()).models[0]?.running === 1);
  for (let call = 0; call < 6; call++) await send(rig.client, "quick");
  assert.equal((await rig.status()).observed!.overlaps, false);
  open();
  await slow;
  assert.match(proposalText(proposalOf((await rig.status()).observed!)), /run vig calibrate/);
});
