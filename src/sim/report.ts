/** One HTML file that needs no script and no network: the verdict, the figures, timelines and age plots. */
import { figuresOf } from "./freshness.ts";
import { agePlot, closeUp, escapeHtml, overview, timeline } from "./plots.ts";
import style from "./report.css" with { type: "text" };
import { type Comparison, comparisons } from "./tables.ts";
import type { Trace } from "./trace.ts";
import type { Verdict } from "./verdict.ts";

export interface Report {
  title: string;
  /** How the figures came about: simulated or measured, and on what. */
  note: string;
  /** The same streams under each policy, `vig` last. */
  traces: Trace[];
  verdict: Pick<Verdict, "text">;
}

/** Beyond this many, streams appear in the tables and timelines only. */
const PLOTTED_STREAMS = 16;

export function htmlReport({ title, note, traces, verdict }: Report): string {
  const [headline, ...details] = comparisons(traces.map(figuresOf));
  const span = closeUp(traces[0]);
  const baseline = traces.find(({ policy }) => policy === "keep-newest") ?? traces[0];
  const pair = [baseline, traces[traces.length - 1]];
  const work = traces[0].runs.length > 0 ? "running" : "a result arrives";
  const streams = traces[0].streams.slice(0, PLOTTED_STREAMS).map(({ source }, index) =>
    figure(source.label, (source.maxAgeMs ? overview(traces, index) : "") + agePlot(pair, index, span))
  );
  return `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>${escapeHtml(title)}</title>
<style>${style}</style>
<h1>${escapeHtml(title)}</h1>
<p class="note">${escapeHtml(note)}</p>
<p class="verdict">${escapeHtml(verdict.text)}</p>
${table(headline)}
<h2>Timelines</h2>
<p class="note">A close-up of each policy. ${key("fresh", "fresh")} ${key("stale", "stale")} ${key("run", work)}</p>
${traces.toReversed().map((trace) => figure(trace.policy, timeline(trace, span))).join("\n")}
<h2>Each stream</h2>
<p class="note">Stale time over the whole run, then a close-up of the age of the result that the consumer holds.
${key("baseline", baseline.policy)} ${key("vig", "vig")}</p>
${streams.join("\n")}
${details.map(table).join("\n")}
</html>
`;
}

function figure(name: string, svg: string): string {
  return `<h3>${escapeHtml(name)}</h3><div class="scroll">${svg}</div>`;
}

function key(kind: string, name: string): string {
  return `&ensp;<span class="key ${kind}"></span>${escapeHtml(name)}`;
}

function table({ title, head, rows }: Comparison): string {
  const row = (tag: string, cells: string[]): string =>
    `<tr>${cells.map((cell) => `<${tag}>${escapeHtml(cell)}</${tag}>`).join("")}</tr>`;
  const body = rows.map((cells) => row("td", cells)).join("\n");
  return `<h2>${escapeHtml(title)}</h2>\n<div class="scroll"><table>${row("th", head)}\n${body}</table></div>`;
}
