/** `dist/vig` on machines less kind than this one. Mounts and networks are private to each test's namespace. */
import assert from "node:assert/strict";
import { dirname, join } from "node:path";
import { DIST } from "../../scripts/build.ts";
import { temporaryFolder } from "../../scripts/cache.ts";
import { startTflite } from "../support/real.ts";

const PACKED = join(DIST, "vig");

/** Runs `script` in an empty folder with a copy of `./vig`, a new home folder and no network but loopback. */
async function onBareMachine(script: string) {
  await using root = temporaryFolder();
  const [cwd, HOME, TMPDIR] = ["work", "home", "tmp"].map((name) => join(root.path, name));
  for (const folder of [cwd, HOME, TMPDIR]) await Deno.mkdir(folder);
  await Deno.copyFile(PACKED, join(cwd, "vig"));
  const prelude = "set -e; ip link set lo up; mount -t tmpfs none /var/tmp; mount -t tmpfs -o noexec none /dev/shm";
  const { code, stdout, stderr } = await new Deno.Command("unshare", {
    args: ["--map-root-user", "--mount", "--net", "sh", "-c", `${prelude}\n${script}`],
    cwd,
    clearEnv: true,
    env: { HOME, TMPDIR, PATH: "/usr/bin:/bin" },
  }).output();
  return { code, stdout: new TextDecoder().decode(stdout), stderr: new TextDecoder().decode(stderr) };
}

async function succeeds(script: string) {
  const { code, stdout, stderr } = await onBareMachine(script);
  assert.equal(code, 0, stderr);
  return stdout;
}

const HARDENED = "mount -t tmpfs -o ro none $HOME; mount -t tmpfs -o noexec none $TMPDIR";

Deno.test("the packed file runs the demo alone in an empty folder, with no Deno, Node or network", async () => {
  const stdout = await succeeds(`
    mkdir ../bin
    for tool in tail head tar gzip mktemp mkdir chmod mv rm sync uname; do ln -s /bin/$tool ../bin; done
    PATH=$PWD/../bin ./vig demo --seconds 2
    test "$(ls -A)" = vig`);
  assert.match(stdout, /simulated/i);
  assert.match(stdout, /stale/i);
});

Deno.test("it starts with a read-only home and a noexec temporary folder", async () => {
  const stdout = await succeeds(`${HARDENED}
    ./vig --version; ls -A /var/tmp
    mount -t tmpfs -o noexec none /var/tmp
    ./vig --version; ls -A`);
  assert.match(stdout, /^vig \d.*\n\.vig-0\nvig \d.*\n\.vig-0\nvig\n$/);
});

Deno.test("with nowhere to unpack it says so, and names the fix", async () => {
  const { code, stderr } = await onBareMachine(`${HARDENED}
    mount -t tmpfs -o noexec none /var/tmp
    mount --bind -o ro "$PWD" "$PWD"; cd "$PWD"
    ./vig --version`);
  assert.match(stderr, /^vig cannot unpack itself.*\nFix: set VIG_CACHE_DIR/);
  assert.equal(code, 1);
});

Deno.test("it passes over a shared folder's entry that leads elsewhere", async () => {
  const stdout = await succeeds(`unset HOME; mkdir elsewhere; ln -s "$PWD/elsewhere" /var/tmp/.vig-0
    ./vig --version; ls -A elsewhere $TMPDIR`);
  assert.match(stdout, /tmp:\n\.vig-0\n\nelsewhere:\n$/);
});

Deno.test("first starts that race all succeed, and leave one copy", async () => {
  const stdout = await succeeds(`export VIG_CACHE_DIR="$HOME/with space"
    for n in 1 2 3; do ./vig --version & done; wait; ls "$VIG_CACHE_DIR"`);
  assert.match(stdout, /^(vig \d.*\n){3}code-cache\ndeno-\w+\nvig-\w+\n$/);
});

Deno.test("it unpacks again what was deleted, ignores a stray deno.json, and runs from a read-only cache", async () => {
  const stdout = await succeeds(`echo broken | tee deno.json package.json $HOME/deno.json >/dev/null
    ./vig --version; rm $HOME/.cache/vig/vig-*/main.js; ./vig --version
    mount --bind -o ro $HOME $HOME; ./vig --version; ls -A /var/tmp`);
  assert.match(stdout, /^(vig \d.*\n){3}$/);
});

Deno.test("a copy that was cut short is an error, and spoils nothing for a whole one", async () => {
  const stdout = await succeeds(`head -c 5000000 vig >short; chmod +x short
    if ./short --version 2>&1; then exit 1; fi; ./vig --version`);
  assert.match(stdout, /check this file against SHA256SUMS\.\nvig \d/);
});

Deno.test("the launcher becomes vig, so that a signal to it reaches vig", async () => {
  await using server = await startTflite([PACKED], { models: { m: "lite" } });
  assert.match(dirname(await Deno.readLink(`/proc/${server.pid}/exe`)), /\/deno-\w+$/);
  assert.equal(await Deno.readTextFile(`/proc/${server.pid}/comm`), "vig\n");
});
