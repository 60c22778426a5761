import { address, post } from "../../lib/server.js";
import { ago, bytes, clock, duration, moment, t, whole } from "../../lib/text.js";
import { badge, Card, empty, facts, notice } from "../../parts/basics.js";
import { Chart, POWERS_OF_TWO } from "../../parts/chart.js";
import { Dialog } from "../../parts/dialog.js";
import { icon } from "../../parts/icons.js";
import { measure, table } from "../../parts/table.js";
import { html, useState } from "../../vendor/preact.js";

/** @import { Checkpoint, Job, Status } from "../../lib/shapes.js" */

/** @param {Checkpoint} checkpoint */
const stage = ({ stage }) =>
  ({
    done: badge("good", t("Durable")),
    failed: badge("bad", t("Failed")),
    gathering: badge("quiet", t("Gathering")),
    storing: badge("quiet", t("Storing")),
  })[stage];

/** @param {{ status: Status, savepoints: unknown }} props */
export function Checkpoints({ status, savepoints }) {
  const { checkpoints, storage_outage, checkpoint_overdue_ms, time } = status;
  if (checkpoint_overdue_ms == null) {
    return html`<div class="card">${empty(t("This job takes no checkpoints. The option --checkpoint turns them on."))}</div>`;
  }
  const done = checkpoints.filter(({ stage }) => stage === "done");
  const newest = done.at(-1);
  /** @type {(label: string, key: "duration_ms" | "bytes", show: typeof bytes, steps?: number[]) => unknown} */
  const chart = (label, key, show, steps) => html`<${Card} title=${label}>
    <${Chart} label=${label} times=${done.map((row) => row.started_at)} series=${[{ label, values: done.map((row) => row[key]) }]}
      show=${show} showTime=${clock} steps=${steps} height=${150} />
  <//>`;

  return html`
    ${storage_outage && notice("bad", storage_outage.text)}
    <div class="card figures">
      ${facts([
        [t("Newest"), status.checkpoint == null ? t("None yet") : `#${status.checkpoint}`],
        newest && [t("Taken"), ago(time - newest.started_at)],
        newest && [t("Duration"), duration(newest.duration_ms)],
        newest && [t("Size"), bytes(newest.bytes)],
        [t("Recent failures"), whole(checkpoints.filter(({ stage }) => stage === "failed").length)],
      ])}
    </div>
    <div class="columns">
      ${chart(t("Duration"), "duration_ms", duration)}
      ${chart(t("Size"), "bytes", bytes, POWERS_OF_TWO)}
    </div>
    ${savepoints}
    <${Card} title=${t("Recent checkpoints")}>
      ${table(t("Recent checkpoints"), checkpoints.toReversed(), [
        { title: t("Number"), cell: (row) => `#${row.number}`, kind: "tight" },
        { title: t("Stage"), cell: stage },
        measure(t("Started"), (row) => row.started_at, clock),
        measure(t("Duration"), (row) => row.duration_ms, duration),
        measure(t("Size"), (row) => row.bytes, bytes),
        checkpoints.some((row) => row.failure) && { title: t("Error"), cell: (row) => row.failure, kind: "prose" },
      ])}
    <//>
  `;
}

/** @param {{ job: Job, mayChange: boolean, onDone: () => void }} props */
export function Savepoints({ job: { name, savepoints }, mayChange, onDone }) {
  const [isAsking, ask] = useState(false);
  const take = (/** @type {Record<string, string>} */ { label }) =>
    post(address(["jobs", name, "savepoints"]), { label }).then(onDone);
  const button = html`<button type="button" onClick=${() => ask(true)}>${icon("save")}${t("Take a savepoint")}</button>`;
  const meaning = t("A savepoint is a copy of a checkpoint that is kept, for a job to start from later.");
  return html`<${Card} title=${t("Savepoints")} tools=${mayChange && button}>
      ${
        savepoints.length === 0
          ? html`<p class="padded faint">${meaning}</p>`
          : table(t("Savepoints"), savepoints.toReversed(), [
              { title: t("Name"), cell: (row) => row.label },
              { title: t("Checkpoint"), cell: (row) => `#${row.checkpoint}` },
              measure(t("Taken"), (row) => row.taken_at, moment),
            ])
      }
    <//>
    ${
      isAsking &&
      html`<${Dialog} title=${t("Take a savepoint")} verb=${t("Save")} act=${take} onClose=${() => ask(false)}>
        <p>${meaning}</p>
        <label>${t("Name")}<input name="label" required autocomplete="off" /></label>
      <//>`
    }`;
}
