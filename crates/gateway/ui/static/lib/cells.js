// The values in a query's answer. Numbers keep their digits, since a decimal may not fit a float.

/** @typedef {{ digits: string }} Exact */
/** @typedef {string | boolean | null | Exact} Cell */
/** @typedef {{ columns: string[], rows: Cell[][] }} Rows */

const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.e+-]*/gi;
const TIME = /^(\d{4}-\d\d-\d\d)(?:[ T](\d\d:\d\d:\d\d(?:\.\d+)?).*)?$/;

/**
 * Parses JSON, with an {@link Exact} in the place of each number.
 * @param {string} json
 */
export const parseExactly = (json) =>
  JSON.parse(json.replace(STRING_OR_NUMBER, (token) => (token[0] === '"' ? token : `{"digits":"${token}"}`)));

/** @type {(cell: Cell | undefined) => cell is Exact} */
export const isNumber = (cell) => typeof cell === "object" && cell !== null;

/** @param {Cell | undefined} cell */
export const asNumber = (cell) => (isNumber(cell) ? Number(cell.digits) : null);

/** @param {Cell | undefined} cell */
export const asText = (cell) => (isNumber(cell) ? cell.digits : String(cell ?? "NULL"));

/**
 * With commas between the thousands.
 * @param {Cell | undefined} cell
 */
export const asAmount = (cell) => asText(cell).replace(/\d+/, (digits) => digits.replace(/\B(?=(\d{3})+$)/g, ","));

/**
 * A date or timestamp, as if it were in UTC: the job has already put it in its own time zone.
 * @param {Cell | undefined} cell
 */
export function asTime(cell) {
  const [, day, time = "00:00:00"] = (typeof cell === "string" && TIME.exec(cell)) || [];
  const ms = Date.parse(`${day}T${time}Z`);
  return day && !Number.isNaN(ms) ? ms : null;
}

/**
 * What each column holds, judged by its first value.
 * @param {Rows} answer
 */
export const kindsOf = ({ columns, rows }) =>
  columns.map((_, column) => {
    const cell = rows.find((row) => row[column] != null)?.[column];
    return isNumber(cell) ? "number" : asTime(cell) === null ? "text" : "time";
  });
