/** The OpenAI-style routes in front of a server that is not llama.cpp. The real one is in tests/real. */
import assert from "node:assert/strict";
import { attachOpenAi } from "../../src/gateway/openai.ts";
import { startInProcess } from "../support/vig.ts";

async function start(answer: (body: Record<string, unknown>) => Response) {
  const seen: Record<string, unknown>[] = [];
  const server = Deno.serve({ hostname: "127.0.0.1", port: 0, onListen() {} }, async (request) => {
    if (!request.url.endsWith("/v1/completions")) return new Response("", { status: 404 });
    seen.push(await request.json());
    return answer(seen.at(-1)!);
  });
  const llm = {
    backend_endpoint: `http://127.0.0.1:${server.addr.port}`,
    cooperative: { max_total_tokens: 50 },
    variants: [{ id: "q8", backend_model: "theirs" }],
  };
  const config = { backend: { grpc_endpoint: `127.0.0.1:${server.addr.port}` }, models: { llm, detector: {} } };
  const vig = await startInProcess(config, { http: "127.0.0.1:0" }, [attachOpenAi]);
  const post = (body: unknown) =>
    fetch(`http://${vig.http}/v1/completions`, {
      method: "POST",
      body: typeof body === "string" ? body : JSON.stringify(body),
    });
  const dispose = async () => (await vig[Symbol.asyncDispose](), await server.shutdown());
  return { ...vig, seen, post, server, [Symbol.asyncDispose]: dispose };
}

const events = (...data: object[]) => new Response(data.map((item) => `data: ${JSON.stringify(item)}\n\n`).join(""));

Deno.test("a server that takes no token ids gets the request whole, capped, and under its own name for the model", async () => {
  await using vig = await start(() => Response.json({ model: "theirs", choices: [{ text: "hi" }] }));
  const outcomes: unknown[] = [];
  vig.gateway.governor.on("outcome", ({ model, status }) => outcomes.push([model, status.code]));
  const answer = await (await vig.post({ model: "any", prompt: "p", max_tokens: 900, vig_stream_id: 3 })).json();
  assert.deepEqual(answer, { model: "any", choices: [{ text: "hi" }], vig_variant: "q8" });
  assert.deepEqual(vig.seen, [{ model: "theirs", prompt: "p", max_tokens: 50 }]);
  assert.deepEqual(outcomes, [["llm", 0]]);
});

Deno.test("a stream ends in [DONE] only if the server finished it", async () => {
  const delta = { choices: [{ text: "a", finish_reason: null }] };
  await using vig = await start(({ prompt }) =>
    prompt === "whole" ? events(delta, { choices: [{ text: "", finish_reason: "stop" }] }) : events(delta)
  );
  assert.match(
    await (await vig.post({ prompt: "whole", stream: true })).text(),
    /"a".*\n\n.*"stop".*\n\ndata: \[DONE\]\n\n$/,
  );
  assert.match(
    await (await vig.post({ prompt: "cut", stream: true })).text(),
    /"a".*\n\ndata: {"error".*broken_chain.*\n\n$/,
  );
});

Deno.test("the server's own error passes through unchanged", async () => {
  await using vig = await start(() => new Response('{"error":{"message":"no"}}', { status: 422 }));
  const response = await vig.post({ prompt: "p", stream: true });
  assert.deepEqual([response.status, await response.text()], [422, '{"error":{"message":"no"}}']);
});

Deno.test("a bad request is refused in OpenAI's form, and never reaches the server", async () => {
  await using vig = await start(() => Response.json({}));
  const cases: [unknown, number, RegExp][] = [
    ["{", 400, /not a JSON object/],
    [[], 400, /not a JSON object/],
    [{ max_tokens: 1.5 }, 400, /max_tokens/],
    [{ vig_max_age: 1 }, 400, /did you mean "vig_max_age_us"/],
    [{ vig_variant: null }, 400, /must be a string/],
    [{ model: "detector" }, 404, /vig serves llm/],
    [{ prompt: "p", vig_age_us: 5000, vig_max_age_us: 1000 }, 409, /^stale/],
  ];
  for (const [body, status, message] of cases) {
    const response = await vig.post(body);
    assert.match((await response.json()).error.message, message);
    assert.equal(response.status, status);
  }
  assert.deepEqual(vig.seen, []);
});

Deno.test("/v1/models lists the models that these routes serve", async () => {
  await using vig = await start(() => Response.json({}));
  const get = async (path: string) => await (await fetch(`http://${vig.http}/v1/models${path}`)).json();
  assert.deepEqual((await get("")).data, [await get("/llm")]);
  assert.equal((await get("/llm")).id, "llm");
  assert.match((await get("/detector")).error.message, /unknown model/);
});
