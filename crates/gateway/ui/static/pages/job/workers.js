import { moment, NOTHING, t, whole } from "../../lib/text.js";
import { badge, Card, empty } from "../../parts/basics.js";
import { measure, table } from "../../parts/table.js";
import { html } from "../../vendor/preact.js";

/** @import { Job, Worker } from "../../lib/shapes.js" */

/** @param {Worker} worker */
const phase = ({ phase }) =>
  ({
    connecting: badge("quiet", t("Connecting")),
    starting: badge("quiet", t("Starting")),
    running: badge("good", t("Running")),
    finished: badge("good", t("Finished")),
    stopped: badge("quiet", t("Stopped")),
    failed: badge("bad", t("Failed")),
    peer_lost: badge("warning", t("Lost a peer")),
    superseded: badge("quiet", t("Superseded")),
  })[phase];

/** @param {Worker} worker */
const listening = ({ addresses }) =>
  Object.entries(addresses).map(([input, at]) => html`<div>${input}: <code>${at}</code></div>`);

/** @param {{ job: Job }} props */
export function Workers({ job: { workers, events, description } }) {
  return html`
    <${Card} title=${t("Workers")}>
      ${
        workers.length === 0
          ? empty(t("It has no workers yet."))
          : table(t("Workers"), workers, [
              { title: t("Worker"), cell: (row) => row.index },
              { title: t("Stage"), cell: phase },
              { title: t("Host"), cell: (row) => row.host },
              measure(t("Slot"), (row) => row.slot, String),
              measure(
                t("Process"),
                (row) => row.pid,
                (pid) => pid ?? NOTHING,
              ),
              measure(t("Restarts"), (row) => row.restarts, whole),
              measure(t("Started"), (row) => row.started_at, moment),
              workers.some((row) => listening(row).length > 0) && { title: t("Listens at"), cell: listening },
              workers.some((row) => row.error) && {
                title: t("Last error"),
                cell: (row) => row.error?.message,
                kind: "prose",
              },
            ])
      }
    <//>
    <${Card} title=${t("Guarantee")}><p class="padded">${description.guarantee}</p><//>
    <${Card} title=${t("History")}>
      ${table(t("History"), events.toReversed(), [
        { title: t("Time"), cell: (row) => moment(row.at), kind: "tight" },
        { title: t("Event"), cell: (row) => row.text, kind: "prose wide" },
      ])}
    <//>
  `;
}
