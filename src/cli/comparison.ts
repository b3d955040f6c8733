/** The figures of several policies, for a terminal. */
import { styleText } from "node:util";
import { printable } from "../findings/printable.ts";
import type { Figures } from "../sim/freshness.ts";
import { comparisons } from "../sim/tables.ts";
import { table } from "./output.ts";

export async function comparisonText(policies: Figures[]): Promise<string> {
  const tables = comparisons(policies).map(async ({ title, head, rows }) =>
    `${styleText("bold", title)}\n${await table(head, rows.map((row) => row.map(printable)), (column) => column > 1)}`
  );
  return (await Promise.all(tables)).join("\n\n");
}
