import assert from "node:assert/strict";
import { loadConfig, parseConfig } from "../../src/config/config.ts";
import { coreSpec } from "../../src/config/core_spec.ts";
import { Overflow } from "../../src/core/spec.ts";
import { writeConfig } from "../support/vig.ts";

const LEAST = `version: 1
backend: { grpc_endpoint: "127.0.0.1:8001" }
models:
  detector:
    class: protected
    queue: { policy: latest }
    contract: { period_ms: 33.3, max_age_ms: 66 }
`;

Deno.test("the least config gets its defaults and one variant of the model's own name", () => {
  const config = parseConfig(LEAST, "vig.yaml");
  assert.deepEqual(config.models[0].approved, [{ id: "main", backend_model: "detector", preprocess_us: 0 }]);
  const { slots, marginPercent, models: [model] } = coreSpec(config);
  assert.deepEqual([slots, marginPercent, model.periodMs, model.capacity, model.overflow], [
    1,
    110,
    33.3,
    256,
    Overflow.RejectNew,
  ]);
  assert.equal(
    coreSpec(parseConfig(LEAST.replace("latest", "never_drop"), "vig.yaml")).models[0].overflow,
    Overflow.Backpressure,
  );
});

Deno.test("relative paths start at the config's folder", () => {
  const text = LEAST.replace('8001"', '8001", model_repository: models, security: { token_file: ../t }');
  const { backend } = parseConfig(text, "/etc/vig/vig.yaml");
  assert.deepEqual([backend.model_repository, backend.security.token_file], ["/etc/vig/models", "/etc/t"]);
});

Deno.test("CRLF, a byte-order mark and other quoting read like the clean file", async () => {
  await using file = await writeConfig(LEAST);
  const clean = await loadConfig(file.path);
  for (
    const text of [
      LEAST.replaceAll("\n", "\r\n"),
      LEAST.replaceAll("\n", "\r"),
      `\uFEFF${LEAST}`,
      LEAST.replaceAll('"', "'"),
      `---\n${LEAST.trim()}`,
    ]
  ) {
    await file.write(text);
    assert.deepEqual(await loadConfig(file.path), clean);
  }
});

Deno.test("a file that is absent or not UTF-8 is named as such", async () => {
  await using file = await writeConfig("");
  await Deno.writeFile(file.path, Buffer.from(`\uFEFF${LEAST}`, "utf16le"));
  await assert.rejects(loadConfig(file.path), /not UTF-8/);
  await assert.rejects(loadConfig(`${file.folder}/other.yaml`), /other.yaml: no such file/);
});

const MISTAKES: [string, string | RegExp, string, RegExp][] = [
  [
    "a misspelt key",
    "max_age_ms",
    "max_age",
    /^vig.yaml:7:34: models.detector.contract.max_age: unknown key; did you mean "max_age_ms"\?$/,
  ],
  [
    "a misspelt value",
    "protected",
    "protcted",
    /^vig.yaml:5:5: .*unknown value "protcted"; did you mean "protected"\?$/,
  ],
  ["a unit on a number", "33.3", "33ms", /^vig.yaml:7:17: .*expected a number, found "33ms"; write a bare number/],
  ["a tab", "    class", "\tclass", /^vig.yaml:5:1: a tab is used to indent/],
  ["a no-break space", "version: ", "version:\u00a0", /^vig.yaml:1:9: this is a no-break/],
  [
    "an empty value",
    "protected",
    "",
    /^vig.yaml:5:5: .*expected one of protected, high, normal, best_effort, found nothing/,
  ],
  ["a duplicate key", "    queue", "    class: high\n    queue", /^vig.yaml:6:5: duplicate key "class"$/],
  ["an empty file", /.*/s, "# nothing\n", /^vig.yaml:1:1: the file is empty$/],
  ["a later format", "version: 1", "version: 2", /^vig.yaml:1:1: version: expected 1, found 2$/],
  ["an address without a port", ":8001", "", /^vig.yaml:2:12: backend.grpc_endpoint: expected HOST:PORT/],
  ["a negative time", "66", "-66", /^vig.yaml:7:34: .*max_age_ms: Too small/],
  [
    "an unknown variant",
    "    queue",
    "    approved_variants: [mian]\n    queue",
    /^vig.yaml:6:25: .*did you mean "main"/,
  ],
  [
    "an unknown model in no_corun",
    '8001"',
    '8001", no_corun: [[detector, detectr]]',
    /^vig.yaml:2:.*did you mean "detector"/,
  ],
  ["latest on a stateful model", "    queue", "    stateful: true\n    queue", /^vig.yaml:7:14: .*would skip steps/],
];

for (const [name, from, to, message] of MISTAKES) {
  Deno.test(`${name} gets its line and its cause`, () => {
    assert.throws(() => parseConfig(LEAST.replace(from, to), "vig.yaml"), { message });
  });
}
