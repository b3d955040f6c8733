/** Long jobs beside cameras over real sockets, and what the governor adds to each quantum. */
import { availableParallelism } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { Endpoint } from "../src/backend/endpoint.ts";
import { loadConfig } from "../src/config/config.ts";
import { MAX_STREAMED_TOKENS } from "../src/generation/generation.ts";
import { GenerationClient } from "../src/measure/generation_client.ts";
import { syntheticRequest } from "../src/measure/inputs.ts";
import { type SimModel, startSim } from "../src/servers/sim.ts";
import type { Figures } from "../src/sim/freshness.ts";
import { handModel, startLlama, startTriton } from "../tests/support/real.ts";
import { printTable, printTarget, quantile, timeMs } from "./rig/figures.ts";
import type { Rig } from "./rig/rig.ts";
import { outcomeOf, serveScenario } from "./rig/scenario.ts";

type Adjust = (model: SimModel) => SimModel;

export default async function (rig: Rig): Promise<void> {
  const cases = {
    usual: () => usual(rig),
    "usual-net": async () => await usual(rig, await withoutTransport()),
    gate: () => gate(rig),
    "gate-net": async () => await gate(rig, await withoutTransport()),
    llama: () => llama(rig),
    overhead: () => overhead(rig),
  };
  for (const [name, run] of Object.entries(cases)) if (rig.settings.only.test(name)) await run();
}

async function usual(rig: Rig, adjust?: Adjust): Promise<void> {
  using served = await serveScenario(rig, "generation-usual", adjust);
  const { streams: [camera, llm] } = await compare(rig, "generation-usual", served.config, 30);
  printTarget("the camera's stale time", camera.stalePermille!, 5, "‰");
  printTarget("time for a generation, of which 25 must fit 30 s", 1 / llm.resultsPerS, 30 / 25, "s");
}

async function gate(rig: Rig, adjust?: Adjust): Promise<void> {
  using served = await serveScenario(rig, "gate-split", adjust);
  const { streams } = await compare(rig, "gate-split", served.config, 30);
  const block = streams.pop()!;
  printTarget("the worst camera's stale time", Math.max(...streams.map((s) => s.stalePermille!)), 5, "‰");
  printTarget("blocks that did not finish", 100 * (1 - block.results / block.offered), 30, "%");
}

/**
 * A profile's runtimes include transport, but the simulated server adds its transport to them. This takes the round
 * trip of a call that costs nothing out of each call, so that the governor sees about what the scenario states.
 */
async function withoutTransport(): Promise<Adjust> {
  const backend = await startSim([{ name: "free", p50Ms: 0 }]);
  const endpoint = new Endpoint(backend.address);
  const request = { ...syntheticRequest(await endpoint.call("ModelMetadata", { name: "free" })), model_name: "free" };
  for (let warmUp = 0; warmUp < 300; warmUp++) await endpoint.call("ModelInfer", request);
  const times: number[] = [];
  for (let call = 0; call < 100; call++) {
    times.push(await timeMs(() => endpoint.call("ModelInfer", request)));
    await sleep(15);
  }
  endpoint.close();
  backend.kill();
  const transportMs = quantile(times, 0.5);
  console.log(`With ${transportMs.toFixed(2)} ms of transport taken out of each simulated runtime:`);
  const less = (ms: number): number => Math.max(0, ms - transportMs);
  return ({ p50Ms, p99Ms = p50Ms, baseMs = 0, tokenCost, ...model }) => ({
    ...model,
    p50Ms: less(p50Ms),
    p99Ms: less(p99Ms),
    baseMs: less(baseMs),
    tokenCost: tokenCost && { ...tokenCost, baseMs: less(tokenCost.baseMs) },
  });
}

/** A hand-landmark network on Triton at 15 Hz, while llama.cpp uses every core. */
async function llama(rig: Rig): Promise<void> {
  await using triton = await startTriton({ models: { hands: await handModel("full", [224, 224, 3]) } });
  await using llama = await startLlama({ args: ["--threads", `${availableParallelism()}`] });
  const config = rig.config({ grpc_endpoint: triton.grpc }, {
    hands: { class: "protected", queue: { policy: "latest" }, contract: { period_ms: 66, max_age_ms: 100 } },
    smollm2: { class: "best_effort", backend_endpoint: llama.url, cooperative: {}, workload: { tokens: 16 } },
  });
  console.log(await rig.runVig("profile", "-c", config, "--samples", "50"));
  await compare(rig, "SmolLM2 on llama.cpp beside hand landmarks on Triton", config, 20);
}

/** Against a client that makes the same calls itself, one after the other. */
async function overhead(rig: Rig): Promise<void> {
  const [quanta, rounds] = [32, 40];
  const backend = await startSim([{ name: "llm", p50Ms: 0, tokenCost: { baseMs: 0, contextMs: 0, unitMs: 0 } }]);
  const vig = await rig.vig(rig.config({ grpc_endpoint: backend.address }, { llm: { cooperative: {} } }));
  const [direct, governed] = [new GenerationClient(backend.address), new GenerationClient(vig.address)];
  const rows: string[][] = [];
  for (const words of [300, 3000]) {
    const ask = { model: "llm", prompt: "word ".repeat(words), stream: true };
    const chain = async (): Promise<void> => {
      let { prompt } = ask;
      for (let n = 0; n < quanta; n++) {
        prompt += (await direct.generate({ ...ask, prompt, tokens: MAX_STREAMED_TOKENS })).text;
      }
    };
    const times: [number[], number[]] = [[], []];
    for (let round = 0; round < rounds; round++) {
      times[0].push(await timeMs(chain));
      times[1].push(await timeMs(() => governed.generate({ ...ask, tokens: quanta * MAX_STREAMED_TOKENS })));
    }
    // The first half warms the compilers up.
    const [directMs, vigMs] = times.map((ms) => quantile(ms.slice(rounds / 2), 0.5) / quanta);
    rows.push([`${words} tokens`, ...[directMs, vigMs, vigMs - directMs, vigMs / directMs].map((n) => n.toFixed(2))]);
  }
  for (const client of [direct, governed]) client.close();
  backend.kill();
  const head = ["prompt", "client's own chain", "vig", "added", "ratio"];
  await printTable(`A streamed quantum of ${MAX_STREAMED_TOKENS} tokens that cost nothing, p50 in ms`, head, rows);
}

async function compare(rig: Rig, title: string, path: string, seconds: number): Promise<Figures> {
  seconds = rig.settings.seconds ?? seconds;
  const { models } = await loadConfig(path);
  const { policies } = await outcomeOf(rig, "bench", path, seconds);
  const rows = policies.flatMap(({ policy, streams }) =>
    streams.map(({ stream, stalePermille, ageP99Ms, results, offered, resultsPerS }, index) => {
      const { tokens } = models[index].workload;
      const figures = [stalePermille, ageP99Ms, tokens && tokens * resultsPerS].map((n) => n?.toFixed(1) ?? "");
      return [policy, stream, `${results} of ${offered}`, ...figures];
    })
  );
  await printTable(
    `${title}, ${seconds} s`,
    ["policy", "stream", "results", "stale ‰", "age p99 ms", "tokens/s"],
    rows,
  );
  return policies[1];
}
