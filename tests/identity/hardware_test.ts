import assert from "node:assert/strict";
import { parseConfig } from "../../src/config/config.ts";
import { Environment, targetsOf } from "../../src/identity/environment.ts";
import { isLocal, probeHardware } from "../../src/identity/hardware.ts";
import { folderWith } from "./support.ts";

/** Probes a machine with these files, whose `nvidia-smi` is this shell script. */
async function probe(files: Record<string, string>, script = "exit 9") {
  await using root = await folderWith(files);
  const nvidiaSmi = await root.write("nvidia-smi", `#!/bin/sh\n${script}\n`, { mode: 0o755 });
  return await probeHardware({ root: root.path, nvidiaSmi });
}

const RTX = "NVIDIA GeForce RTX 3070 Laptop GPU, 8192, 550.54.14, 115.00, Default, [N/A]";
const ORIN = {
  "proc/device-tree/model": "NVIDIA Jetson AGX Orin Developer Kit\0",
  "proc/device-tree/compatible": "nvidia,p3737-0000+p3701-0005\0nvidia,p3701-0005\0nvidia,tegra234\0",
  "etc/nv_tegra_release": "# R36 (release), REVISION: 4.3, GCID: 38968081, BOARD: generic, EABI: aarch64\n",
  "var/lib/nvpmodel/status": "pmode:0002 fmode:quiet",
  "etc/nvpmodel.conf": "# < POWER_MODEL ID=2 NAME=OLD >\n< POWER_MODEL ID=0 NAME=MAXN >\n" +
    "< POWER_MODEL ID=20 NAME=OTHER >\n< POWER_MODEL ID=2 NAME=MODE_30W >\n< PM_CONFIG DEFAULT=2 >\n",
};

Deno.test("nvidia-smi gives the device, and is only ever queried", async () => {
  const script = `case "$*" in --query-gpu=*" --format=csv,noheader,nounits") echo "${RTX}, 8.6";; *) exit 1;; esac`;
  assert.deepEqual(await probe({}, script), {
    "device.name": "NVIDIA GeForce RTX 3070 Laptop GPU",
    "device.compute_capability": "8.6",
    "device.memory_mib": 8192,
    "device.driver": "550.54.14",
    "device.power_mode": "115 W",
    "resources.partition": "default",
  });
});

Deno.test("a driver that does not know compute_cap still gives the rest", async () => {
  const facts = await probe({}, `case "$1" in *compute_cap*) exit 2;; esac; echo "${RTX}"`);
  assert.deepEqual([facts["device.driver"], facts["device.compute_capability"]], ["550.54.14", undefined]);
});

Deno.test("of several GPUs only what they share is known, and [N/A] is unknown", async () => {
  const rows = "A100, 40960, 535.1, [N/A], Default, Enabled, 8.0\\nA30, 24576, 535.1, [N/A], Default, Enabled, 8.0\\n";
  assert.deepEqual(await probe({}, `printf "${rows}"`), {
    "device.compute_capability": "8.0",
    "device.driver": "535.1",
    "resources.partition": "mig",
  });
});

Deno.test("an nvidia-smi that is absent, fails, babbles or hangs leaves everything unknown", async () => {
  await using root = await folderWith();
  assert.deepEqual(await probeHardware({ root: root.path, nvidiaSmi: `${root.path}/absent` }), {});
  for (const script of ["exit 9", "echo No devices were found", "exec sleep 600"]) {
    assert.deepEqual(await probe({}, script), {});
  }
});

Deno.test("a Jetson is known by its device tree, L4T release and power mode", async () => {
  assert.deepEqual(await probe(ORIN, `echo "${RTX}, 8.6"`), {
    "device.name": "NVIDIA Jetson AGX Orin Developer Kit",
    "device.compute_capability": "8.7",
    "device.driver": "L4T 36.4.3",
    "device.power_mode": "MODE_30W",
  });
  const mode = async (files: Record<string, string>) => (await probe({ ...ORIN, ...files }))["device.power_mode"];
  assert.equal(await mode({ "var/lib/nvpmodel/status": "pmode:0000" }), "MAXN");
  assert.equal(await mode({ "etc/nvpmodel.conf": "" }), "mode 2");
  assert.equal(await mode({ "var/lib/nvpmodel/status": "" }), undefined);
});

Deno.test("another board with a device tree is no Jetson", async () => {
  const files = { "proc/device-tree/model": "Raspberry Pi 5\0", "proc/device-tree/compatible": "brcm,bcm2712\0" };
  assert.deepEqual(await probe(files), {});
});

Deno.test("only this machine's own addresses are local", () => {
  for (const local of ["127.0.0.1:8001", "localhost:1", "[::1]:1", "http://127.0.1.1:80", `${Deno.hostname()}:1`]) {
    assert(isLocal(local), local);
  }
  for (const remote of ["203.0.113.9:8001", "127.0.0.1.example:1", "[2001:db8::1]:1"]) assert(!isLocal(remote), remote);
});

Deno.test("what the probe finds says nothing of a backend on another machine", async () => {
  const models = "{far: {}, near: {backend_endpoint: '127.0.0.1:1'}}";
  const config = parseConfig(`{version: 1, backend: {grpc_endpoint: '203.0.113.9:1'}, models: ${models}}`, "vig.yaml");
  const environment = new Environment(config);
  await environment.probe(() => Promise.resolve({ "device.name": "Orin" }));
  assert.deepEqual(targetsOf(config.models).map((target) => environment.facts(target)), [{}, {
    "device.name": "Orin",
  }]);
});
