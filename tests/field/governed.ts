/** The packed `vig` with a client, and what an operator would look at. */
import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { Client } from "../../src/measure/client.ts";
import { startVig, until, VIG, writeConfig } from "../support/vig.ts";

export async function governed(endpoint: string, models: object, backend: object = {}) {
  const file = await writeConfig({ backend: { grpc_endpoint: endpoint, ...backend }, models });
  const vig = await startVig(file.path);
  const client = new Client(vig.grpc);
  const get = async (address: string, path: string) => {
    const response = await fetch(`http://${address}${path}`);
    return { ok: response.ok, text: await response.text() };
  };
  const status = async () => JSON.parse((await get(vig.admin, "/status")).text);
  return {
    ...vig,
    client,
    get,
    status,
    said: (pattern: RegExp) => until(() => pattern.test(vig.log.join("\n")), `${pattern} in the log`),
    waiting: (model: string, count: number) =>
      until(async () =>
        (await status()).models.find(({ name }: { name: string }) => name === model)?.waiting === count
      ),
    async [Symbol.asyncDispose]() {
      client.close();
      await vig.stop();
      await file[Symbol.asyncDispose]();
    },
  };
}

/** `vig backend sim` as a process that signals can kill or stall. Each of `models` is `NAME=MS`. */
export async function startSimProcess(models: string[], listen = "127.0.0.1:0") {
  const flags = ["backend", "sim", "--listen", listen, ...models.flatMap((model) => ["--model", model])];
  const child = spawn(VIG[0], [...VIG.slice(1), ...flags], { stdio: ["ignore", "pipe", "ignore"] });
  const exited = once(child, "close");
  const [line] = await Promise.race([once(createInterface(child.stdout), "line"), exited]);
  const kill = async () => void await (child.kill("SIGKILL"), exited);
  return { pid: child.pid!, address: /listening on (\S+)/.exec(line)![1], kill, [Symbol.asyncDispose]: kill };
}
