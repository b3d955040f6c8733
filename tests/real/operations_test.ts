import assert from "node:assert/strict";
import { BypassWatch } from "../../src/gateway/watch_bypass.ts";
import { Client } from "../../src/measure/client.ts";
import { gated, startRig } from "../operations/rig.ts";
import { handModel, runPython, startTriton } from "../support/real.ts";
import { startInProcess, startVig, until, writeConfig } from "../support/vig.ts";

const camera = { class: "protected", queue: { policy: "latest" }, contract: { period_ms: 33, max_age_ms: 4000 } };
const env = { PYTHONPATH: "configs/clients", PYTHONDONTWRITEBYTECODE: "1" };

Deno.test("the Python camera never waits, names its stream and capture time, and takes drops in its stride", async () => {
  const { model, open } = gated("detector");
  await using rig = await startRig([model], { detector: camera });
  const script = `
import json, sys, time, urllib.request
import numpy as np
from camera import Camera

def wait_for(condition):
    while not condition(json.load(urllib.request.urlopen(f"http://{sys.argv[2]}/status"))["models"][0]):
        time.sleep(0.005)

errors = []
camera = Camera(sys.argv[1], "detector", "front", errors.append)
frame, start = {"INPUT": np.zeros(16, np.uint8)}, time.time_ns() // 1000
camera.send(frame, start)
wait_for(lambda model: model["running"] == 1)
for later in (1, 2, 3):
    camera.send(frame, start + later * 1000)
camera.close()
print(json.dumps([camera.counts, camera.newest().capture_unix_us - start, len(errors)]))
`;
  const client = runPython(script, [rig.grpc, rig.admin], { env: { ...env, no_proxy: "127.0.0.1" } });
  // The backend answers nothing until all four frames have been sent, so a client that waited would hang here.
  await until(async () => (await rig.status()).models[0].streams[0]?.outcomes.superseded === 2);
  open();
  assert.deepEqual(JSON.parse(await client), [{ ok: 2, superseded: 2 }, 3000, 0]);
  assert.equal((await rig.status()).models[0].streams[0].name, "front");
});

Deno.test("against Triton", async (t) => {
  const image = `{ name: "image", data_type: TYPE_UINT8, dims: [224, 224, 3] }`;
  const ensemble = `platform: "ensemble"
input [${image}]
output [{ name: "presence", data_type: TYPE_FP32, dims: [1, 1] }]
ensemble_scheduling { step [{ model_name: "hand", model_version: -1,
  input_map { key: "image", value: "image" }, output_map { key: "presence", value: "presence" } }] }`;
  await using models = await writeConfig("");
  await Deno.mkdir(`${models.folder}/pipeline/1`, { recursive: true });
  await Deno.writeTextFile(`${models.folder}/pipeline/config.pbtxt`, ensemble);
  await using triton = await startTriton({
    models: { hand: await handModel("lite", [224, 224, 3]) },
    modelFolders: [`${models.folder}/pipeline`],
  });
  const config = { backend: { grpc_endpoint: triton.grpc }, models: { hand: camera } };

  await t.step("camera.py runs as it is, and every frame is answered or dropped on purpose", async () => {
    await using file = await writeConfig(config);
    await using vig = await startVig(file.path);
    const printed = await runPython("configs/clients/camera.py", ["hand", "--url", vig.grpc, "--seconds", "1"], {
      env,
    });
    assert.match(printed, /\bok=\d+.*\nthe newest result is \d+ ms old/);
    assert.doesNotMatch(printed, /error/);
  });

  await t.step("an ensemble's steps are no bypass, but a direct call is", async () => {
    await using vig = await startInProcess(config);
    const watch = new BypassWatch(vig.gateway);
    const bypassed = async () => {
      await watch.poll();
      return vig.gateway.findings.active().filter(({ id }) => id === "bypass").map(({ model }) => model);
    };
    const call = async (address: string, model_name: string) => {
      const client = new Client(address);
      const inputs = [{ name: "image", datatype: "UINT8", shape: [224, 224, 3] }];
      await client.infer({ model_name, inputs, raw_input_contents: [new Uint8Array(224 * 224 * 3)] });
      client.close();
    };
    await bypassed();
    for (const model of ["pipeline", "hand", "pipeline"]) await call(vig.grpc, model);
    assert.deepEqual(await bypassed(), []);
    await call(triton.grpc, "pipeline");
    assert.deepEqual(await until(async () => (await bypassed()).at(0) && await bypassed()), ["pipeline"]);
  });
});
