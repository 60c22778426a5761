// One job. Its health stands above every tab.

import { usePoll } from "../../lib/poll.js";
import { link } from "../../lib/route.js";
import { address, get, mayChange, Refusal } from "../../lib/server.js";
import { age, percent, short, t } from "../../lib/text.js";
import { sentenceOf, toneOf, verdictOf } from "../../lib/why.js";
import { empty, failure, loaded, navigation } from "../../parts/basics.js";
import { icon } from "../../parts/icons.js";
import { html } from "../../vendor/preact.js";
import { Actions } from "./actions.js";
import { Checkpoints, Savepoints } from "./checkpoints.js";
import { DeadLetters } from "./dead-letters.js";
import { Logs } from "./logs.js";
import { Overview } from "./overview.js";
import { Views } from "./views.js";
import { Workers } from "./workers.js";

/** @import { Polled } from "../../lib/poll.js" */
/** @import { Job, Status, Why } from "../../lib/shapes.js" */

/** @param {{ name: string, tab?: string, isCluster: boolean }} props */
export function JobPage({ name, tab = "overview", isCluster }) {
  /** @type {(path: string[], everyMs: number) => Polled<any>} */
  const usePart = (path, everyMs) => usePoll(name, (signal) => get(address(["jobs", name, ...path]), signal), everyMs);
  /** @type {[Polled<Job>, Polled<Why>, Polled<Status>]} */
  const [info, why, status] = [
    usePart([], 2000),
    usePart(["why"], 2000),
    usePart(["status"], ["overview", "checkpoints"].includes(tab) ? 1000 : 3000),
  ];
  if (info.error instanceof Refusal && info.error.status === 404) {
    return empty(
      t("There is no job named {name}.", { name }),
      html`<a class="button" href=${link("jobs")}>${t("All jobs")}</a>`,
    );
  }

  const job = info.data;
  const refresh = () => [info, why, status].map((part) => part.refresh());
  const { late = 0, bad = 0 } = status.data?.ledger ?? {};
  const errors = status.data?.messages.filter(({ level }) => level !== "info").length ?? 0;
  const count = (/** @type {number} */ n) => n > 0 && html`<span class="count warning">${short(n)}</span>`;
  const canChange = job !== undefined && mayChange(isCluster ? job.owner : null);
  // While its workers are away, the banner says why, and their last figures would mislead.
  const isAway = status.error instanceof Refusal && status.error.status === 503;
  /** @type {(draw: (status: Status) => unknown) => unknown} */
  const live = (draw) =>
    isAway
      ? html`<div class="card">${empty(t("Figures appear once the job's workers answer."))}</div>`
      : loaded(status, draw);

  /** @type {Record<string, [unknown, () => unknown]>} */
  const tabs = {
    overview: [
      t("Overview"),
      () => live((status) => html`<${Overview} name=${name} status=${status} why=${why.data} />`),
    ],
    views: [t("Views"), () => html`<${Views} name=${name} base=${link("jobs", name, "views")} />`],
    checkpoints: [
      t("Checkpoints"),
      () => {
        const savepoints =
          isCluster && job && html`<${Savepoints} job=${job} mayChange=${canChange} onDone=${refresh} />`;
        return live((status) => html`<${Checkpoints} status=${status} savepoints=${savepoints} />`);
      },
    ],
    "dead-letters": [
      [t("Dead letters"), count(late + bad)],
      () => html`<${DeadLetters} name=${name} status=${status.data} mayChange=${canChange} />`,
    ],
    logs: [
      [t("Errors and logs"), count(errors)],
      () => job && html`<${Logs} job=${isCluster ? job : undefined} status=${status.data} />`,
    ],
    ...(isCluster && { workers: [t("Workers"), () => job && html`<${Workers} job=${job} />`] }),
  };
  const links = Object.entries(tabs).map(([key, [text]]) => ({
    href: link("jobs", name, key),
    text,
    isCurrent: key === tab,
  }));

  return html`
    <div class="row">
      <div class="grow heading"><h1>${name}</h1><p class="faint">${summary(isCluster ? job : undefined, status.data)}</p></div>
      ${job && html`<${Actions} job=${job} isCluster=${isCluster} mayChange=${canChange} onDone=${refresh} />`}
    </div>
    ${failure(info.error)}
    ${banner(why)}
    ${navigation(t("Parts of the job"), links)}
    ${Object.hasOwn(tabs, tab) ? tabs[tab]?.[1]() : empty(t("There is no such page."))}
  `;
}

/**
 * @param {Job | undefined} job
 * @param {Status | undefined} status
 */
function summary(job, status) {
  const workers = job?.workers.length ?? 0;
  const threads = status?.threads;
  return [
    job && (workers === 1 ? t("1 worker") : t("{count} workers", { count: workers })),
    threads && (threads === 1 ? t("1 thread") : t("{count} threads", { count: threads })),
    status && t("up {time}", { time: age(status.time - status.started_at) }),
    status && t("{count} records read", { count: short(status.ledger.read) }),
    status?.progress && t("{share} of its input", { share: percent(status.progress[0] / status.progress[1]) }),
    job && t("version {number}", { number: job.version }),
    job && t("owned by {owner}", { owner: job.owner }),
  ]
    .filter(Boolean)
    .join(" · ");
}

/**
 * Only the verdict is announced to screen readers, since the sentence's figures change all the time.
 * @param {Polled<Why>} why
 */
function banner({ data, error }) {
  const why = error ? undefined : data;
  const tone = why ? toneOf(why) : "quiet";
  return html`<section class="notice why ${tone}" aria-label=${t("Health")}>
    ${icon(tone)}
    <b role="status">${why ? verdictOf(why) : error ? t("Unknown") : t("Loading…")}</b>
    <span>${why ? sentenceOf(why) : error?.message}</span>
  </section>`;
}
