// What changes a job. Each asks first, and says what will happen.

import { go, link } from "../../lib/route.js";
import { address, caller, post } from "../../lib/server.js";
import { t } from "../../lib/text.js";
import { Dialog } from "../../parts/dialog.js";
import { icon } from "../../parts/icons.js";
import { html, useState } from "../../vendor/preact.js";

/** @import { Job } from "../../lib/shapes.js" */

/** @param {{ job: Job, isCluster: boolean, mayChange: boolean, onDone: () => void }} props */
export function Actions({ job, isCluster, mayChange, onDone }) {
  const { name } = job;
  const [asking, ask] = useState(/** @type {keyof typeof actions | null} */ (null));
  /** @type {(verb: string, body?: object) => Promise<void>} */
  const send = (verb, body) => post(address(["jobs", name, verb]), body).then(onDone);
  /** @type {(label: string, field: string, value: number) => unknown} */
  const size = (label, field, value) =>
    html`<label>${label}<input name=${field} type="number" min="1" required defaultValue=${value || 1} /></label>`;

  const actions = {
    pause: {
      verb: t("Pause"),
      title: t("Pause {name}?", { name }),
      text: t("It stops reading its inputs. It keeps its state and goes on answering queries."),
      act: () => send("deactivate"),
    },
    play: {
      verb: t("Resume"),
      title: t("Resume {name}?", { name }),
      text: t("It reads its inputs again, from where it stopped."),
      act: () => send("activate"),
    },
    rebalance: {
      verb: t("Rebalance"),
      title: t("Rebalance {name}?", { name }),
      text: t("It takes a checkpoint, stops for a moment, and goes on at the new size with all its state."),
      act: (/** @type {Record<string, string>} */ { workers, threads }) =>
        send("rebalance", { workers: Number(workers), threads: Number(threads) }),
    },
    kill: {
      verb: t("Kill"),
      title: t("Kill {name}?", { name }),
      text: isCluster
        ? t("It takes a last checkpoint and stops. Submitting the same name again goes on from there.")
        : t("It takes a last checkpoint and its process ends, and with it this page."),
      act: () => send("kill").then(() => isCluster && go(link("jobs"))),
    },
  };

  const refusal = caller.value?.name
    ? t("Only its owner or an admin may change this job.")
    : t("Log in to change this job.");
  const button = (/** @type {keyof typeof actions} */ key) =>
    html`<button type="button" class=${key === "kill" ? "wary" : ""} disabled=${!mayChange || job.state === "killed"}
      title=${mayChange ? null : refusal} onClick=${() => ask(key)}>${icon(key)}${actions[key].verb}</button>`;
  const isCql = !job.is_program && !/\.ya?ml$/i.test(job.file);
  const action = asking && actions[asking];
  return html`
    ${isCluster && mayChange && isCql && html`<a class="button" href=${link("editor", "edit", name)}>${icon("edit")}${t("Edit")}</a>`}
    ${button(job.active ? "pause" : "play")}${isCluster && button("rebalance")}${button("kill")}
    ${
      action &&
      html`<${Dialog} title=${action.title} verb=${action.verb} act=${action.act} isDangerous=${asking === "kill"} onClose=${() => ask(null)}>
        <p>${action.text}</p>
        ${asking === "rebalance" && html`<div class="columns fields">${size(t("Workers"), "workers", job.workers_wanted)}${size(t("Threads in each"), "threads", job.threads)}</div>`}
      <//>`
    }
  `;
}
