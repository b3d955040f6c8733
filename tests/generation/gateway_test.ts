import assert from "node:assert/strict";
import { measureCost } from "../../src/gateway/quantum_cost.ts";
import { generationRequest, outputValues } from "../../src/generation/vllm_contract.ts";
import { Client } from "../../src/measure/client.ts";
import { GenerationClient } from "../../src/measure/generation_client.ts";
import { encodeRequest } from "../../src/oip/codec.ts";
import { startOipServer } from "../../src/servers/oip_server.ts";
import { startSim } from "../../src/servers/sim.ts";
import { startInProcess, until } from "../support/vig.ts";
import { limitQuanta, reciter } from "./support.ts";

const FAST = { baseMs: 0.1, contextMs: 0, unitMs: 0.1 };

Deno.test("an abandoned generation holds the slot until its quantum ends, and gets no further one", async () => {
  const quantum = Promise.withResolvers<void>();
  const order: string[] = [];
  const llm = {
    ...reciter({ text: "> some words", before: () => quantum.promise.then(() => order.push("quantum")) }),
    name: "llm",
  };
  const other = {
    name: "other",
    platform: "",
    inputs: [],
    outputs: [],
    infer: () => (order.push("other"), Promise.resolve([])),
  };
  const backend = await startOipServer([llm, other], { name: "test" });
  await using vig = await startInProcess({
    backend: { grpc_endpoint: backend.address },
    models: { llm: { cooperative: {} } },
  });
  limitQuanta(vig.gateway, [2]);
  const events: string[] = [];
  vig.gateway.governor.on("step", ({ type }) => events.push(type));
  const client = new Client(vig.grpc);

  const hangUp = new AbortController();
  const generation = client.infer(generationRequest("llm", "> ", {}), { signal: hangUp.signal });
  await until(() => llm.requests.length === 1);
  hangUp.abort();
  await assert.rejects(generation);
  await until(() => events.includes("cancel"));
  const next = client.infer({ model_name: "other" });
  await until(() => events.filter((type) => type === "arrive").length === 2);
  assert(!events.includes("done"));
  quantum.resolve();
  await next;
  await client.infer({ model_name: "other" });
  assert.deepEqual([order, llm.requests.length], [["quantum", "other", "other"], 1]);
  client.close();
  backend.kill();
});

Deno.test("a generation through the governor, unary or on a stream, is the one that the backend gives directly", async () => {
  const backend = await startSim([{ name: "llm", p50Ms: 0, tokenCost: FAST }]);
  await using vig = await startInProcess({
    backend: { grpc_endpoint: backend.address },
    models: { llm: { cooperative: {} } },
  });
  const quanta = limitQuanta(vig.gateway, [3]);
  const [direct, governed, unary] = [
    new GenerationClient(backend.address),
    new GenerationClient(vig.grpc),
    new Client(vig.grpc),
  ];
  const ask = { model: "llm", prompt: "1 2", tokens: 12 };
  const whole = await direct.generate(ask);
  assert.deepEqual(whole, { text: " 3 4 5 6 7 8 9 10 11 12 13 14", tokens: 12 });
  assert.deepEqual(await governed.generate(ask), whole);
  assert(quanta.length >= 4);
  assert.equal(
    outputValues(await unary.infer(generationRequest("llm", "1 2", { max_tokens: 12 }))).text_output,
    whole.text,
  );
  for (const client of [direct, governed, unary]) client.close();
  backend.kill();
});

Deno.test("costs are measured with quanta of several sizes, for tokens and for rows", async () => {
  const sizes = new Set<string>();
  const backend = await startSim([{ name: "llm", p50Ms: 0, tokenCost: { ...FAST, unitMs: 2 } }, {
    name: "rows",
    p50Ms: 8,
    rows: 4,
  }]);
  const models = { llm: { cooperative: {} }, rows: { split_batch: true } };
  await using vig = await startInProcess({ backend: { grpc_endpoint: backend.address }, models });
  vig.gateway.governor.on(
    "turn",
    ({ ticket, units }) => sizes.add(`${ticket.entry.model.name} ${units} ${ticket.probe}`),
  );
  const sample = encodeRequest("ModelInfer", {
    inputs: [{ name: "INPUT", datatype: "UINT8", shape: [1, 4] }],
    raw_input_contents: [new Uint8Array(4)],
  });
  for (const model of vig.gateway.config.models) {
    const { baseMs, unitMs } = await measureCost(vig.gateway, model, { sample });
    // A loaded machine only makes quanta slower.
    assert(baseMs + unitMs > 1, `${model.name}: ${baseMs} + ${unitMs}`);
    assert(sizes.has(`${model.name} 1 true`) && sizes.has(`${model.name} 2 true`));
  }
  backend.kill();
});
