// A query's rows as a table, and as whichever chart suits them.

import { asAmount, asNumber, asText, asTime, kindsOf } from "../lib/cells.js";
import { short, t, whole } from "../lib/text.js";
import { html, useState } from "../vendor/preact.js";
import { bar, Card, choice, empty } from "./basics.js";
import { Chart } from "./chart.js";
import { table } from "./table.js";

/** @import { Cell, Rows } from "../lib/cells.js" */

const BARS_MAX = 20;

/**
 * @param {string} label
 * @param {Rows} answer
 */
export function rowsTable(label, answer) {
  const kinds = kindsOf(answer);
  const columns = answer.columns.map((title, column) => ({
    title,
    kind: kinds[column] === "number" ? "number" : "cell",
    order: (/** @type {Cell[]} */ row) => asNumber(row[column]) ?? (row[column] == null ? null : asText(row[column])),
    cell: (/** @type {Cell[]} */ row) => (row[column] == null ? html`<i class="faint">NULL</i>` : asText(row[column])),
  }));
  return table(label, answer.rows, columns);
}

/** @param {{ answer: Rows, keys: string[] }} props The keys are those of the view, if it is known. */
export function Answer({ answer, keys }) {
  const { columns, rows } = answer;
  const [chosen, choose] = useState({ by: "", of: "" });
  if (rows.length === 0) return html`<div class="card">${empty(t("No rows yet."))}</div>`;

  const kinds = kindsOf(answer);
  const amounts = columns.filter((name, column) => kinds[column] === "number" && !keys.includes(name));
  const labels = columns.filter((name) => !amounts.includes(name));
  const by = columns.includes(chosen.by) ? chosen.by : (labels.at(-1) ?? columns[0] ?? "");
  const of = amounts.includes(chosen.of) ? chosen.of : (amounts.find((name) => name !== by) ?? "");
  const rowsCard = html`<${Card} title=${t("Rows")} tools=${html`<small>${whole(rows.length)}</small>`} kind="rows">
    ${rowsTable(t("Rows"), answer)}
  <//>`;
  if (!of) return rowsCard;

  const [x, y] = [columns.indexOf(by), columns.indexOf(of)];
  /** @type {(names: string[]) => [string, string][]} */
  const options = (names) => names.map((name) => [name, name]);
  const tools = [
    choice(t("Value"), of, options(amounts), (of) => choose({ by, of })),
    choice(t("By"), by, options(columns), (by) => choose({ by, of })),
  ];
  const times = new Set(rows.map((row) => asTime(row[x])));
  const isOverTime = rows.length > 1 && times.size === rows.length && !times.has(null);
  return html`<div class="columns">
    <${Card} title=${t("{value} by {label}", { value: of, label: by })} tools=${tools}>
      ${isOverTime ? overTime(rows, x, y, of) : bars(rows, x, y)}
    <//>
    ${rowsCard}
  </div>`;
}

/** @type {(rows: Cell[][], x: number, y: number) => unknown} */
function bars(rows, x, y) {
  const shown = rows.slice(0, BARS_MAX);
  const size = (/** @type {Cell[]} */ row) => Math.abs(asNumber(row[y]) ?? 0);
  const largest = Math.max(...shown.map(size)) || 1;
  return html`<ul class="bars">
    ${shown.map(
      (row) => html`<li>
        <span>${asText(row[x])}</span>
        ${bar(size(row) / largest, (asNumber(row[y]) ?? 0) < 0 ? "warning" : "")}
        <span class="number">${asAmount(row[y])}</span>
      </li>`,
    )}
  </ul>
  ${rows.length > BARS_MAX && html`<p class="padded"><small>${t("The first {count} rows.", { count: BARS_MAX })}</small></p>`}`;
}

/** @type {(rows: Cell[][], x: number, y: number, label: string) => unknown} */
function overTime(rows, x, y, label) {
  const points = rows.map((row) => ({ time: asTime(row[x]) ?? 0, value: asNumber(row[y]) }));
  const times = points.sort((a, b) => a.time - b.time).map(({ time }) => time);
  const days = ((times.at(-1) ?? 0) - (times[0] ?? 0)) / 86400e3;
  const [from, to] = days >= 5 ? [0, 10] : days >= 1 ? [5, 16] : [11, 19];
  const showTime = (/** @type {number} */ time) => new Date(time).toISOString().replace("T", " ").slice(from, to);
  const series = [{ label, values: points.map(({ value }) => value) }];
  return html`<${Chart} label=${label} times=${times} series=${series} show=${short} showTime=${showTime} isUtc height=${440} />`;
}
