/** Timelines and age plots, as SVG. Their colours and fonts are the page's. */
import { heldAges, judgedSpan, type Span, staleSpans } from "./freshness.ts";
import type { StreamTrace, Trace } from "./trace.ts";

const WIDTH = 960;
const LABEL_WIDTH = 130;
const PLOT_WIDTH = WIDTH - LABEL_WIDTH - 24;
const ROW = 22;
const AXIS = 22;
const LABEL_CHARACTERS = 18;
const AGE_HEIGHT = 110;
/** Ages are cut off at this many max ages, so that one starved policy does not flatten the rest. */
const AGE_RANGE = 3;
/** A close-up holds this many periods of the slowest camera, and at least a second. */
const CLOSE_UP_PERIODS = 8;
/** Where a close-up starts, as a share of the run: well after everything has settled. */
const CLOSE_UP_AT = 0.5;

export function escapeHtml(text: string): string {
  return text.replace(/[&<>"']/g, (character) => `&#${character.charCodeAt(0)};`);
}

export function closeUp({ streams, durationMs }: Trace): Span {
  const lengthMs = Math.max(1000, ...streams.map(({ source }) => CLOSE_UP_PERIODS * (source.periodMs ?? 0)));
  const fromMs = Math.max(Math.min(durationMs * CLOSE_UP_AT, durationMs - lengthMs), 0);
  return { fromMs, toMs: Math.min(fromMs + lengthMs, durationMs) };
}

/** One row a stream: red while it is stale, with its runs, or else its deliveries, drawn on top. */
export function timeline(trace: Trace, span: Span): string {
  const rows = trace.streams.map((stream, index) => {
    const y = index * ROW;
    const runs = trace.runs.filter((run) => run.stream === index);
    const work = trace.runs.length > 0
      ? runs.map((run) => ({ fromMs: run.startMs, toMs: run.endMs }))
      : stream.deliveries.map(({ deliveredMs }) => ({ fromMs: deliveredMs, toMs: deliveredMs }));
    return band(stream.source.label, stream, span, y) + bars("run", work, span, y + 5, ROW - 14, 1);
  });
  return svg(`Timeline under ${trace.policy}`, rows.length * ROW, rows.join(""), span);
}

/** One row a policy, over the whole run. */
export function overview(traces: Trace[], stream: number): string {
  const span = judgedSpan(traces[0].durationMs);
  const rows = traces.map((trace, index) => band(trace.policy, trace.streams[stream], span, index * ROW));
  return svg("Stale time over the whole run", rows.length * ROW, rows.join(""), span);
}

/** The age of the result that one stream's consumer holds, a line for each policy. */
export function agePlot(traces: Trace[], stream: number, span: Span): string {
  const { maxAgeMs } = traces[0].streams[stream].source;
  const lines = traces.map((trace) => heldAges(trace.streams[stream].deliveries, span, PLOT_WIDTH));
  const topMs = maxAgeMs ? maxAgeMs * AGE_RANGE : Math.max(1, ...lines.flat().filter((age) => age >= 0));
  const y = (ageMs: number): number =>
    round(8 + (AGE_HEIGHT - 12) * (1 - Math.min(ageMs >= 0 ? ageMs : topMs, topMs) / topMs));
  const level = (name: string, ageMs: number, kind: string): string =>
    `<path class="${kind}" d="M${LABEL_WIDTH} ${y(ageMs)}h${PLOT_WIDTH}"/>${label(name, y(ageMs) + 4)}`;
  const paths = lines.map((ages, index) =>
    `<polyline class="${traces[index].policy === "vig" ? "vig" : "baseline"}" ` +
    `points="${ages.map((age, x) => `${LABEL_WIDTH + x},${y(age)}`).join(" ")}"/>`
  );
  const levels = level("0", 0, "grid") + level(`≥ ${Math.round(topMs)} ms`, topMs, "grid") +
    (maxAgeMs ? level(`max age ${round(maxAgeMs)} ms`, maxAgeMs, "limit") : "");
  return svg("Age of the held result", AGE_HEIGHT, levels + paths.join(""), span);
}

function band(name: string, { source, deliveries }: StreamTrace, span: Span, y: number): string {
  const stale = source.maxAgeMs === undefined ? [] : staleSpans(deliveries, source.maxAgeMs, span);
  return label(name, y + 13) + bars(source.maxAgeMs === undefined ? "free" : "fresh", [span], span, y, ROW - 4, 0) +
    bars("stale", stale, span, y, ROW - 4, 0);
}

function bars(kind: string, spans: Span[], within: Span, y: number, height: number, leastWidth: number): string {
  const shapes = spans.filter(({ fromMs, toMs }) => toMs >= within.fromMs && fromMs <= within.toMs).map((span) => {
    const left = xOf(span.fromMs, within);
    const width = round(Math.max(xOf(span.toMs, within) - left - leastWidth / 2, leastWidth));
    return `M${left} ${y}h${width}v${height}h${-width}z`;
  });
  return `<path class="${kind}" d="${shapes.join("")}"/>`;
}

function label(text: string, y: number): string {
  const characters = [...text];
  const short = characters.length > LABEL_CHARACTERS ? `…${characters.slice(1 - LABEL_CHARACTERS).join("")}` : text;
  return `<text x="${LABEL_WIDTH - 8}" y="${y}" text-anchor="end">${escapeHtml(short)}</text>`;
}

function svg(name: string, height: number, content: string, span: Span): string {
  const lengthMs = span.toMs - span.fromMs;
  const power = 10 ** Math.floor(Math.log10(lengthMs / 5));
  const stepMs = [1, 2, 5, 10].map((factor) => factor * power).find((ms) => lengthMs / ms <= 10)!;
  let ticks = "";
  for (let ms = Math.ceil(span.fromMs / stepMs) * stepMs; ms <= span.toMs; ms += stepMs) {
    ticks += `<text x="${xOf(ms, span)}" y="${height + 12}" text-anchor="middle">${Math.round(ms) / 1000} s</text>`;
  }
  return `<svg role="img" aria-label="${escapeHtml(name)}" viewBox="0 0 ${WIDTH} ${
    height + AXIS
  }">${content}${ticks}</svg>`;
}

function xOf(ms: number, { fromMs, toMs }: Span): number {
  return round(LABEL_WIDTH + PLOT_WIDTH * Math.min(Math.max((ms - fromMs) / (toMs - fromMs), 0), 1));
}

function round(value: number): number {
  return Math.round(value * 100) / 100;
}
