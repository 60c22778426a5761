import { t, whole } from "../lib/text.js";
import { html, useState } from "../vendor/preact.js";

/** More rows than this are drawn only on request, since a live table is drawn again each second. */
const ROWS_AT_ONCE = 100;

/**
 * @template Row
 * @typedef {object} Column
 * @property {string} title
 * @property {(row: Row) => unknown} cell
 * @property {(row: Row) => number | string | null | undefined} [order] Lets the user sort by it.
 * @property {string} [kind] A class for its cells, such as `number`.
 */

/**
 * @template Row
 * @param {string} title
 * @param {(row: Row) => number | null | undefined} value
 * @param {(value: number | null | undefined) => unknown} show
 * @returns {Column<Row>}
 */
export const measure = (title, value, show) => ({
  title,
  cell: (row) => show(value(row)),
  order: value,
  kind: "number",
});

/**
 * @template Row
 * @param {string} label
 * @param {Row[]} rows
 * @param {(Column<Row> | false)[]} columns
 * @param {(row: Row) => string | number} [identify] Keeps the focus with a row that moves.
 */
export const table = (label, rows, columns, identify) =>
  html`<${Table} label=${label} rows=${rows} columns=${columns.filter(Boolean)} identify=${identify} />`;

/**
 * @template Row
 * @param {{ label: string, rows: Row[], columns: Column<Row>[], identify?: (row: Row) => string | number }} props
 */
function Table({ label, rows, columns, identify }) {
  const [sort, setSort] = useState({ column: -1, sign: 1 });
  const [limit, setLimit] = useState(ROWS_AT_ONCE);
  const order = columns[sort.column]?.order;
  const sorted = order ? rows.toSorted((a, b) => sort.sign * compare(order(a), order(b))) : rows;

  const heading = (/** @type {Column<Row>} */ { title, order, kind }, /** @type {number} */ column) => {
    const isSorted = column === sort.column;
    const sign = isSorted ? -sort.sign : kind === "number" ? -1 : 1;
    return html`<th scope="col" class=${kind} aria-sort=${isSorted ? (sort.sign > 0 ? "ascending" : "descending") : null}>
      ${order ? html`<button type="button" onClick=${() => setSort({ column, sign })}>${title}</button>` : title}
    </th>`;
  };
  return html`<div class="table" tabindex="0" role="group" aria-label=${label}>
    <table>
      <thead><tr>${columns.map(heading)}</tr></thead>
      <tbody>
        ${sorted
          .slice(0, limit)
          .map(
            (row, index) =>
              html`<tr key=${identify?.(row) ?? index}>${columns.map(({ cell, kind }) => html`<td class=${kind}>${cell(row)}</td>`)}</tr>`,
          )}
      </tbody>
    </table>
    ${
      rows.length > limit &&
      html`<button type="button" class="more" onClick=${() => setLimit(limit * 4)}>
        ${t("Show more of the {count} rows", { count: whole(rows.length) })}
      </button>`
    }
  </div>`;
}

/**
 * @param {number | string | null | undefined} a
 * @param {number | string | null | undefined} b
 */
function compare(a, b) {
  if (a == null || b == null) return Number(a != null) - Number(b != null);
  return typeof a === "number" && typeof b === "number" ? a - b : String(a).localeCompare(String(b));
}
