import assert from "node:assert/strict";
import { join } from "node:path";
import { sha256 } from "../../scripts/build.ts";
import { handModel, realImage, runPython, startTriton } from "../support/real.ts";
import { startVig, writeConfig } from "../support/vig.ts";

/** The network reads only a sample of a large image's pixels. This model shows that all of them arrive and return. */
const ECHO = {
  config: ["input", "output"].map((side) => `${side} [{ name: "image", data_type: TYPE_UINT8, dims: [-1, -1, 3] }]`)
    .join("\n"),
  code: `
import triton_python_backend_utils as triton
class TritonPythonModel:
    def execute(self, requests):
        return [triton.InferenceResponse(request.inputs()) for request in requests]
`,
};

Deno.test("through vig, Triton's outputs for photographs are byte for byte those of a direct call", async (t) => {
  await using triton = await startTriton({ models: { hand_full: await handModel("full"), echo: ECHO } });
  await using config = await writeConfig({
    backend: { grpc_endpoint: triton.grpc },
    models: {
      hand_full: { class: "protected", queue: { policy: "latest" }, contract: { period_ms: 33, max_age_ms: 60_000 } },
    },
  });
  await using vig = await startVig(config.path);
  const landmarks = new Set();
  for (
    const [width, height, name] of [[224, 224, "astronaut"], [640, 640, "coffee"], [1920, 1080, "rocket"]] as const
  ) {
    await t.step(`${width} × ${height}, raw and typed`, async () => {
      const [image, file] = [await realImage(width, height, name), join(config.folder, "image")];
      await Deno.writeFile(file, image);
      const args = [triton.grpc, vig.grpc, file, `${height}`, `${width}`];
      const { direct, governed } = JSON.parse(await runPython(join(import.meta.dirname!, "identical.py"), args));
      assert.deepEqual(governed, direct);
      assert.deepEqual(governed.typed, governed.raw);
      assert.deepEqual(governed.raw.echo.image, ["UINT8", [height, width, 3], sha256(image)]);
      landmarks.add(governed.raw.hand_full.landmarks[2]);
    });
  }
  assert.equal(landmarks.size, 3);
});
