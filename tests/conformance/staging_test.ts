/** What staging rests on: a real server neither runs nor waits for a request whose last byte is missing. */
import assert from "node:assert/strict";
import { Call } from "../../src/backend/call.ts";
import { Endpoint } from "../../src/backend/endpoint.ts";
import { encodeRequest, pathOf } from "../../src/oip/codec.ts";
import { discard, framed } from "../../src/oip/framing.ts";
import type { Status } from "../../src/oip/status.ts";
import { startMlserver, startTriton } from "../support/real.ts";

const TRITON_MODEL = `
import numpy as np, triton_python_backend_utils as triton
class TritonPythonModel:
    ran = []
    def execute(self, requests):
        self.ran += [request.request_id() for request in requests]
        return [triton.InferenceResponse([triton.Tensor("ran", np.frombuffer(" ".join(self.ran).encode(), np.uint8))])]
`;
const MLSERVER_MODEL = `
from mlserver import MLModel, types
class Model(MLModel):
    ran = []
    async def predict(self, request):
        self.ran.append(request.id)
        ran = list(" ".join(self.ran).encode())
        output = types.ResponseOutput(name="ran", datatype="UINT8", shape=[len(ran)], data=ran)
        return types.InferenceResponse(model_name=self.name, outputs=[output])
`;
const CONFIG = `input [{ name: "x", data_type: TYPE_UINT8, dims: [-1] }]
  output [{ name: "ran", data_type: TYPE_UINT8, dims: [-1] }]`;

const SERVERS = {
  Triton: () => startTriton({ models: { diary: { config: CONFIG, code: TRITON_MODEL } } }),
  MLServer: () => startMlserver({ models: { diary: MLSERVER_MODEL } }),
};

const request = (id: string, bytes: number) => ({
  model_name: "diary",
  id,
  inputs: [{ name: "x", datatype: "UINT8", shape: [bytes] }],
  raw_input_contents: [new Uint8Array(bytes)],
});

for (const [name, start] of Object.entries(SERVERS)) {
  Deno.test(`On ${name}, a staged request neither runs nor blocks others, and a withdrawn one never runs`, async () => {
    await using server = await start();
    const endpoint = new Endpoint(server.grpc);
    /** Runs one more request on the same connection, and gives the ids of all that have run but such probes. */
    const ran = async () => {
      const response = await endpoint.call("ModelInfer", request("probe", 1_200_000), { timeoutMs: 30_000 });
      return new TextDecoder().decode(response.raw_output_contents[0]).split(" ").filter((id) => id !== "probe");
    };
    const stage = (id: string, bytes: number) => {
      const message = framed(encodeRequest("ModelInfer", request(id, bytes)));
      const call = new Call(endpoint.link, pathOf("ModelInfer"), {});
      call.write(message.subarray(0, -1));
      const commit = () =>
        new Promise<Status>((close) => call.commit(message.subarray(-1), { open() {}, message: () => discard, close }));
      return { commit, withdraw: () => call.withdraw() };
    };
    try {
      const committed: string[] = [];
      for (const bytes of [16, 150_000, 1_200_000]) {
        const kept = stage(`kept${bytes}`, bytes);
        const withdrawn = Array.from({ length: 8 }, () => stage("withdrawn", bytes));
        for (let probe = 0; probe < 2; probe++) assert.deepEqual(await ran(), committed);
        for (const call of withdrawn) call.withdraw();
        assert.deepEqual(await ran(), committed);
        assert.equal((await kept.commit()).code, 0);
        committed.push(`kept${bytes}`);
        assert.deepEqual(await ran(), committed);
      }

      // More resets than one connection takes, with a staged request waiting all the while.
      const patient = stage("patient", 1000);
      for (let round = 0; round < 10; round++) {
        const calls = Array.from({ length: 200 }, () => stage("withdrawn", 1000));
        await ran();
        for (const call of calls) call.withdraw();
      }
      assert.equal((await patient.commit()).code, 0);
      assert.deepEqual(await ran(), [...committed, "patient"]);
    } finally {
      endpoint.close();
    }
  });
}
