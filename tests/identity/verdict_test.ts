import assert from "node:assert/strict";
import { profileSchema } from "../../src/config/profile.ts";
import { fingerprint } from "../../src/identity/fingerprint.ts";
import { fnv1a, hashFields } from "../../src/identity/fnv.ts";
import { buildManifest, declaredIn, statedFacts } from "../../src/identity/manifest.ts";
import { assess, type Facts, type Field, recordedFacts } from "../../src/identity/verdict.ts";

const IDENTITY: Facts = {
  fingerprint: "00000000000000ab",
  "artifact.digest": "sha256:aa",
  "artifact.bytes": 7,
  "artifact.versions": ["1"],
  "runtime.server": "triton",
  "runtime.server_version": "2.51.0",
  "runtime.platform": "tensorrt_plan",
  "runtime.library_version": "10.3",
  "device.name": "Orin",
  "device.compute_capability": "8.7",
  "device.memory_mib": 8192,
  "device.driver": "540",
  "device.power_mode": "MAXN",
  "resources.partition": "default",
  "resources.instances": 1,
  "resources.rate_limiter": "none",
};
const FIELDS = Object.keys(IDENTITY) as Field[];
const RUNTIME = { p50_us: 1000, p99_us: 2000 };

function measuredOn(seen: Facts, declared: Facts = {}) {
  const manifest = buildManifest(seen, declared, new Date(0));
  return profileSchema.parse({ ...RUNTIME, fingerprint: seen.fingerprint, manifest });
}

function outcome(...args: Parameters<typeof assess>) {
  const { verdict, contradictions } = assess(...args);
  return [verdict, ...contradictions.map(({ field }) => field)];
}

Deno.test("FNV-1a gives the published values, and separates fields", () => {
  assert.deepEqual(["", "a", "foobar"].map(fnv1a), [0xcbf29ce484222325n, 0xaf63dc4c8601ec8cn, 0x85944171f73967e8n]);
  assert.notEqual(hashFields(["ab", "c"]), hashFields(["a", "bc"]));
  assert.notEqual(hashFields([["a"], []]), hashFields([[], ["a"]]));
});

Deno.test("the fingerprint covers the server, the model's name, versions and platform, and each tensor", () => {
  const server = { name: "triton", version: "2.51.0" };
  const tensor = { name: "x", datatype: "FP32", shape: [1, 3] };
  const inputs = [tensor, { ...tensor, name: "y" }];
  const model = { name: "m", versions: ["1", "2"], platform: "onnx", inputs, outputs: [tensor] };
  const changes = [
    {},
    { name: "n" },
    { versions: ["1"] },
    { platform: "plan" },
    { inputs: [tensor] },
    ...[{ name: "z" }, { datatype: "FP16" }, { shape: [3, 1] }].map((change) => ({
      outputs: [{ ...tensor, ...change }],
    })),
  ];
  const prints = [
    ...changes.map((change) => fingerprint(server, { ...model, ...change })),
    fingerprint({ ...server, name: "other" }, model),
    fingerprint({ ...server, version: "2.52.0" }, model),
  ];
  assert.equal(new Set(prints).size, prints.length);
  assert.equal(fingerprint(server, { ...model, versions: ["2", "1"], inputs: inputs.toReversed() }), prints[0]);
  assert.equal(prints[0], "dd1bae12fb575c4c", "stored fingerprints depend on the format");
});

Deno.test("a profile is verified only if every identity field is known and equal", () => {
  assert.deepEqual(outcome(measuredOn(IDENTITY), IDENTITY), ["verified"]);
  assert.deepEqual(outcome(undefined, IDENTITY), ["missing"]);
});

Deno.test("a contradiction in any identity field makes it invalid, and is named", () => {
  for (const field of FIELDS) {
    assert.deepEqual(outcome(measuredOn(IDENTITY), { ...IDENTITY, [field]: "other" }), ["invalid", field]);
  }
});

Deno.test("a field missing then, now or both times is unknown, never verified", () => {
  for (const field of FIELDS) {
    const gap = { ...IDENTITY, [field]: undefined };
    for (const [then, now] of [[gap, IDENTITY], [IDENTITY, gap], [gap, gap]]) {
      const { verdict, unknown } = assess(measuredOn(then), now);
      assert.deepEqual([verdict, unknown], ["unverified", [field]]);
    }
  }
});

Deno.test("a contradiction outweighs gaps, and other weights are one finding", () => {
  const now = { "artifact.digest": "sha256:bb", "artifact.bytes": 8 };
  assert.deepEqual(outcome(measuredOn(IDENTITY), now), ["invalid", "artifact.digest"]);
});

Deno.test("a moved repository is the same artifact", () => {
  const profile = measuredOn({ ...IDENTITY, "artifact.source": "/a" });
  assert.deepEqual(outcome(profile, { ...IDENTITY, "artifact.source": "/b" }), ["verified"]);
});

Deno.test("a profile without a manifest is of revision 1, where only a fingerprint can contradict", () => {
  assert.deepEqual(outcome(RUNTIME, IDENTITY), ["unverified"]);
  assert.deepEqual(outcome({ ...RUNTIME, fingerprint: "00000000000000AB" }, IDENTITY), ["unverified"]);
  assert.deepEqual(outcome({ ...RUNTIME, fingerprint: "00000000000000ac" }, IDENTITY), ["invalid", "fingerprint"]);
  assert.deepEqual(recordedFacts({ ...RUNTIME, manifest: { revision: 1, device: { name: "Orin" } } }), {});
});

Deno.test("differences in measurement and validity are reported and invalidate nothing", () => {
  const profile = measuredOn({ ...IDENTITY, "measurement.batch_size": 1, "validity.max_input_kib": 100 });
  const within = assess(profile, { ...IDENTITY, "measurement.batch_size": 1, "validity.max_input_kib": 50 });
  const beyond = assess(profile, { ...IDENTITY, "measurement.batch_size": 4, "validity.max_input_kib": 101 });
  assert.deepEqual(within.conditions, []);
  assert.deepEqual(beyond.conditions.map(({ field }) => field), ["measurement.batch_size", "validity.max_input_kib"]);
  assert.equal(beyond.verdict, "verified");
});

Deno.test("a flag overrules the probe, and from then on a change in what the probe sees contradicts", () => {
  const profile = measuredOn(IDENTITY, statedFacts({ driver: "vendor build" }));
  assert.equal(profile.manifest?.device?.driver, "vendor build");
  assert.deepEqual(outcome(profile, IDENTITY), ["verified"]);
  assert.deepEqual(outcome(profile, { ...IDENTITY, "device.driver": "550" }), ["invalid", "device.driver"]);
  assert.deepEqual(outcome(profile, IDENTITY, { "device.driver": "another" }), ["invalid", "device.driver"]);
});

Deno.test("what is not stated is not written, and a declaration alone verifies nothing", () => {
  const profile = measuredOn({}, statedFacts({ libraryVersion: "10.3" }));
  assert.deepEqual(recordedFacts(profile), { "runtime.library_version": "10.3" });
  assert(assess(profile, {}).unknown.includes("runtime.library_version"));
});

Deno.test("a refresh keeps what was declared, and not what was only probed", () => {
  const declared = { "device.driver": "vendor build", "measurement.dataset": "yard" };
  assert.deepEqual(declaredIn(measuredOn(IDENTITY, declared), {}), declared);
  const byHand = profileSchema.parse({ ...RUNTIME, manifest: { device: { name: "Orin", driver: "535" } } });
  assert.deepEqual(declaredIn(byHand, { "device.driver": "540" }), { "device.name": "Orin" });
});

Deno.test("a profile with falling quantiles, a short fingerprint or a later revision is refused", () => {
  for (const change of [{ p99_us: 1 }, { p95_us: 3000 }, { fingerprint: "ab" }, { manifest: { revision: 3 } }]) {
    assert(!profileSchema.safeParse({ ...RUNTIME, ...change }).success);
  }
});
