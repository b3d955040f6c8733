/** A governor with its operations attached, in this process, before a simulated accelerator. */
import { spawnSync } from "node:child_process";
import { attachOperations } from "../../src/gateway/admin.ts";
import type { GatewayOptions } from "../../src/gateway/gateway.ts";
import type { Attachment } from "../../src/gateway/serve.ts";
import type { GatewayStatus } from "../../src/gateway/status.ts";
import { Client } from "../../src/measure/client.ts";
import { statusOf } from "../../src/oip/status.ts";
import { toParameters } from "../../src/oip/tensors.ts";
import { type SimModel, startSim } from "../../src/servers/sim.ts";
import { startInProcess } from "../support/vig.ts";

export const CAMERA = {
  class: "protected",
  queue: { policy: "latest" },
  contract: { period_ms: 33, max_age_ms: 20_000 },
};

/** Resolves to `ok`, or to the reason for the refusal. */
export function send(client: Client, model: string, parameters = {}, id = "", text = "pixels") {
  const bytes = new TextEncoder().encode(text);
  return client.infer({
    model_name: model,
    id,
    parameters: toParameters(parameters),
    inputs: [{ name: "INPUT", datatype: "UINT8", shape: [bytes.length] }],
    raw_input_contents: [bytes],
  }).then(() => "ok", (error) => statusOf(error).reason ?? "error");
}

export async function startRig(
  simulated: SimModel[],
  models: object,
  options: Partial<GatewayOptions> = {},
  attach: Attachment = attachOperations,
) {
  const sim = await startSim(simulated);
  const vig = await startInProcess({ backend: { grpc_endpoint: sim.address }, models }, options, [attach]);
  const client = new Client(vig.grpc);
  const get = async (path: string) => {
    const response = await fetch(`http://${vig.admin}${path}`);
    return { code: response.status, text: await response.text() };
  };
  return {
    ...vig,
    sim,
    client,
    get,
    status: async (): Promise<GatewayStatus> => JSON.parse((await get("/status")).text),
    async [Symbol.asyncDispose]() {
      client.close();
      await vig[Symbol.asyncDispose]();
      sim.kill();
    },
  };
}

/** A model whose calls end only once `open` has been called. */
export function gated(name: string) {
  const { promise, resolve: open } = Promise.withResolvers<void>();
  const respond = () => promise.then(() => []);
  return { model: { name, p50Ms: 0, respond } satisfies SimModel, open };
}

export function tool(command: string, args: string[], input?: string) {
  const { status, stdout, stderr, error } = spawnSync(command, args, { input, encoding: "utf8" });
  if (error) throw error;
  return { code: status, text: stdout + stderr };
}
