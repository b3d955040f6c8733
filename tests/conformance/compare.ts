/** Makes the stock client's calls on a server and through the packed `vig`, and compares the answers. */
import assert from "node:assert/strict";
import { runPython } from "../support/real.ts";
import { startVig, writeConfig } from "../support/vig.ts";

export type Answers = Record<string, Record<string, unknown>>;
export type Doors = { grpc: string; http: string };

const CALLS = new URL("calls.py", import.meta.url).pathname;

export async function answersOf({ grpc, http }: Doors, groups: string[], scale = "scale"): Promise<Answers> {
  return parseAnswer(await runPython(CALLS, [groups.join(), grpc, http, scale]));
}

/** Leaves out the one difference that is meant: a governed response names its variant. */
export function parseAnswer(json: string): Answers {
  return JSON.parse(json, (key, value) => {
    const empty = key === "parameters" && Object.keys(value ?? {}).length === 0;
    return key === "vig_variant" || empty ? undefined : value;
  });
}

export async function answersThroughVig(config: object, groups: string[], scale?: string): Promise<Answers> {
  await using file = await writeConfig(config);
  await using vig = await startVig(file.path);
  const answers = await answersOf(vig, groups, scale);
  assert.doesNotMatch(vig.log.join("\n"), /internal error/);
  return answers;
}

/** One step for each case. Of the cases in `reworded`, only the status must agree. */
export async function compare(t: Deno.TestContext, direct: Answers, governed: Answers, reworded: string[] = []) {
  for (const [group, answers] of Object.entries(governed)) {
    assert.deepEqual(Object.keys(answers), Object.keys(direct[group]));
    for (const [name, answer] of Object.entries(answers)) {
      await t.step(`${group}: ${name}`, () => {
        const expected = direct[group][name] as { crash?: string; error?: string; status?: string } | null;
        // Two equal accidents must not pass for agreement.
        assert.equal(expected?.crash, undefined);
        assert.equal(expected?.error !== undefined, name.startsWith("error"), JSON.stringify(expected));
        if (!reworded.includes(`${group}: ${name}`)) assert.deepEqual(answer, expected);
        else assert.equal((answer as typeof expected)?.status, expected?.status);
      });
    }
  }
}
