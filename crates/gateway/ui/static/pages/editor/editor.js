// Writing a new job, editing one that runs, and querying any.

import { usePoll } from "../../lib/poll.js";
import { go, link } from "../../lib/route.js";
import { address, get } from "../../lib/server.js";
import { t } from "../../lib/text.js";
import { choice, empty, loaded, navigation } from "../../parts/basics.js";
import { html } from "../../vendor/preact.js";
import { Views } from "../job/views.js";
import { Script } from "./script.js";

/** @import { Job } from "../../lib/shapes.js" */

const EXAMPLE = `-- Generated readings, summed up for each of ten sensors.
CREATE INPUT STREAM readings (id INT, level INT)
  SOURCE RandomGen PROPERTIES (
    isSchedule = "true", eventNumPerPeriod = "\${rate:-1000}");

CREATE VIEW by_sensor AS
SELECT id % 10 AS sensor, count(*) AS readings, max(level) AS peak
FROM readings
GROUP BY sensor;

SUBMIT APPLICATION sensors;
`;

/** @param {{ tab?: string, job?: string, isCluster: boolean }} props */
export function Editor({ tab, job, isCluster }) {
  const [isQuery, edited] = [tab === "query", tab === "edit" && job];
  const links = [
    { href: link("editor"), text: t("Write a job"), isCurrent: !isQuery && !edited },
    { href: link("editor", "query"), text: t("Query a job"), isCurrent: isQuery },
    ...(edited
      ? [{ href: link("editor", "edit", edited), text: t("Edit {name}", { name: edited }), isCurrent: true }]
      : []),
  ];
  const body = () => {
    if (isQuery) return html`<${AnyJob} chosen=${job} />`;
    return edited
      ? html`<${Running} key=${edited} job=${edited} />`
      : html`<${Script} original=${EXAMPLE} isCluster=${isCluster} />`;
  };
  return html`<h1>${t("Editor")}</h1>${navigation(t("Editor"), links)}${body()}`;
}

/** @param {{ job: string }} props */
function Running({ job }) {
  const script = usePoll(job, (signal) => get(address(["jobs", job, "script"]), signal), Infinity);
  return loaded(script, ({ text }) => html`<${Script} job=${job} original=${text} isCluster />`);
}

/** @param {{ chosen?: string }} props */
function AnyJob({ chosen }) {
  const jobs = usePoll("jobs", /** @returns {Promise<Job[]>} */ (signal) => get("api/jobs", signal), 10_000);
  return loaded(jobs, (jobs) => {
    const names = jobs.filter(({ description }) => description.views.length > 0).map(({ name }) => name);
    const name = names.find((name) => name === chosen) ?? names[0];
    if (!name) return html`<div class="card">${empty(t("No job has a view. In CQL, CREATE VIEW makes one."))}</div>`;
    return html`<div>${choice(
      t("Job"),
      name,
      names.map((name) => [name, name]),
      (name) => go(link("editor", "query", name)),
    )}</div>
      <${Views} key=${name} name=${name} base=${link("editor", "query", name)} />`;
  });
}
