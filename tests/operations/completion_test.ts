import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";

const script = (shell: string) =>
  execFileSync(Deno.execPath(), ["run", "-A", "main.ts", "completion", shell], { encoding: "utf8" });

const wordsOf = (line: string) => `(${line.split(" ").map((word) => `"${word}"`).join(" ")})`;
const callBash = (line: string) =>
  `COMP_WORDS=${wordsOf(line)}; COMP_CWORD=${line.split(" ").length - 1}; _vig; printf '%s\\n' "\${COMPREPLY[@]}"`;

const shells: Record<string, (line: string) => string> = {
  bash: callBash,
  // As zsh's bridge to bash completion calls the function. Its compgen leaves the matching to the editor.
  zsh: (line) => `setopt ksharrays; ${callBash(line)} | grep -e '^${line.split(" ").at(-1)}' || true`,
  fish: (line) => `complete -C '${line}' | cut -f1`,
};

for (const [shell, ask] of Object.entries(shells)) {
  Deno.test(`${shell} completes commands, nested commands, flags and choices`, async () => {
    const home = await Deno.makeTempDir();
    const source = script(shell);
    const offered = (line: string) =>
      execFileSync(shell, ["-c", `${source}\n${ask(line)}`], { encoding: "utf8", cwd: home, env: { HOME: home } })
        .trim().split("\n").sort();
    assert.deepEqual(offered("vig ex"), ["explain"]);
    assert.deepEqual(offered("vig backend tf"), ["tflite"]);
    assert.deepEqual(offered("vig serve -c top --obs"), ["--observe"]);
    assert.deepEqual(offered("vig completion z"), ["zsh"]);
    await Deno.remove(home, { recursive: true });
  });
}
