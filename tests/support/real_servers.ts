/** Real servers other than Triton: MLServer and llama.cpp. */
import { join } from "node:path";
import { condaProgram, environment, PYTHON_SOURCES, smolLm } from "./real_install.ts";
import { freePort, RealServer } from "./real_process.ts";

export interface MlserverOptions {
  /** Name to Python source that defines `Model`, a subclass of `mlserver.MLModel`. Default: `echo`. */
  models?: Record<string, string>;
  /** Further entries for each named model's `model-settings.json`, such as `inputs` and `outputs`. */
  modelSettings?: Record<string, object>;
  /** Further entries for `settings.json`. */
  settings?: object;
}

/** `grpc` and `http` are `HOST:PORT`. The model `echo` answers with its inputs, under their own names. */
export async function startMlserver(
  options: MlserverOptions = {},
): Promise<RealServer & { grpc: string; http: string; repository: string }> {
  const program = join(await environment("mlserver"), "bin/mlserver");
  const models = options.models ?? { echo: await Deno.readTextFile(join(PYTHON_SOURCES, "mlserver_echo.py")) };
  const repository = await Deno.makeTempDir({ prefix: "vig-mlserver-" });
  const writeJson = (file: string, value: object) => Deno.writeTextFile(join(repository, file), JSON.stringify(value));
  for (const [name, code] of Object.entries(models)) {
    await Deno.mkdir(join(repository, name));
    await Deno.writeTextFile(join(repository, name, `model_${name}.py`), code);
    const settings = { name, implementation: `model_${name}.Model`, ...options.modelSettings?.[name] };
    await writeJson(`${name}/model-settings.json`, settings);
  }
  const [grpcPort, httpPort] = [freePort(), freePort()];
  await writeJson("settings.json", {
    host: "127.0.0.1",
    grpc_port: grpcPort,
    http_port: httpPort,
    metrics_endpoint: null,
    parallel_workers: 0,
    debug: false,
    grpc_max_message_length: 256 * 2 ** 20,
    ...options.settings,
  });
  const [grpc, http] = [grpcPort, httpPort].map((port) => `127.0.0.1:${port}`);
  return await RealServer.start({
    program,
    args: ["start", repository],
    cwd: repository,
    readyUrl: `http://${http}/v2/models/${Object.keys(models).at(-1)}/ready`,
    cleanUp: () => Deno.remove(repository, { recursive: true }),
  }, { grpc, http, repository });
}

/** `llama-server` with SmolLM2-135M-Instruct as `smollm2`: one thread, one slot. Later flags in `args` win. */
export async function startLlama(
  { args = [] }: { args?: string[] } = {},
): Promise<RealServer & { http: string; url: string }> {
  const [program, model] = await Promise.all([condaProgram("llama-server"), smolLm()]);
  const port = freePort();
  const http = `127.0.0.1:${port}`;
  const flags = { model, alias: "smollm2", host: "127.0.0.1", port, threads: 1, parallel: 1, "ctx-size": 2048 };
  return await RealServer.start({
    program,
    args: [...Object.entries(flags).flatMap(([flag, value]) => [`--${flag}`, `${value}`]), ...args],
    readyUrl: `http://${http}/health`,
  }, { http, url: `http://${http}` });
}
