import assert from "node:assert/strict";
import { loadConfig } from "../../src/config/config.ts";
import { startSim } from "../../src/servers/sim.ts";
import { folderWith } from "../identity/support.ts";
import { simSite } from "../profiles/support.ts";
import { runVig } from "../support/vig.ts";

Deno.test("init writes a config that passes doctor and drops nothing, and never overwrites", async () => {
  const names = ["123", "a: b # c", "detector", "line\nbreak", "null"];
  const inputs = [{ name: "x\nversion: 2", datatype: "UINT8", shape: [4] }];
  const sim = await startSim(names.map((name) => ({ name, p50Ms: 1, inputs })));
  await using folder = await folderWith();
  const vig = (...args: string[]) => runVig(args, { cwd: folder.path });
  try {
    assert.equal((await vig("init", "--endpoint", sim.address)).code, 0);
    const { models } = await loadConfig(`${folder.path}/vig.yaml`);
    assert.deepEqual(models.map(({ name }) => name), names);
    assert(models.every(({ queue, contract }) => queue.policy === "never_drop" && !contract.max_age_ms));
    assert.equal((await vig("doctor")).code, 0);
    await folder.write("vig.yaml", "mine");
    const again = await vig("init", "--endpoint", sim.address);
    assert.deepEqual([again.code, await Deno.readTextFile(`${folder.path}/vig.yaml`)], [1, "mine"]);
  } finally {
    await sim.close();
  }
  const away = await vig("init", "--endpoint", sim.address, "-o", "other.yaml");
  assert.match(away.stderr, /no inference server answers/);
  assert.deepEqual([away.code, [...Deno.readDirSync(folder.path)].length], [1, 1]);
});

Deno.test("from cron, profile prints only its result, and the exit code tells whether the store is new", async () => {
  await using site = await simSite([{ name: "a", p50Ms: 1 }], { a: {} });
  const vig = (...args: string[]) => runVig(args, { cwd: site.folder });
  const done = await vig("profile", "--samples", "3");
  assert.deepEqual([done.code, done.stderr], [0, ""]);
  assert.match(done.stdout, /a\/main .* 3 /);
  assert.equal((await vig("profile", "--samples", "0")).code, 2);
  await site.configure({ absent: {} });
  const failed = await vig("profile", "--json");
  assert.deepEqual([failed.code, JSON.parse(failed.stdout).failures[0].model], [1, "absent"]);
  const doctor = await vig("doctor", "--json");
  assert.deepEqual([doctor.code, JSON.parse(doctor.stdout).result], [1, "NOT_READY"]);
});

Deno.test("the hardware probe prefills the flags, is overruled by them, and can be turned off", async () => {
  await using site = await simSite([{ name: "a", p50Ms: 1 }], { a: {} });
  const install = (driver: string) =>
    site.write("bin/nvidia-smi", `#!/bin/sh\necho "RTX, 8192, ${driver}, 115, Default, [N/A], 8.6"`, { mode: 0o755 });
  const env = { PATH: `${site.folder}/bin:${Deno.env.get("PATH")}` };
  const first = async (...args: string[]) =>
    JSON.parse((await runVig([...args, "--json"], { cwd: site.folder, env })).stdout).profiles[0];
  await install("535");
  const { manifest: { device } } = await first("profile", "--samples", "1", "--device", "Front GPU");
  assert.deepEqual([device.name, device.driver], ["Front GPU", "535"]);
  await install("550");
  assert.deepEqual((await first("doctor")).differing, ["device.driver"]);
  const unprobed = await first("profile", "--samples", "1", "--no-hardware-probe");
  assert.deepEqual(unprobed.manifest.device, { name: "Front GPU" });
});
