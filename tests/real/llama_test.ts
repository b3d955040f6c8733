/** The stock `openai` client, through the governor in quanta and directly, against the real llama.cpp. */
import assert from "node:assert/strict";
import { attachOpenAi } from "../../src/gateway/openai.ts";
import { measureCost } from "../../src/gateway/quantum_cost.ts";
import { startSim } from "../../src/servers/sim.ts";
import { Client } from "../../src/measure/client.ts";
import { limitQuanta } from "../generation/support.ts";
import { runPython, startLlama } from "../support/real.ts";
import { startInProcess, until } from "../support/vig.ts";

const ASK = new URL("generation/ask_openai.py", import.meta.url).pathname;
const ask = async (url: string, requests: object[]) =>
  JSON.parse(await runPython(ASK, [url, JSON.stringify(requests)]));
const chat = (content: string) => ({ messages: [{ role: "user", content }] });

async function start(sizes: number[], args: string[] = []) {
  const llama = await startLlama({ args });
  const backend = await startSim([{ name: "detector", p50Ms: 1 }]);
  const models = { smollm2: { backend_endpoint: llama.url, cooperative: {} } };
  const vig = await startInProcess({ backend: { grpc_endpoint: backend.address }, models }, { http: "127.0.0.1:0" }, [
    attachOpenAi,
  ]);
  const quanta = limitQuanta(vig.gateway, sizes);
  const url = `http://${vig.http}`;
  const both = async (requests: object[]) => [await ask(url, requests), await ask(llama.url, requests)];
  const dispose = async () => (await vig[Symbol.asyncDispose](), backend.kill(), await llama.stop());
  return { ...vig, llama, quanta, url, both, [Symbol.asyncDispose]: dispose };
}

const PROMPTS = [
  { prompt: "The capital of France is" },
  { prompt: "def fibonacci(n):\n" },
  { prompt: "1, 1, 2, 3, 5, 8," },
  { prompt: "A warehouse robot should stop when" },
  { prompt: '{"name": "gripper", "state":' },
  { prompt: "Der Roboter fährt über die Straße und" },
  { prompt: "Le robot élève la boîte, puis" },
  { prompt: "¿Dónde está la estación? Está" },
  { prompt: "Робот видит стол и" },
  { prompt: "机器人看到了一个" },
  { prompt: "ロボットは箱を" },
  { prompt: "로봇이 상자를" },
  { prompt: "الروبوت يرى" },
  { prompt: "Το ρομπότ βλέπει" },
  { prompt: "😀🎉😀🎉" },
  chat("Say hi"),
  chat("Name three tools."),
  chat("Was ist ein Förderband?"),
  chat("Repeat: 你好，世界"),
  chat("Is 17 a prime number?"),
];

Deno.test("split and whole give the same text, finish reason and usage on 20 prompts", async () => {
  await using vig = await start([1, 2, 3]);
  const [split, whole] = await vig.both(PROMPTS.map((prompt) => ({ ...prompt, max_tokens: 24 })));
  assert.deepEqual(split, whole);
  assert(whole.every(({ text }: { text?: string }) => text) && vig.quanta.length > 10 * PROMPTS.length);
});

Deno.test("streams, stop strings across quanta, penalties and token ids come out as they do directly", async () => {
  await using vig = await start([1, 2]);
  const counting = { prompt: "1, 2, 3, 4,", max_tokens: 14 };
  const [split, whole] = await vig.both([
    { ...counting, stop: [" 6, 7"] },
    { ...counting, stop: [" 5, 9", "7"], stream: true },
    { ...counting, stop: [" 6, 7"], max_tokens: 5 },
    { prompt: "😀🎉😀🎉😀🎉", max_tokens: 9, stream: true },
    { prompt: "😀🎉😀🎉😀🎉", max_tokens: 12, stop: ["🎉🎉"] },
    { prompt: "no no no no", max_tokens: 10, frequency_penalty: 0.7, presence_penalty: 0.5 },
    { prompt: [504, 3575, 282], max_tokens: 5 },
    { ...chat("Say hi"), stream: true, stream_options: { include_usage: true } },
    { ...chat("Say hi"), max_completion_tokens: 3 },
    { ...chat("Say hi"), stop: "can I" },
  ]);
  assert.deepEqual(split, whole);
  assert.deepEqual([split[0].text, split[0].reasons], [" 5,", ["stop"]]);
});

Deno.test("what cannot be split takes one turn, and gives what it gives directly", async () => {
  await using vig = await start([1]);
  const requests = [
    { prompt: "Once upon", max_tokens: 6, temperature: 1, seed: 5 },
    { prompt: "Yes or no?", max_tokens: 12, stream: true, extra_body: { grammar: 'root ::= " maybe so"' } },
    { messages: [...chat("Hi").messages, { role: "assistant", content: "Well," }], max_tokens: 4 },
  ];
  const [governed, direct] = await vig.both(requests);
  assert.deepEqual(governed, direct);
  assert.deepEqual([governed[1].text, vig.quanta.length], [" maybe so", requests.length]);
});

Deno.test("a full context ends a generation as it does directly, and a longer prompt is refused", async () => {
  await using vig = await start([64], ["--ctx-size", "256"]);
  const [split, whole] = await vig.both(
    [250, 256].map((length) => ({ prompt: Array(length).fill(40), extra_body: { ignore_eos: true } })),
  );
  assert.deepEqual(split, whole);
  assert.deepEqual([split[0].reasons, split[1]], [["length"], { error: 400 }]);
});

Deno.test("costs are measured on llama.cpp, and its death breaks the generation but not the detector", async () => {
  await using vig = await start([8]);
  const { unitMs, contextMs } = await measureCost(vig.gateway, vig.gateway.config.models[0]);
  assert(unitMs > 0 && contextMs > 0);

  const before = vig.quanta.length;
  const answers = ask(vig.url, [{ prompt: "1,", stream: true, extra_body: { ignore_eos: true } }, { prompt: "1," }]);
  await until(() => vig.quanta.length > before + 2);
  await vig.llama.kill();
  assert.deepEqual(await answers, [{ error: "in stream" }, { error: 503 }]);
  const client = new Client(vig.grpc);
  assert.equal((await client.infer({ model_name: "detector" })).model_name, "detector");
  client.close();
});

Deno.test("a whole request that is abandoned stops, and keeps the slot until the server is idle", async () => {
  await using vig = await start([1]);
  const body = JSON.stringify({ prompt: "1,", seed: 1, ignore_eos: true, max_tokens: 2000, stream: true });
  const reader = (await fetch(`${vig.url}/v1/completions`, { method: "POST", body })).body!.getReader();
  await reader.read();
  await reader.cancel();
  await until(() => vig.quanta.length === 1);
  const [slot] = await (await fetch(`${vig.llama.url}/slots`)).json();
  assert(!slot.is_processing && [slot.next_token].flat()[0].n_decoded < 2000);
});
