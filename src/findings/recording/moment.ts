/** Times as a person types and reads them, in the machine's time zone. */
import type { Span } from "../../sim/freshness.ts";

const MOMENT = /^(?:(\d{4})-(\d\d)-(\d\d)[T ])?([01]?\d|2[0-3]):([0-5]\d)(?::([0-5]\d)(?:\.\d+)?)?$/;

/**
 * `14:03` is that minute and `14:03:07` that second, with a date before it or else on the latest day that has begun it
 * by `latestMs`. Undefined if `text` is no time.
 */
export function momentOf(text: string): ((latestMs: number) => Span) | undefined {
  const [matched, year, month, day, hours, minutes, seconds] = MOMENT.exec(text) ?? [];
  if (!matched) return undefined;
  return (latestMs) => {
    const date = new Date(latestMs);
    if (year) date.setFullYear(Number(year), Number(month) - 1, Number(day));
    date.setHours(Number(hours), Number(minutes), Number(seconds ?? 0), 0);
    if (!year && date.getTime() > latestMs) date.setDate(date.getDate() - 1);
    return { fromMs: date.getTime(), toMs: date.getTime() + (seconds ? 1000 : 60_000) };
  };
}

/** `2027-01-02 14:03:07.120`. `Intl` would load megabytes of locale data for the same. */
function localText(unixMs: number): string {
  return new Date(unixMs - new Date(unixMs).getTimezoneOffset() * 60_000).toISOString().replace("T", " ").slice(0, -1);
}

export const dateAndTime = (unixMs: number): string => localText(unixMs).slice(0, -4);
export const timeOfDay = (unixMs: number): string => localText(unixMs).slice(-12);
