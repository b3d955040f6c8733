import assert from "node:assert/strict";
import { parseConfig } from "../../src/config/config.ts";
import { coreSpec } from "../../src/config/core_spec.ts";
import { variantFinding } from "../../src/findings/variants.ts";
import { Environment, targetsOf } from "../../src/identity/environment.ts";
import { Evidence } from "../../src/identity/evidence.ts";
import { meaningTag } from "../../src/identity/meaning.ts";
import { refusal } from "../../src/oip/status.ts";

const BOXES = { name: "boxes", datatype: "FP32", shape: [1, 300, 6] };
const SIGNATURE = { inputs: [{ name: "image", datatype: "UINT8", shape: [512, 512, 3] }], outputs: [BOXES] };
const INPUT = { layout: "hwc", color_space: "rgb", normalization: "none", width: 512, height: 512 };
const OUTPUT = { kind: "detections", labels: ["ab", "c"], coordinates: "normalized", unit: "none", layout: "xyxy" };
const SEMANTICS = { input: INPUT, outputs: [OUTPUT] };

/** Variants `a`, `b`, … with these semantics, as the backend and the core see them. */
function compare(
  semantics: (object | undefined)[],
  { entry = {}, signatures = [] as object[], stateful = false } = {},
) {
  const variants = semantics.map((semantics, i) => ({ id: "abc"[i], backend_model: "abc"[i], semantics }));
  const file = { version: 1, backend: { grpc_endpoint: "127.0.0.1:1" }, models: { m: { variants, ...entry } } };
  const config = parseConfig(JSON.stringify(file), "vig.yaml");
  const evidence = new Evidence(new Environment(config));
  const targets = targetsOf(config.models);
  for (const [index, target] of targets.entries()) {
    const metadata = { name: target.variant.id, versions: ["1"], platform: "p", ...SIGNATURE, ...signatures[index] };
    const server = { name: "s", version: "1", extensions: [] };
    evidence.environment.record(target, { described: { server, metadata, stateful, decoupled: false } });
  }
  const choiceIsOn = () => {
    const tags = coreSpec(config, evidence).models[0].variants.map(({ meaning }) => meaning);
    return tags.every((tag) => tag && String(tag) === String(tags[0]));
  };
  const finding = variantFinding(config.models[0], evidence.interchange(config.models[0]));
  return { on: choiceIsOn(), ...finding, choiceIsOn, evidence, targets };
}

Deno.test("variants with the same signature and semantics are interchangeable", () => {
  const { on, status } = compare([SEMANTICS, SEMANTICS, SEMANTICS]);
  assert.deepEqual([on, status], [true, "ok"]);
});

Deno.test("each field of an output can conflict, and both variants, the output and the field are named", () => {
  const others = { kind: "keypoints", labels: ["a", "bc"], coordinates: "meters", unit: "logits", layout: "cxcywh" };
  for (const [field, value] of Object.entries(others)) {
    for (const stated of [value, field === "kind" ? "opaque" : undefined]) {
      const { on, message, targets } = compare([SEMANTICS, SEMANTICS, {
        input: INPUT,
        outputs: [{ ...OUTPUT, [field]: stated }],
      }]);
      assert(!on);
      assert.match(message, new RegExp(`^"a" and "c" differ in output 0, ${field}: .*\n.*off: "a" runs`));
      assert.notDeepEqual(meaningTag(targets[0].variant, SIGNATURE), meaningTag(targets[2].variant, SIGNATURE));
    }
  }
});

Deno.test("the same labels in another order mean something else", () => {
  const { on, message } = compare([SEMANTICS, { input: INPUT, outputs: [{ ...OUTPUT, labels: ["c", "ab"] }] }]);
  assert(!on);
  assert.match(message, /label 0 is "ab" against "c" \(the same labels in another order\)/);
});

Deno.test("each field of the input contract can conflict", () => {
  const others = { layout: "chw", color_space: "bgr", normalization: "imagenet", width: 640, height: 640 };
  for (const [field, value] of Object.entries(others)) {
    const { on, message } = compare([SEMANTICS, { ...SEMANTICS, input: { ...INPUT, [field]: value } }]);
    assert(!on);
    assert.match(message, new RegExp(`differ in input, ${field}`));
  }
});

Deno.test("with none described the signature alone decides, and that is said", () => {
  const { on, status, message } = compare([undefined, {}]);
  assert.deepEqual([on, status], [true, "warn"]);
  assert.match(message, /the signature alone decides/);
});

Deno.test("a different signature conflicts, described or not", () => {
  const outputs = [{ name: "dets" }, { datatype: "FP16" }, { shape: [1, 100, 6] }].map((to) => [{ ...BOXES, ...to }]);
  for (const change of [{ inputs: [] }, { outputs: [BOXES, BOXES] }, ...outputs.map((outputs) => ({ outputs }))]) {
    for (const semantics of [undefined, SEMANTICS]) {
      const { on, message } = compare([semantics, semantics], { signatures: [{}, change] });
      assert(!on);
      assert.match(message, /differ in (input, signature|outputs, count|output 0, signature)/);
    }
  }
});

Deno.test("once one variant is described, all must be, with all their outputs", () => {
  assert.match(compare([SEMANTICS, undefined]).message, /semantics of "b" are missing/);
  assert(!compare([SEMANTICS, undefined]).on);
  assert(!compare([SEMANTICS, { input: INPUT }]).on);
  const two = { outputs: [BOXES, { ...BOXES, name: "masks" }] };
  assert(!compare([SEMANTICS, SEMANTICS], { signatures: [two, two] }).on);
});

Deno.test("opaque outputs are equal when their layouts are, and opaque is not silence", () => {
  const opaque = (rest: object) => ({ outputs: [{ kind: "opaque", ...rest }] });
  assert(compare([opaque({ layout: "x", labels: ["a"] }), opaque({ layout: "x", unit: "logits" })]).on);
  assert(!compare([opaque({ layout: "x" }), opaque({ layout: "y" })]).on);
  assert(!compare([opaque({}), undefined]).on);
});

Deno.test("a typo in semantics is refused, not read as silence", () => {
  for (const typo of [{ kind: "detection" }, { coordinates: "normalised" }, { unit: "meter" }, { lables: ["a"] }]) {
    assert.throws(() => compare([SEMANTICS, { outputs: [{ ...OUTPUT, ...typo }] }]), /did you mean/);
  }
  assert.throws(() => compare([{ input: { colour_space: "rgb" } }]), /did you mean "color_space"/);
});

Deno.test("a variant that is not approved is not compared, and the first approved is the fallback", () => {
  const odd = { outputs: [{ kind: "depth" }] };
  assert(compare([odd, SEMANTICS, SEMANTICS], { entry: { approved_variants: ["b", "c"] } }).on);
  assert.match(compare([odd, SEMANTICS], { entry: { approved_variants: ["b", "a"] } }).message, /off: "b" runs/);
});

Deno.test("a stateful model keeps one variant, whether declared or detected", () => {
  assert(!compare([SEMANTICS, SEMANTICS], { entry: { stateful: true } }).on);
  assert(!compare([SEMANTICS, SEMANTICS], { stateful: true }).on);
});

Deno.test("choice is off while a signature is unknown, but survives a slow answer", () => {
  const { evidence, targets, choiceIsOn } = compare([SEMANTICS, SEMANTICS]);
  evidence.environment.record(targets[1], { error: refusal("backend_timeout", "") });
  assert(choiceIsOn());
  evidence.environment.record(targets[1], { error: refusal("backend_unavailable", "") });
  assert(!choiceIsOn());
});
