/** Reads a YAML file against a schema, and words each problem with its file, line and likely fix. */
import { closest, distance } from "fastest-levenshtein";
import { type Document, isMap, isNode, isScalar, isSeq, LineCounter, parseDocument, type YAMLError } from "yaml";
import type * as z from "zod";
import { messageOf } from "../oip/status.ts";

/** One problem a line, each as `file:line:column: what`. */
export class ConfigError extends Error {}

export interface Problem {
  path: readonly PropertyKey[];
  message: string;
}

export async function readText(path: string): Promise<string> {
  const bytes = await Deno.readFile(path).catch((cause: unknown) => {
    const why = cause instanceof Deno.errors.NotFound ? "no such file" : messageOf(cause);
    throw new ConfigError(`${path}: ${why}`, { cause });
  });
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(bytes);
  } catch (cause) {
    throw new ConfigError(`${path}: the file is not UTF-8 text; save it as UTF-8`, { cause });
  }
}

/** `rules` sees only a value that fits the schema. */
export function parseYaml<T>(
  text: string,
  file: string,
  schema: z.ZodType<T>,
  rules: (value: T) => Iterable<Problem> = () => [],
): T {
  text = text.replace(/\r\n?/g, "\n");
  const lineCounter = new LineCounter();
  const document = parseDocument(text, { lineCounter, prettyErrors: false, merge: true });
  const failure = (found: [offset: number, message: string][]): ConfigError =>
    new ConfigError(
      found.sort((a, b) => a[0] - b[0]).map(([offset, message]) => {
        const { line, col } = lineCounter.linePos(offset);
        return `${file}:${line}:${col}: ${message}`;
      }).join("\n"),
    );
  const located = (problems: Problem[]): ConfigError =>
    failure(
      problems.map((
        { path, message },
      ) => [offsetOf(document, path), path.length ? `${path.join(".")}: ${message}` : message]),
    );

  // Syntax errors after the first are mostly its echoes.
  const [error] = document.errors;
  const oddSpace = error ? text.search(/(?<=^ *|:)[^\S\t\n ]/m) : -1;
  if (oddSpace >= 0) throw failure([[oddSpace, "this is a no-break or other special space; YAML needs a plain one"]]);
  if (error) throw failure([[error.pos[0], syntaxMessage(error, text)]]);
  if (document.contents === null) throw failure([[0, "the file is empty"]]);
  let value: unknown;
  try {
    value = document.toJS();
  } catch (cause) {
    throw failure([[0, messageOf(cause)]]);
  }

  const result = schema.safeParse(value, { error: issueMessage });
  if (!result.success) throw located(result.error.issues.flatMap(problemsOf));
  const broken = [...rules(result.data)];
  if (broken.length) throw located(broken);
  return result.data;
}

/** The end of a message about a word that is not one of `valid`. */
export function suggestion(word: string, valid: readonly string[]): string {
  if (valid.length === 0) return "";
  const lower = word.toLowerCase();
  const nearest = valid.find((other) => other.startsWith(`${lower}_`)) ?? closest(lower, valid);
  const near = nearest.startsWith(lower) || distance(lower, nearest) <= nearest.length / 2;
  return `; did you mean "${nearest}"?${near ? "" : ` Valid here: ${valid.join(", ")}`}`;
}

function syntaxMessage(error: YAMLError, text: string): string {
  if (error.code === "TAB_AS_INDENT") return "a tab is used to indent; YAML needs spaces";
  if (error.code === "DUPLICATE_KEY") return `duplicate key "${text.slice(error.pos[0]).split(":", 1)[0].trim()}"`;
  if (error.code === "MULTIPLE_DOCS") return "a second YAML document starts here; the file must hold one";
  return error.message;
}

const TYPE_WORDS: Record<string, string> = {
  object: "keys and values",
  record: "keys and values",
  array: "a list",
  tuple: "a list",
  string: "text",
  number: "a number",
  int: "a whole number",
  boolean: "true or false",
};

function issueMessage(issue: z.core.$ZodRawIssue): string | undefined {
  const { input } = issue;
  if (issue.code === "unrecognized_keys") {
    const valid = Object.keys((issue.inst as z.ZodObject).shape);
    // One message a key; `problemsOf` pairs them up again.
    return issue.keys.map((key) => `unknown key${suggestion(key, valid)}`).join("\n");
  }
  if (input === undefined) return "is required";
  const found = input === null
    ? "nothing"
    : Array.isArray(input)
    ? "a list"
    : typeof input === "object"
    ? TYPE_WORDS.object
    : JSON.stringify(input);
  if (issue.code === "invalid_value") {
    if (issue.values.length === 1) return `expected ${String(issue.values[0])}, found ${found}`;
    if (typeof input !== "string") return `expected one of ${issue.values.join(", ")}, found ${found}`;
    return `unknown value ${found}${suggestion(input, issue.values.map(String))}`;
  }
  if (issue.code === "invalid_type") {
    const numeric = issue.expected === "number" && typeof input === "string" && /^\d/.test(input);
    const hint = numeric
      ? "; write a bare number such as 33.3, without unit or quotes"
      : issue.expected === "string" && input !== null && typeof input !== "object"
      ? "; put it in quotes"
      : "";
    return `expected ${TYPE_WORDS[issue.expected] ?? issue.expected}, found ${found}${hint}`;
  }
}

function problemsOf(issue: z.core.$ZodIssue): Problem[] {
  if (issue.code !== "unrecognized_keys") return [issue];
  const messages = issue.message.split("\n");
  return issue.keys.map((key, index) => ({ path: [...issue.path, key], message: messages[index] }));
}

/** Where the last step of `path` that exists is written. */
function offsetOf(document: Document, path: readonly PropertyKey[]): number {
  let node: unknown = document.contents;
  let offset = 0;
  for (const step of path) {
    const pair = isMap(node) ? node.items.find(({ key }) => isScalar(key) && String(key.value) === step) : undefined;
    node = isSeq(node) ? node.items[Number(step)] : pair?.value;
    const written = pair?.key ?? node;
    if (isNode(written)) offset = written.range?.[0] ?? offset;
  }
  return offset;
}
