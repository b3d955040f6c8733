/** Faults reported from the field, with stock clients on the packed `vig` in front of the real Triton. */
import assert from "node:assert/strict";
import { startTritonWith } from "../conformance/triton.ts";
import { runPython } from "../support/real.ts";
import { governed } from "./governed.ts";
import { profile } from "./virtual.ts";

const CLIENTS = new URL("stock_clients.py", import.meta.url).pathname;
const LATEST = { class: "protected", queue: { policy: "latest" } };

Deno.test("Field cases on the real Triton", async (t) => {
  await using triton = await startTritonWith(["echo", "scale", "total", "chain"]);
  type Vig = Awaited<ReturnType<typeof governed>>;
  const step = (sentence: string, models: object, beside = (_vig: Vig): unknown => undefined) =>
    t.step(sentence, async () => {
      await using vig = await governed(triton.grpc, { echo: {}, scale: {}, ...models }, { pipelining_depth: 0 });
      const name = sentence.split(":")[0].toLowerCase().replace(" ", "_");
      await Promise.all([runPython(CLIENTS, [name, vig.grpc, vig.admin, triton.grpc, `${triton.pid}`]), beside(vig)]);
      assert.doesNotMatch(vig.log.join("\n"), /waiting for the backend.*does not answer|internal error/);
    });

  await step(
    "One connection: neither of two stock clients in one process goes blind, and ids are asked for",
    { echo: { ...LATEST, contract: { period_ms: 33, max_age_ms: 10_000 } } },
    (vig) => vig.said(/vig_stream_id/),
  );
  await step("Nested models: an ensemble completes on one slot", { chain: {} });
  await step("Ordinary image: 640 × 640 × 3 FP32 crosses both ways unchanged with default settings", {});
  await step("Keepalive: pings that make Triton hang up harm neither of vig's connections", {});
  await step("Reused region: a waiting request is never answered from its successor's pixels", {});
  await step("Early unregister: it waits for the end of the request on that region", {});
  await step("Sequences: under overload the steps run in order, on one variant, and none is dropped", {
    counter: {
      ...LATEST,
      contract: { period_ms: 33, max_age_ms: 1 },
      variants: [
        { id: "large", backend_model: "total", profile: profile(50) },
        { id: "small", backend_model: "absent", profile: profile(0.5) },
      ],
    },
  });
  await step("Lost regions: after the backend restarts, the registration is replayed", {}, async (vig) => {
    await vig.said(/waiting for the backend/);
    await triton.restart();
  });
});
