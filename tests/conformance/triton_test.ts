import assert from "node:assert/strict";
import { condaProgram, run, runPython } from "../support/real.ts";
import { startVig, writeConfig } from "../support/vig.ts";
import { answersOf, answersThroughVig, compare, parseAnswer } from "./compare.ts";
import { startTritonWith } from "./triton.ts";

const onBothDoors = (...groups: string[]) => groups.flatMap((group) => [`grpc ${group}`, `http ${group}`]);
const ANYWHERE = [
  ...onBothDoors("core", "versions", "inference", "sequences", "regions", "repository", "only"),
  "grpc streams",
];
const WITH_HTTP_ENDPOINT = onBothDoors("configs", "settings");

/** Triton's two doors word this differently, and vig's REST door speaks to its gRPC door. */
const REWORDED = [
  "http inference: error: a decoupled model without a stream",
];

Deno.test("Every tritonclient call gives the same answer through vig as on the real Triton", async (t) => {
  await using triton = await startTritonWith();
  const backend = { grpc_endpoint: triton.grpc, http_endpoint: triton.http };
  const direct = await answersOf(triton, [...ANYWHERE, ...WITH_HTTP_ENDPOINT]);

  await t.step("with every model in the config", async (t) => {
    const models = { echo: { class: "high" }, scale: { class: "protected" }, total: {}, words: {}, chain: {} };
    await compare(
      t,
      direct,
      await answersThroughVig({ backend, models }, [...ANYWHERE, ...WITH_HTTP_ENDPOINT]),
      REWORDED,
    );
  });

  await t.step("with none of them in the config, and no http_endpoint", async (t) => {
    const config = { backend: { grpc_endpoint: triton.grpc }, models: { other: {} } };
    await compare(t, direct, await answersThroughVig(config, ANYWHERE), REWORDED);
  });

  await t.step("under a name that only vig knows", async (t) => {
    const models = { logical: { variants: [{ id: "only", backend_model: "scale" }] } };
    const renamed = JSON.parse(JSON.stringify(direct), function (_key, value) {
      // The instance group bears the model's name too, and keeps it.
      return value === "scale" && !("kind" in this) ? "logical" : value;
    });
    const groups = [...onBothDoors("core", "versions", "configs", "only"), "grpc streams"];
    await compare(t, renamed, await answersThroughVig({ backend, models }, groups, "logical"), REWORDED);
  });

  await using file = await writeConfig({ backend, models: { echo: {} } });
  await using vig = await startVig(file.path);

  await t.step("grpcurl gets the same answers", async () => {
    const grpcurl = await condaProgram("grpcurl");
    const flags = [
      "-plaintext",
      "-import-path",
      new URL("../../proto", import.meta.url).pathname,
      "-proto",
      "inference.proto",
    ];
    const request = {
      model_name: "scale",
      inputs: [{ name: "x", datatype: "FP32", shape: [1, 2], contents: { fp32_contents: [1, 2] } }],
    };
    for (const [rpc, body] of Object.entries({ ServerReady: {}, ModelInfer: request, ModelStreamInfer: request })) {
      const call = (address: string) =>
        run(grpcurl, [...flags, "-d", JSON.stringify(body), address, `inference.GRPCInferenceService/${rpc}`]);
      const expected = parseAnswer(await call(triton.grpc));
      assert.notDeepEqual(expected, {});
      assert.deepEqual(parseAnswer(await call(vig.grpc)), expected);
    }
  });

  await t.step("4000 cancelled calls on one connection break no other call", async () => {
    const counts = JSON.parse(await runPython(new URL("cancels.py", import.meta.url).pathname, [vig.grpc, "4000"]));
    assert.deepEqual(counts.failures, []);
    assert(counts.cancelled > 1500 && counts.answered > 0, JSON.stringify(counts));
  });
});
