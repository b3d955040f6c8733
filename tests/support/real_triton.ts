/** The real Triton 2.51 inside the `nvidia-pytriton` wheel, on the CPU, with its Python backend. */
import { cp } from "node:fs/promises";
import { basename, join } from "node:path";
import { installed, run } from "../../scripts/cache.ts";
import { handNetwork, type HandSize } from "../../scripts/tflite_files.ts";
import { environment, PYTHON_SOURCES, runPython } from "./real_install.ts";
import { freePort, RealServer } from "./real_process.ts";

export interface TritonModel {
  /** `config.pbtxt`, without the name and the backend. */
  config: string;
  /** `model.py`, which defines `TritonPythonModel`. */
  code: string;
  /** Files to copy beside `model.py`: name to source path. */
  files?: Record<string, string>;
}

export interface TritonOptions {
  /** By name. Default, unless `modelFolders` is given: `hand_full` and `hand_lite`. Each costs about a second at start. */
  models?: Record<string, TritonModel>;
  /** Folders that hold `config.pbtxt` and `1/model.py`, copied into the repository under their own names. */
  modelFolders?: string[];
  /** Further flags for `tritonserver`. */
  args?: string[];
  oneCore?: boolean;
}

/** `grpc` and `http` are `HOST:PORT`. */
export type Triton = RealServer & { grpc: string; http: string; repository: string };

/**
 * A real hand-landmark network on one thread. Its input is `image`, UINT8 [height, width, 3] of any size unless `dims`
 * fixes it. Its outputs are `landmarks` and `world_landmarks`, FP32 [1, 63], and `presence` and `handedness`, FP32 [1, 1].
 */
export async function handModel(size: HandSize, dims: number[] = [-1, -1, 3]): Promise<TritonModel> {
  const outputs = Object.entries({ landmarks: 63, presence: 1, handedness: 1, world_landmarks: 63 })
    .map(([name, count]) => `{ name: "${name}", data_type: TYPE_FP32, dims: [1, ${count}] }`);
  return {
    config: `input [{ name: "image", data_type: TYPE_UINT8, dims: [${dims}] }]\noutput [${outputs}]\n`,
    code: await Deno.readTextFile(join(PYTHON_SOURCES, "hand_model.py")),
    files: { "model.tflite": await handNetwork(size) },
  };
}

export async function startTriton(options: TritonOptions = {}): Promise<Triton> {
  const { program, backends, env } = await unpackTriton();
  const repository = await writeRepository(options);
  const [grpcPort, httpPort] = [freePort(), freePort()];
  const sharedMemoryPrefix = `${basename(repository)}_`;
  const args = [
    `--model-repository=${repository}`,
    `--backend-directory=${backends}`,
    `--backend-config=python,shm-region-prefix-name=${sharedMemoryPrefix}`,
    "--grpc-address=127.0.0.1",
    `--grpc-port=${grpcPort}`,
    "--http-address=127.0.0.1",
    `--http-port=${httpPort}`,
    "--allow-metrics=false",
    "--exit-timeout-secs=1",
    ...options.args ?? [],
  ];
  const cleanUp = async () => {
    await Deno.remove(repository, { recursive: true });
    // A killed Triton leaves its shared memory behind.
    await run("find", ["/dev/shm", "-maxdepth", "1", "-name", `${sharedMemoryPrefix}*`, "-delete"]);
  };
  const [grpc, http] = [grpcPort, httpPort].map((port) => `127.0.0.1:${port}`);
  const readyUrl = `http://${http}/v2/health/ready`;
  return await RealServer.start({ program, args, env, readyUrl, cleanUp, oneCore: options.oneCore }, {
    grpc,
    http,
    repository,
  });
}

async function writeRepository({ models, modelFolders }: TritonOptions): Promise<string> {
  models ??= modelFolders ? {} : { hand_full: await handModel("full"), hand_lite: await handModel("lite") };
  const repository = await Deno.makeTempDir({ prefix: "vig-triton-" });
  for (const [name, { config, code, files }] of Object.entries(models)) {
    const version = join(repository, name, "1");
    await Deno.mkdir(version, { recursive: true });
    await Deno.writeTextFile(join(repository, name, "config.pbtxt"), `backend: "python"\n${config}`);
    await Deno.writeTextFile(join(version, "model.py"), code);
    for (const [file, source] of Object.entries(files ?? {})) {
      await Deno.writeFile(join(version, file), await Deno.readFile(source));
    }
  }
  for (const folder of modelFolders ?? []) await cp(folder, join(repository, basename(folder)), { recursive: true });
  return repository;
}

/** The wheel has a backend stub for each Python version, and leaves it to the launcher to put one in place. */
async function unpackTriton(): Promise<{ program: string; backends: string; env: Record<string, string> }> {
  const venv = await environment("python");
  const [packages, libraries, version] = (await runPython(
    `from sysconfig import *; print(get_path("platlib"), get_config_var("LIBDIR"), get_python_version(), sep="\\n")`,
  )).split("\n");
  const home = join(packages, "pytriton/tritonserver");
  const backends = await installed(
    "triton-backends",
    [version, await Deno.readTextFile(`${venv}.lock`)],
    async (to) => {
      const stub = join(to, "python/triton_python_backend_stub");
      await cp(join(home, "backends"), to, { recursive: true });
      await cp(join(home, "python_backend_stubs", version, basename(stub)), stub);
      await run("chmod", ["+x", stub, join(home, "bin/tritonserver")]);
    },
  );
  const env = {
    LD_LIBRARY_PATH: `${join(packages, "nvidia_pytriton.libs")}:${libraries}`,
    PATH: `${join(venv, "bin")}:${Deno.env.get("PATH")}`,
    PYTHONPATH: packages,
    PYTHONDONTWRITEBYTECODE: "1",
    OPENBLAS_NUM_THREADS: "1",
  };
  return { program: join(home, "bin/tritonserver"), backends, env };
}
