import assert from "node:assert/strict";
import { stripVTControlCharacters } from "node:util";
import { topScreen } from "../../src/cli/top_screen.ts";
import { strip } from "../../src/findings/strip.ts";
import { runVig } from "../support/vig.ts";
import { CAMERA, send, startRig } from "./rig.ts";

Deno.test("a strip shades each slice by how busy it was, and shows the shortest run", () => {
  assert.equal(strip([[-5, 10], [20, 25], [39.99, 40], [55, 99]], 0, 50, 5), "█·▒░·");
});

Deno.test("top fits any screen however much there is, keeps the protected stream, and shows names as text", async () => {
  await using rig = await startRig([{ name: "detector", p50Ms: 1 }], { background: {}, detector: CAMERA });
  await send(rig.client, "detector", { vig_stream_id: "\x1b[2Jx" });
  const status = await rig.status();
  const [background, detector] = status.models;
  const crowd = {
    ...background,
    name: "n".repeat(200),
    streams: detector.streams,
    runs: [[-500, 0]] as [number, number][],
  };
  status.models.unshift(...Array(60).fill(crowd));
  status.findings = Array(30).fill({ id: "x", status: "warn", message: "long ".repeat(50) });
  for (const size of [{ columns: 80, rows: 24 }, { columns: 200, rows: 60 }, { columns: 40, rows: 14 }]) {
    const screen = topScreen(status, size);
    const lines = stripVTControlCharacters(screen).split("\n");
    assert.equal(lines.length, size.rows);
    assert.ok(lines.every((line) => line.length <= size.columns));
    assert.match(lines[3], /^detecto.* prot /);
    assert.ok(!screen.includes("\x1b[2J"));
  }
});

Deno.test("top prints once into a pipe, never uses a proxy, and says so when nothing answers", async () => {
  await using rig = await startRig([{ name: "detector", p50Ms: 1 }], { detector: CAMERA });
  await using proxy = Deno.serve({ hostname: "127.0.0.1", port: 0, onListen() {} }, () => new Response("{}"));
  const url = `http://127.0.0.1:${proxy.addr.port}`;
  const env = { HTTP_PROXY: url, http_proxy: url, NO_PROXY: "", no_proxy: "" };
  await send(rig.client, "detector", { vig_stream_id: "front" });
  await send(rig.client, "detector", { vig_stream_id: "front", vig_age_us: 60e6 });
  const { stdout } = await runVig(["top", "--metrics", rig.admin], { env });
  assert.match(stdout, /^detector front +prot .* main +1\d\d%$/m);
  assert.equal(JSON.parse((await runVig(["top", "--json", "--metrics", rig.admin])).stdout).mode, "governing");
  await rig.stop();
  const gone = await runVig(["top", "--metrics", rig.admin]);
  assert.deepEqual([gone.code, gone.stderr.startsWith("no vig serve answers")], [1, true]);
});
