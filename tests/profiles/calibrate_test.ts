import assert from "node:assert/strict";
import { simSite } from "./support.ts";

/** Long enough that a loaded machine's delays stay small beside them. */
const SERVED = [{ name: "a", p50Ms: 60 }, { name: "b", p50Ms: 40 }];

async function calibrated(options: Parameters<typeof simSite>[2]) {
  await using site = await simSite(SERVED, { a: {}, b: {} }, options);
  const { failures, calibration } = await site.profile({ calibrate: true, samples: 1 });
  assert.deepEqual(failures, []);
  await site.profile({ samples: 1, model: ["b"] });
  await using serve = await site.serve();
  const { slots, slowdowns } = serve.gateway.governor.spec;
  assert.equal(slots, calibration!.slots, "a later profile keeps it, and the planner gets it");
  const factor = (model: number, beside: number) =>
    slowdowns.find((pair) => pair.model === model && pair.beside === beside)!.factor;
  return { slots, aBesideB: factor(0, 1), bBesideA: factor(1, 0) };
}

Deno.test("calibrate tells a queue from overlap, counts the slots and finds each direction's slowdown", async () => {
  const [serial, oneWay, shared] = await Promise.all([
    calibrated({ slots: 1 }),
    calibrated({ slots: 3, slowdown: (model, beside) => model === "b" && beside === "a" ? 2.5 : 1 }),
    calibrated({ slots: 2, slowdown: () => 2 }),
  ]);
  assert.equal(serial.slots, 1);
  assert.equal(oneWay.slots, 3);
  assert(oneWay.aBesideB < 1.5 && oneWay.bBesideA > 1.7, JSON.stringify(oneWay));
  assert.equal(shared.slots, 2, "sharing time gains no throughput, but is overlap");
});
