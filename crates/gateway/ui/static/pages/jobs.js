// Every job, those in trouble first.

import { usePoll } from "../lib/poll.js";
import { link } from "../lib/route.js";
import { address, get } from "../lib/server.js";
import { age, rate, t, whole } from "../lib/text.js";
import { sentenceOf, toneOf, verdictOf } from "../lib/why.js";
import { badge, Card, empty, facts, loaded, onValue } from "../parts/basics.js";
import { icon } from "../parts/icons.js";
import { measure, table } from "../parts/table.js";
import { html, useState } from "../vendor/preact.js";
import { extendHistory } from "./job/trends.js";

/** @import { Job, Point, Why } from "../lib/shapes.js" */
/** @typedef {Job & { why?: Why, points: Point[] }} Listed */

const SEVERITIES = ["error", "warning", undefined, "info", "ok"];
const SPARK_POINTS = 60;
/** One job whose workers hang must not hold up the list. */
const JOB_MS_MAX = 8000;

/** @type {(signal: AbortSignal, former?: Listed[]) => Promise<Listed[]>} */
async function list(signal, former = []) {
  /** @type {Job[]} */
  const jobs = await get("api/jobs", signal);
  const soon = AbortSignal.any([signal, AbortSignal.timeout(JOB_MS_MAX)]);
  const whys = jobs.map(({ name }) => get(address(["jobs", name, "why"]), soon).catch(() => undefined));
  const histories = jobs.map(({ name }) =>
    extendHistory(name, soon, former.find((job) => job.name === name)?.points).catch(() => []),
  );
  const [why, points] = [await Promise.all(whys), await Promise.all(histories)];
  const rank = (/** @type {Listed} */ job) => SEVERITIES.indexOf(job.why?.severity);
  return jobs
    .map((job, index) => ({ ...job, why: why[index], points: points[index] ?? [] }))
    .sort((a, b) => rank(a) - rank(b));
}

export function Jobs() {
  const listed = usePoll("jobs", list, 3000);
  const [search, setSearch] = useState("");
  const write = html`<a class="button primary" href=${link("editor")}>${icon("plus")}${t("New job")}</a>`;
  return html`
    <div class="row"><h1 class="grow">${t("Jobs")}</h1>${write}</div>
    ${loaded(listed, (jobs) => {
      if (jobs.length === 0) {
        return html`<div class="card">${empty(t("No job is running. Write one in the editor, or submit a file:"), html`<code>downpour submit job.cql</code>`)}</div>`;
      }
      const troubled = jobs.filter(({ why }) => why?.severity === "error" || why?.severity === "warning").length;
      const shown = jobs.filter(({ name, owner }) => `${name} ${owner}`.toLowerCase().includes(search.toLowerCase()));
      return html`
        <div class="card figures">
          ${facts([
            [t("Jobs"), whole(jobs.length)],
            [t("Needing attention"), html`<span class=${troubled > 0 ? "toned bad" : ""}>${whole(troubled)}</span>`],
            [t("Workers"), whole(jobs.reduce((sum, { workers }) => sum + workers.length, 0))],
            [t("Throughput"), rate(jobs.reduce((sum, { points }) => sum + (points.at(-1)?.read ?? 0), 0))],
          ])}
        </div>
        <${Card} title=${t("All jobs")} kind="jobs" tools=${html`<input type="search" class="search" aria-label=${t("Search names and owners")}
          placeholder=${t("Search names and owners")} value=${search} onInput=${onValue(setSearch)} />`}>
          ${jobTable(shown)}
        <//>`;
    })}
  `;
}

/** @param {Listed[]} jobs */
const jobTable = (jobs) =>
  table(
    t("Jobs"),
    jobs,
    [
      {
        title: t("Name"),
        cell: ({ name }) => html`<a href=${link("jobs", name)}>${name}</a>`,
        order: ({ name }) => name,
      },
      {
        title: t("Health"),
        cell: ({ why }) => (why ? badge(toneOf(why), verdictOf(why)) : badge("quiet", t("Unknown"))),
      },
      {
        title: t("Why"),
        cell: ({ why }) => why && html`<span class=${why.severity === "ok" ? "faint" : ""}>${sentenceOf(why)}</span>`,
        kind: "prose",
      },
      {
        ...measure(t("Throughput"), ({ points }) => points.at(-1)?.read, rate),
        cell: ({ points }) => html`<span class="spark">${spark(points)}${rate(points.at(-1)?.read)}</span>`,
      },
      measure(t("Workers"), ({ workers }) => workers.length, whole),
      measure(t("Age"), (job) => Date.now() - job.submitted_at, age),
      { title: t("Owner"), cell: ({ owner }) => owner, order: ({ owner }) => owner },
    ],
    ({ name }) => name,
  );

/** @param {Point[]} points */
function spark(points) {
  const values = points.slice(-SPARK_POINTS).map(({ read }) => read);
  const most = Math.max(1, ...values);
  const line = values.map((value, index) => `${SPARK_POINTS - values.length + index},${19 - (value / most) * 17}`);
  return html`<svg viewBox="0 0 ${SPARK_POINTS} 20" preserveAspectRatio="none" aria-hidden="true"><polyline points=${line.join(" ")} /></svg>`;
}
