/** Text for a terminal. Colour comes from `styleText` of `node:util`, which honours `NO_COLOR` and pipes. */

export function printJson(value: unknown): void {
  console.log(JSON.stringify(value, null, 2));
}

/** Columns without borders. Cells are printed as given: pass names through `printable`. */
export async function table(
  head: string[],
  rows: string[][],
  alignRight: (column: number) => boolean = (c) => c > 0,
): Promise<string> {
  const { default: Table } = await import("cli-table3");
  const borders = ["top", "bottom", "left", "right", "mid"].flatMap((a) => [a, `${a}-mid`, `${a}-left`, `${a}-right`]);
  const result = new Table({
    head,
    chars: { ...Object.fromEntries(borders.map((border) => [border, ""])), middle: "  " },
    style: { head: [], border: [], "padding-left": 0, "padding-right": 0 },
    colAligns: head.map((_, column) => alignRight(column) ? "right" : "left"),
  });
  result.push(...rows);
  return result.toString();
}
