// A job's views, and one-off queries over them, as live tables and charts.

import { kindsOf, parseExactly } from "../../lib/cells.js";
import { usePoll } from "../../lib/poll.js";
import { go, route } from "../../lib/route.js";
import { address, get, Refusal, request } from "../../lib/server.js";
import { t, whole } from "../../lib/text.js";
import { Answer } from "../../parts/answer.js";
import { empty, loaded, navigation, toggle } from "../../parts/basics.js";
import { Code, quoted } from "../../parts/code.js";
import { html, useState } from "../../vendor/preact.js";

/** @import { Exact, Rows } from "../../lib/cells.js" */
/** @import { View } from "../../lib/shapes.js" */

/**
 * @param {string} job
 * @param {string} sql
 * @param {AbortSignal} signal
 * @returns {Promise<Rows & { positions: { lines: Exact }[] }>}
 */
const select = async (job, sql, signal) =>
  parseExactly(await request("POST", address(["jobs", job, "query"]), sql, signal));

/**
 * The newest rows of a view by time, and otherwise the largest.
 * @param {string} job
 * @param {View} view
 * @param {AbortSignal} signal
 */
async function suggest(job, { name, key }, signal) {
  const all = `SELECT * FROM ${quoted(name)}`;
  const probe = await select(job, `${all} LIMIT 1`, signal);
  const kinds = kindsOf(probe);
  const time = probe.columns.find((column, index) => column === key.at(-1) && kinds[index] === "time");
  const amount = probe.columns.find((column, index) => !key.includes(column) && kinds[index] === "number");
  const order =
    time ?? amount ?? (probe.rows.length === 0 ? probe.columns.find((column) => !key.includes(column)) : undefined);
  return `${all}${order ? ` ORDER BY ${quoted(order)} DESC` : ""} LIMIT 100`;
}

/** @param {{ name: string, base: string }} props The view and the query are kept in the link, after `base`. */
export function Views({ name, base }) {
  const { parameters } = route.value;
  /** @type {(signal: AbortSignal) => Promise<View[]>} */
  const ask = (signal) => get(address(["jobs", name, "views"]), signal);
  return loaded(usePoll(name, ask, 10_000), (views) => {
    const view = views.find(({ name }) => name === parameters.get("view")) ?? views[0];
    if (!view)
      return html`<div class="card">${empty(t("This job has no views. In CQL, CREATE VIEW makes one."))}</div>`;
    const linkTo = (/** @type {Record<string, string>} */ values) => `${base}?${new URLSearchParams(values)}`;
    const links = views.map(({ name }) => ({
      href: linkTo({ view: name }),
      text: name,
      isCurrent: name === view.name,
    }));
    return html`${navigation(t("Views"), links, "pills")}
      <${Query} key=${`${name} ${view.name}`} job=${name} view=${view} given=${parameters.get("sql")}
        onRun=${(/** @type {string} */ sql) => go(linkTo({ view: view.name, sql }))} />`;
  });
}

/** @param {{ job: string, view: View, given: string | null, onRun: (sql: string) => void }} props */
function Query({ job, view, given, onRun }) {
  /** @type {(signal: AbortSignal, former?: string) => Promise<string>} */
  const askSuggestion = async (signal, former) => given ?? former ?? suggest(job, view, signal);
  const suggestion = usePoll(String(given), askSuggestion, 5000);
  const sql = given ?? suggestion.data ?? "";
  const [draft, setDraft] = useState({ of: sql, text: sql });
  const text = draft.of === sql ? draft.text : sql;
  const [isLive, setLive] = useState(true);
  const [wrong, setWrong] = useState(/** @type {string | null} */ (null));

  const ask = async (/** @type {AbortSignal} */ signal) => {
    if (!sql) return undefined;
    return select(job, sql, signal).catch((error) => {
      if (error instanceof Refusal && error.status === 400) setWrong(sql);
      throw error;
    });
  };
  const answer = usePoll(sql, ask, isLive && wrong !== sql ? 1000 : Infinity);
  const run = () => {
    setWrong(null);
    if (text === sql) answer.refresh();
    else onRun(text);
  };
  const lines = answer.data?.positions.reduce((sum, { lines }) => sum + Number(lines.digits), 0);

  return html`<div class="query">
      <${Code} label=${t("Query")} text=${text} onText=${(/** @type {string} */ text) => setDraft({ of: sql, text })} onRun=${run} />
      <button type="button" class="primary" title="Ctrl+Enter" onClick=${run}>${t("Run")}</button>
      ${toggle(t("Live"), isLive, setLive)}
    </div>
    ${loaded({ data: answer.data, error: answer.error ?? suggestion.error }, (rows) => rows && html`<${Answer} answer=${rows} keys=${view.key} />`)}
    ${lines !== undefined && html`<small>${t("This answer covers exactly {count} records of the input.", { count: whole(lines) })}</small>`}`;
}
