import assert from "node:assert/strict";
import { Server } from "../../src/backend/server.ts";
import { POLL_VARIABLE } from "../../src/cli/self.ts";
import { Client } from "../../src/measure/client.ts";
import { startSim } from "../../src/servers/sim.ts";
import { runVig, startVig, until, writeConfig } from "../support/vig.ts";
import { fate, frame, request, startRig } from "./rig.ts";

Deno.test("a killed backend costs each request one error, and service resumes with its return", async () => {
  await using rig = await startRig();
  const running = await rig.hold();
  const waiting = await rig.send("a", "waiting", {}, 100_000);
  rig.server.kill();
  assert.deepEqual([await running.fate, await waiting.fate], ["backend_unavailable", "backend_unavailable"]);
  await until(() => !rig.gateway.backend.up);
  assert.equal((await rig.client.call("ServerReady", {})).ready, false);
  assert.equal((await rig.client.call("Check", {})).status, "NOT_SERVING");
  await rig.restartBackend();
  await until(() => rig.gateway.backend.up);
  assert.equal(await fate(rig.client.infer(request("a", "again"))), "ok");
  assert.equal((await rig.client.call("Check", {})).status, "SERVING");
  assert.deepEqual(rig.ran(), ["held", "again"]);
  assert.equal(rig.outcomes.length, 3);
});

Deno.test("after a broken connection the slot is held until the backend's statistics count the work", async () => {
  await using rig = await startRig();
  const running = await rig.hold();
  rig.cutConnections();
  assert.equal(await running.fate, "backend_unavailable");
  const next = await rig.send("b", "next");
  await rig.client.call("ServerLive", {});
  assert.deepEqual(rig.ran(), ["held"]);
  rig.release("held");
  assert.equal(await next.fate, "ok");
});

Deno.test("a client's timeout frees the client and not the slot", async () => {
  await using rig = await startRig();
  await rig.client.infer(request("b", "warm"));
  const call = rig.open("ModelInfer", { "grpc-timeout": "300m" });
  call.stream.end(frame("a", "held"));
  assert.equal(await call.reason, "deadline");
  const next = await rig.send("b", "next");
  assert.deepEqual(rig.ran(), ["warm", "held"]);
  rig.release("held");
  assert.equal(await next.fate, "ok");
});

Deno.test("a call that hangs ends in backend_timeout, and other models run again", async () => {
  await using rig = await startRig({}, { backend: { inference_timeout_ms: 300 } });
  assert.equal(await (await rig.hold()).fate, "backend_timeout");
  await until(async () => await fate(rig.client.infer(request("b"))) === "ok");
  await until(() => rig.gateway.budget.heldBytes === 0);
});

Deno.test("more withdrawals than a server tolerates on one connection harm no call in flight", async () => {
  await using rig = await startRig({ b: { class: "protected", queue: { policy: "latest" } } }, {
    backend: { inference_timeout_ms: 600_000 },
  });
  const running = await rig.hold();
  const fates = [];
  for (let batch = 0; batch < 17; batch++) {
    for (let count = 0; count < 100; count++) {
      const call = rig.open();
      const bytes = frame("b", "", { vig_stream_id: 1n }, 70_000);
      call.stream.end(bytes);
      fates.push(call.reason);
      await fates.at(-2);
    }
  }
  rig.release("held");
  assert.equal(await running.fate, "ok");
  assert.deepEqual(new Set(await Promise.all(fates)), new Set(["superseded", 0]));
});

Deno.test("a reload loses no request, and a bad config keeps the old one", async () => {
  await using rig = await startRig({ net: { variants: [{ id: "l", backend_model: "large" }] } });
  await rig.hold();
  const waiting = await rig.send("net", "before", {}, 100_000);
  await rig.file.write(rig.configOf({ b: {}, net: { variants: [{ id: "s", backend_model: "small" }] } }));
  await rig.reload();
  rig.release("held");
  assert.equal(await waiting.fate, "ok");
  await rig.file.write("version: 1\nbakend: {}\n");
  await rig.reload();
  assert.match(rig.log.join("\n"), /old config stays.*vig.yaml:2:1.*did you mean "backend"/);
  await rig.client.infer(request("net", "after"));
  assert.deepEqual(rig.seen.slice(1).map((r) => r.model_name), ["large", "small"]);
});

Deno.test("the executable reloads on SIGHUP and finishes admitted work on SIGTERM", async () => {
  const started = Promise.withResolvers();
  const gate = Promise.withResolvers();
  const respond = async (inputs) => (started.resolve(), await gate.promise, inputs);
  const backend = await startSim([{ name: "a", p50Ms: 0, respond }]);
  await using file = await writeConfig({ backend: { grpc_endpoint: backend.address } });
  await using vig = await startVig(file.path);
  const client = new Client(vig.grpc);
  const running = fate(client.infer(request("a")));
  await started.promise;
  vig.signal("SIGHUP");
  await until(() => vig.log.some((line) => line.startsWith("reloaded")));
  vig.signal("SIGTERM");
  await until(() => vig.log.includes("draining"));
  await assert.rejects(client.infer(request("a")), /^Error: shutting_down/);
  gate.resolve();
  assert.equal(await running, "ok");
  assert.equal(await vig.exited, 0);
  client.close();
  backend.kill();
});

Deno.test("a bad config is exit 1 and wrong usage is exit 2", async () => {
  await using file = await writeConfig("version: 1\n");
  const bad = await runVig(["serve", "-c", file.path]);
  assert.deepEqual([bad.code, bad.stderr], [1, `${file.path}:1:1: backend: is required\n`]);
  for (const args of [["serve", "--listen", "9001"], ["serv"], []]) assert.equal((await runVig(args)).code, 2);
});

Deno.test("clients that say GOAWAY, with and without calls open, do not crash the executable", async () => {
  const backend = await startSim([{ name: "a", p50Ms: 1 }]);
  await using file = await writeConfig({ backend: { grpc_endpoint: backend.address } });
  // glibc then overwrites freed memory, so that any use of it fails at once.
  await using vig = await startVig(file.path, [], {
    MALLOC_PERTURB_: "165",
    GLIBC_TUNABLES: "glibc.malloc.tcache_count=0",
  });
  for (let round = 0; round < 20; round++) {
    const client = new Client(vig.grpc);
    const fates = [1, 2, 3].map(() => fate(client.infer(request("a", "", {}, 100_000))));
    await (round % 2 ? fates[0] : Promise.all(fates));
    client.close();
    assert.deepEqual(await Promise.all(fates), ["ok", "ok", "ok"]);
  }
  backend.kill();
});

Deno.test("started without the launcher, serve takes on the runtime's setting and keeps its process id", async () => {
  await using file = await writeConfig({ backend: { grpc_endpoint: "127.0.0.1:1" } });
  const args = ["run", "-A", `${import.meta.dirname}/../../main.ts`, "serve", "-c", file.path];
  const { [POLL_VARIABLE]: _, ...env } = Deno.env.toObject();
  const ports = ["--listen", "--metrics", "--http"].flatMap((flag) => [flag, "127.0.0.1:0"]);
  const options = { args: [...args, ...ports], env, clearEnv: true, stderr: "piped" };
  await using child = new Deno.Command(Deno.execPath(), options).spawn();
  for await (const text of child.stderr.pipeThrough(new TextDecoderStream())) if (text.includes("grpc ")) break;
  assert((await Deno.readTextFile(`/proc/${child.pid}/environ`)).split("\0").includes(`${POLL_VARIABLE}=1`));
});

Deno.test("a server that is closed in the middle of a probe is not called again", async () => {
  const backend = await startSim([{ name: "a", p50Ms: 0 }]);
  const server = new Server(backend.address, { prepare: () => Promise.resolve(), changed() {} });
  await server.firstProbe;
  server.suspect();
  server.close();
  // A connection opened now would keep the process alive.
  await assert.rejects(server.endpoint.call("ServerLive", {}), /backend_unavailable/);
  backend.kill();
});
