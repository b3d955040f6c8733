import { join } from "node:path";
import { stringify } from "yaml";
import { loadConfig } from "../../src/config/config.ts";
import { readStore, storePath } from "../../src/config/store.ts";
import { diagnose, type DoctorOptions } from "../../src/doctor/doctor.ts";
import type { GatewayOptions } from "../../src/gateway/gateway.ts";
import { attachProfiles } from "../../src/gateway/profiles.ts";
import { type Attachment, startGateway } from "../../src/gateway/serve.ts";
import { Client } from "../../src/measure/client.ts";
import { type ProfileOptions, runProfile } from "../../src/measure/profile.ts";
import { toParameters } from "../../src/oip/tensors.ts";
import { type SimModel, type SimOptions, type SimRun, startSim } from "../../src/servers/sim.ts";
import { folderWith } from "../identity/support.ts";

/** A config in a folder of its own, and the commands on it. */
export async function site(backend: object, models: object, files: Record<string, string> = {}) {
  const folder = await folderWith(files);
  const path = join(folder.path, "vig.yaml");
  const configure = (models: object) => folder.write("vig.yaml", stringify({ version: 1, backend, models }));
  await configure(models);
  return {
    ...folder,
    folder: folder.path,
    path,
    configure,
    store: () => readStore(path),
    storeText: () => Deno.readTextFile(storePath(path)).catch(() => undefined),
    doctor: (options?: DoctorOptions) => diagnose(path, { hardwareProbe: false, ...options }),
    profile: async (options?: ProfileOptions) =>
      runProfile(await loadConfig(path), { samples: 5, hardwareProbe: false, ...options }),
    serve: (options?: Partial<GatewayOptions>, ...attachments: Attachment[]) => serve(path, options, attachments),
  };
}

/** A site on a simulated backend, whose every run is in `runs`. */
export async function simSite(
  served: SimModel[],
  models: object,
  { backend = {}, files = {}, ...options }: SimOptions & { backend?: object; files?: Record<string, string> } = {},
) {
  const runs: SimRun[] = [];
  const start = (served: SimModel[], listen?: string) =>
    startSim(served.map((model) => ({ inputBytes: 16, ...model })), { ...options, listen, onRun: (r) => runs.push(r) });
  let sim = await start(served);
  const at = await site({ grpc_endpoint: sim.address, ...backend }, models, files);
  return {
    ...at,
    runs,
    address: sim.address,
    async restartBackend(served: SimModel[]) {
      sim.kill();
      sim = await start(served, sim.address);
    },
    async [Symbol.asyncDispose]() {
      sim.kill();
      await at[Symbol.asyncDispose]();
    },
  };
}

async function serve(path: string, options: Partial<GatewayOptions> = {}, attachments: Attachment[]) {
  const log: string[] = [];
  const all = { listen: "127.0.0.1:0", metrics: "127.0.0.1:0", log: (line: string) => log.push(line), ...options };
  const running = await startGateway(await loadConfig(path), all, [attachProfiles, ...attachments]);
  const { gateway, addresses: { local } } = running;
  const client = new Client(local.grpc, local);
  return {
    ...running,
    log,
    client,
    view: (model = 0) => gateway.governor.scheduler.view(performance.now()).models[model],
    spec: (model = 0) => gateway.governor.spec.models[model],
    finding: (id: string) => gateway.findings.active().find((finding) => finding.id === id),
    infer: (model_name: string, parameters: Parameters<typeof toParameters>[0] = {}) =>
      client.infer({
        model_name,
        parameters: toParameters(parameters),
        inputs: [{ name: "INPUT", datatype: "UINT8", shape: [16] }],
        raw_input_contents: [new Uint8Array(16)],
      }),
    async [Symbol.asyncDispose]() {
      client.close();
      await gateway.close();
    },
  };
}
