/** Fetches the recording for `vig explain`, and prints what was asked of it. */
import { Buffer } from "node:buffer";
import writeFileAtomic from "write-file-atomic";
import { printable } from "../findings/printable.ts";
import { proposalOf } from "../findings/proposal.ts";
import { proposalText } from "../findings/proposal_text.ts";
import { explainRequest } from "../findings/recording/explain_request.ts";
import { explainSpan } from "../findings/recording/explain_span.ts";
import { History } from "../findings/recording/history.ts";
import { dateAndTime, momentOf, timeOfDay } from "../findings/recording/moment.ts";
import { lastMatching, type Segment, segmentsAt, segmentsOf } from "../findings/recording/read.ts";
import { replay } from "../findings/recording/replay.ts";
import { adminFetch } from "../gateway/admin_client.ts";
import type { GatewayStatus } from "../gateway/status.ts";
import type { Span } from "../sim/freshness.ts";
import { adminDoor } from "./admin_flags.ts";
import type { ExplainFlags } from "./explain.ts";
import { requestText, spanText } from "./explain_text.ts";
import { printJson } from "./output.ts";

const LAST_MS = 60_000;

/** For `--json`, and for a person. */
type Answer = [value: unknown, text: string];

/** Each call reads the recording anew. */
type Recording = () => Iterable<Segment>;

export async function runExplain(what: string | undefined, flags: ExplainFlags): Promise<void> {
  const [value, text] = await answer(what, flags);
  if (flags.json) printJson(value);
  else console.log(text);
}

async function answer(what: string | undefined, flags: ExplainFlags): Promise<Answer> {
  if (flags.proposal) return proposed(await (await adminFetch(await adminDoor(flags), "/status")).json());
  const recording = await open(flags);
  if (flags.save) return saved(recording, flags.save);
  if (flags.replay) return replayed(recording);
  const moment = what === undefined ? (toMs: number) => ({ fromMs: toMs - LAST_MS, toMs }) : momentOf(what);
  return moment ? await aboutSpan(recording, moment(extent(recording).toMs)) : aboutRequest(recording, what!);
}

async function open(flags: ExplainFlags): Promise<Recording> {
  const { from } = flags;
  const warned = new Set<string>();
  const warnOnce = (message: string): unknown =>
    warned.has(message) || (warned.add(message), console.error(printable(message)));
  if (from !== undefined) return () => segmentsAt(from, warnOnce);
  const door = await adminDoor(flags);
  const segments = segmentsOf(await (await adminFetch(door, "/recording")).bytes(), `from ${door.admin}`);
  return () => segments;
}

function extent(recording: Recording): Span {
  let span: Span | undefined;
  for (const { header, end } of recording()) span = { fromMs: span?.fromMs ?? header.clock.unixMs, toMs: end.unixMs };
  if (!span) throw new Error("the folder holds no recording");
  return span;
}

function covered(recording: Recording): string {
  const { fromMs, toMs } = extent(recording);
  return `${dateAndTime(fromMs)} to ${dateAndTime(toMs)}`;
}

function proposed({ observed }: GatewayStatus): Answer {
  if (!observed) throw new Error("that governor is not observing; start it with vig serve --observe");
  const proposal = proposalOf(observed);
  return [proposal, proposalText(proposal)];
}

async function saved(recording: Recording, file: string): Promise<Answer> {
  const text = `saved ${covered(recording)}; read it with: vig explain --from ${printable(file)}`;
  const bytes = Buffer.concat(Array.from(recording(), (segment) => segment.bytes()));
  await writeFileAtomic(file, bytes);
  return [{ file, bytes: bytes.length }, text];
}

function replayed(recording: Recording): Answer {
  const result = replay(recording());
  const { events, decisions, difference } = result;
  if (!difference) {
    return [result, `${covered(recording)}: ${events} events replayed to the same ${decisions} decisions`];
  }
  Deno.exitCode = 1;
  const { unixMs, vig, step, replayed } = difference;
  const lines = [
    `the replay differs at ${timeOfDay(unixMs)}, after ${events} events that agree; vig ${vig} made the recording`,
    `  event:    ${JSON.stringify(step.event)}`,
    `  recorded: ${JSON.stringify(step.actions)}`,
    `  replayed: ${JSON.stringify(replayed)}`,
  ];
  return [result, lines.map(printable).join("\n")];
}

/** A number may be vig's or a client's. vig's own wins, since that is the one in its error messages. */
function aboutRequest(recording: Recording, what: string): Answer {
  const keys = [...(/^\d+$/.test(what) ? [["id", Number(what)] as const] : []), ["clientId", what] as const];
  for (const [key, value] of keys) {
    const segments = lastMatching(recording(), ({ text }) => text.includes(`"${key}":${JSON.stringify(value)},`));
    const history = segments.length > 0 ? new History(segments) : undefined;
    const request = history?.requests.findLast((request) => request[key] === value);
    if (!request) continue;
    const explanation = explainRequest(history!, request);
    return [explanation, requestText(explanation)];
  }
  throw new Error(`"${what}" is no time and no request in the recording, which covers ${covered(recording)}`);
}

async function aboutSpan(recording: Recording, span: Span): Promise<Answer> {
  const overlaps = ({ header, end }: Segment): boolean => header.clock.unixMs < span.toMs && end.unixMs >= span.fromMs;
  const segments = lastMatching(recording(), overlaps);
  if (segments.length === 0) {
    throw new Error(`nothing was recorded at ${dateAndTime(span.fromMs)}; the recording covers ${covered(recording)}`);
  }
  const explanation = explainSpan(new History(segments), span);
  return [explanation, await spanText(explanation)];
}
