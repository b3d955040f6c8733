import assert from "node:assert/strict";
import { join } from "node:path";
import { handNetwork } from "../../scripts/tflite_files.ts";
import { firstConfig } from "../../src/doctor/init.ts";
import { attachOperations } from "../../src/gateway/admin.ts";
import { startSim } from "../../src/servers/sim.ts";
import { site } from "../profiles/support.ts";
import { startLlama, startMlserver, startTriton } from "../support/real.ts";
import { until } from "../support/vig.ts";

Deno.test("profiles on the real Triton", async (test) => {
  await using triton = await startTriton({ args: ["--model-control-mode=explicit", "--load-model=*"] });
  await using at = await site({ grpc_endpoint: triton.grpc, model_repository: triton.repository }, { hand_lite: {} });
  const file = (name: string) => join(triton.repository, "hand_lite", name);
  const append = (name: string, text: string) => Deno.writeTextFile(file(name), text, { append: true });
  const reload = async () => {
    const response = await fetch(`http://${triton.http}/v2/repository/models/hand_lite/load`, { method: "POST" });
    assert(response.ok, await response.text());
  };
  const verdict = async () => {
    const { profiles: [{ verdict, differing, margin_percent }] } = await at.doctor();
    return [verdict, differing, margin_percent];
  };
  await append("PROVENANCE.txt", "From MediaPipe.\n");
  assert((await at.profile()).store);
  await using serve = await at.serve({}, attachOperations);

  await test.step("an edited note and a comment in config.pbtxt change nothing", async () => {
    await append("PROVENANCE.txt", "Edited.\n");
    await append("config.pbtxt", "# a comment\n");
    await reload();
    assert.deepEqual(await verdict(), ["unverified", [], 110]);
    assert.equal((await at.doctor()).result, "READY");
  });

  await test.step("swapped weights under the same version are invalid, for doctor and a running serve", async () => {
    await Deno.copyFile(await handNetwork("full"), file("1/model.tflite"));
    await reload();
    assert.deepEqual(await verdict(), ["invalid", ["artifact.digest"], 150]);
    await until(() => serve.view().variants[0].marginPercent === 150);
  });

  await test.step("a refresh through that serve makes the profile hold again", async () => {
    assert.equal((await at.profile()).through, "serve");
    assert.deepEqual(await verdict(), ["unverified", [], 110]);
    await until(() => !serve.finding("profile"));
  });

  await test.step("a changed instance count is named under resources", async () => {
    await append("config.pbtxt", "instance_group [{ count: 2, kind: KIND_CPU }]\n");
    await reload();
    assert.deepEqual(await verdict(), ["invalid", ["resources.instances"], 150]);
    await until(() => serve.finding("profile")?.message.includes("resources.instances"));
  });

  await test.step("the config that init writes passes doctor", async () => {
    await using fresh = await site({}, {});
    const { text, models } = await firstConfig(triton.grpc);
    await fresh.write("vig.yaml", text);
    assert.deepEqual([models, (await fresh.doctor()).result], [["hand_full", "hand_lite"], "READY_WITH_WARNINGS"]);
  });

  await test.step("the two real networks are interchangeable until their labels are permuted", async () => {
    const hands = (labels: string[]) => ({
      hands: {
        variants: [["hand_full", ["left", "right"]], ["hand_lite", labels]].map(([id, labels]) => ({
          id,
          backend_model: id,
          semantics: { outputs: Array(4).fill({ kind: "classification", labels }) },
        })),
      },
    });
    await using both = await site({ grpc_endpoint: triton.grpc }, hands(["left", "right"]));
    await using serve = await both.serve();
    await until(() => serve.view().chooses);
    await both.configure(hands(["right", "left"]));
    await serve.reload();
    assert(!serve.view().chooses);
  });
});

Deno.test("calibrate counts the real Triton's instances, and profile runs its sequences and streams", async () => {
  const model = (body: string, config: string) => ({
    config: `input [{ name: "x", data_type: TYPE_UINT8, dims: [1] }]\n` +
      `output [{ name: "y", data_type: TYPE_UINT8, dims: [1] }]\n${config}`,
    code: "import time\nimport numpy as np\nimport triton_python_backend_utils as t\nclass TritonPythonModel:\n" +
      "  def execute(self, requests):\n    time.sleep(0.06)\n" +
      `    answer = t.InferenceResponse([t.Tensor("y", np.zeros(1, np.uint8))])\n    ${body}\n`,
  });
  const final = "requests[0].get_response_sender().send(answer, t.TRITONSERVER_RESPONSE_COMPLETE_FINAL)";
  await using triton = await startTriton({
    models: {
      pair: model("return [answer]", "instance_group [{ count: 2, kind: KIND_CPU }]"),
      stateful: model("return [answer]", "sequence_batching {}"),
      decoupled: model(final, "model_transaction_policy { decoupled: true }"),
    },
  });
  await using at = await site({ grpc_endpoint: triton.grpc }, { pair: {} });
  assert.equal((await at.profile({ calibrate: true })).calibration?.slots, 2);
  await at.configure({ stateful: {}, decoupled: {} });
  const { failures, profiles } = await at.profile();
  assert.deepEqual([failures, profiles.map(({ p50_us }) => p50_us >= 60_000)], [[], [true, true]]);
});

Deno.test("llama.cpp's token cost is stored with a fingerprint that doctor checks", async () => {
  await using llama = await startLlama();
  const sim = await startSim([]);
  await using at = await site({ grpc_endpoint: sim.address }, {
    smollm2: { backend_endpoint: llama.url, cooperative: {} },
  });
  try {
    const { failures, profiles: [profile], calibration } = await at.profile({ calibrate: true });
    assert.deepEqual(failures, []);
    assert(profile.cost!.unit_us > 0 && calibration!.slots >= 1);
    const { result, profiles: [{ unknown }] } = await at.doctor();
    assert.deepEqual([result, unknown.includes("fingerprint")], ["READY", false]);
  } finally {
    sim.kill();
  }
});

Deno.test("init, profile and doctor work on MLServer, which has no model config", async () => {
  await using mlserver = await startMlserver();
  await using at = await site({}, {});
  await at.write("vig.yaml", (await firstConfig(mlserver.grpc, ["echo"])).text);
  assert.deepEqual((await at.profile()).failures, []);
  const { result, profiles: [{ unknown }] } = await at.doctor();
  assert.deepEqual([result, unknown.includes("resources.instances")], ["READY", true]);
});
