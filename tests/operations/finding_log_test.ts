import assert from "node:assert/strict";
import { formatFinding } from "../../src/findings/format.ts";
import { FindingLog, QUIET_MS } from "../../src/findings/log.ts";
import type { Finding } from "../../src/findings/finding.ts";

const silent: Finding = { id: "silent", status: "warn", model: "detector", message: "no frames" };
const over: Finding = { ...silent, status: "ok", message: "frames again" };

function setUp() {
  const clock = { nowMs: 0 };
  const said: string[] = [];
  const log = new FindingLog((finding) => said.push(`${finding.status} ${finding.message}`), () => clock.nowMs);
  return { clock, said, log };
}

Deno.test("a finding is said once, however often it is reported, and listed with its newest words", () => {
  const { log, said, clock } = setUp();
  for (; clock.nowMs < 3 * QUIET_MS; clock.nowMs += 1000) log.report({ ...silent, message: `at ${clock.nowMs}` });
  assert.deepEqual(said, ["warn at 0"]);
  assert.deepEqual(log.active().map((finding) => finding.message), [`at ${clock.nowMs - 1000}`]);
});

Deno.test("status ok ends a finding, and says nothing where there was none", () => {
  const { log, said } = setUp();
  log.report(over);
  log.report(silent);
  log.report(over);
  log.report(over);
  assert.deepEqual(said, ["warn no frames", "ok frames again"]);
  assert.deepEqual(log.active(), []);
});

Deno.test("a flapping finding costs two lines, and is said again if it still holds after the quiet time", () => {
  const { log, said, clock } = setUp();
  for (let flap = 0; flap < 100; flap++) [silent, over].forEach((finding) => log.report(finding));
  log.report(silent);
  assert.equal(said.length, 2);
  assert.equal(log.active().length, 1);
  clock.nowMs = QUIET_MS;
  log.sweep();
  assert.deepEqual(said.slice(2), ["warn no frames"]);
});

Deno.test("a warning that becomes a failure is said", () => {
  const { log, said } = setUp();
  log.report(silent);
  log.report({ ...silent, status: "fail" });
  assert.deepEqual(said, ["warn no frames", "fail no frames"]);
});

Deno.test("a finding with a lifetime ends unless it is confirmed", () => {
  const { log, clock } = setUp();
  const activeAt = (nowMs: number) => (clock.nowMs = nowMs, log.sweep(), log.active().length);
  log.report(silent, 1000);
  assert.equal(activeAt(900), 1);
  log.report(silent, 1000);
  assert.equal(activeAt(1500), 1);
  assert.equal(activeAt(1900), 0);
});

Deno.test("ten thousand different findings fill neither the log nor the list", () => {
  const { log, said } = setUp();
  for (let stream = 0; stream < 10_000; stream++) log.report({ ...silent, stream: String(stream) });
  assert.equal(said.length, 32);
  assert.equal(log.active().length, 256);
});

Deno.test("a finding shows its subject and fix, and a name cannot steer the terminal", () => {
  const text = formatFinding({ ...silent, variant: "main", stream: "a\x1b[2J\nb", message: "one\ntwo", fix: "look" });
  assert.match(text, /WARN.* {2}detector\/main\[a\\u001b\[2J\\u000ab\] {2}one\n {6}two\n {6}Fix: look$/);
});
