/** Two or three figures and a unit: `0.4 ms`, `33 ms`, `1.5 s`, `12 min`, `3.0 h`. */
export function duration(ms: number): string {
  const size = Math.abs(ms);
  const [value, unit] = size < 999.5
    ? [ms, "ms"]
    : size < 120_000
    ? [ms / 1000, "s"]
    : size < 7_200_000
    ? [ms / 60_000, "min"]
    : [ms / 3_600_000, "h"];
  return `${value.toFixed(Math.abs(value) < 9.95 ? 1 : 0)} ${unit}`;
}
