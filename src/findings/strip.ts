/** A strip of what the accelerator ran, one character for each slice of time. */

/** From idle to busy throughout. */
const SHADES = "·░▒▓█";

/** `runs` are start and end times. Any work in a slice shows, however short. */
export function strip(runs: Iterable<readonly [number, number]>, fromMs: number, toMs: number, width: number): string {
  const sliceMs = (toMs - fromMs) / width;
  const shares = new Float64Array(width);
  for (const [startMs, endMs] of runs) {
    const [start, end] = [(startMs - fromMs) / sliceMs, (endMs - fromMs) / sliceMs];
    for (let slice = Math.max(0, Math.floor(start)); slice < Math.min(width, end); slice++) {
      shares[slice] += Math.min(end, slice + 1) - Math.max(start, slice);
    }
  }
  return Array.from(shares, (share) => SHADES[Math.ceil(Math.min(share, 1) * (SHADES.length - 1))]).join("");
}
