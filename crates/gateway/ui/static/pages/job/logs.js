import { usePoll } from "../../lib/poll.js";
import { address, get } from "../../lib/server.js";
import { moment, t, whole } from "../../lib/text.js";
import { badge, Card, choice, empty, loaded, notice, onValue } from "../../parts/basics.js";
import { measure, table } from "../../parts/table.js";
import { html, useLayoutEffect, useRef, useState } from "../../vendor/preact.js";

/** @import { Job, Message, Status } from "../../lib/shapes.js" */
/** @typedef {{ text: string, next: number }} Log */

const LOG_LENGTH_MAX = 200_000;

/** @param {Message} message */
const level = ({ level }) =>
  ({ info: badge("quiet", t("Note")), warning: badge("warning", t("Warning")), error: badge("bad", t("Error")) })[
    level
  ];

/** @param {{ job?: Job, status?: Status }} props Only a cluster's job has logs to read. */
export function Logs({ job, status }) {
  const messages = status?.messages.toReversed() ?? [];
  const nameOf = (/** @type {Message} */ { operator }) =>
    status?.operators.find(({ id }) => id === operator)?.name ?? operator;
  return html`
    ${job?.problem && notice("bad", [job.problem.message, job.problem.hint].filter(Boolean).join("\n"))}
    <${Card} title=${t("Errors and messages")} kind="messages">
      ${
        messages.length === 0
          ? empty(t("The job has reported nothing."))
          : table(t("Errors and messages"), messages, [
              { title: t("Time"), cell: (row) => moment(row.time), kind: "tight" },
              { title: t("Level"), cell: level },
              messages.some(nameOf) && { title: t("Component"), cell: nameOf, kind: "tight" },
              { title: t("Message"), cell: (row) => row.text, kind: "prose wide" },
              (status?.worker_count ?? 1) > 1 && measure(t("Worker"), (row) => row.worker, String),
              measure(t("Repeats"), (row) => row.count, whole),
            ])
      }
    <//>
    ${job ? html`<${WorkerLog} job=${job} />` : html`<small>${t("The whole log is on the standard error of the job's process.")}</small>`}
  `;
}

/** @param {{ job: Job }} props */
function WorkerLog({ job: { name, workers } }) {
  const [worker, setWorker] = useState("0");
  const [search, setSearch] = useState("");
  /** @type {(signal: AbortSignal, former?: Log) => Promise<Log>} */
  const ask = async (signal, former) => {
    const { text, next } = await get(address(["jobs", name, "logs"], { worker, from: former?.next }), signal);
    return { text: ((former?.text ?? "") + text).slice(-LOG_LENGTH_MAX), next };
  };
  const log = usePoll(worker, ask, 2000);

  // It follows the end, unless the user has scrolled up to read.
  const [box, follows] = [useRef(/** @type {HTMLElement | null} */ (null)), useRef(true)];
  useLayoutEffect(
    () => void (follows.current && box.current?.scrollTo(0, box.current.scrollHeight)),
    [log.data?.text, search],
  );
  const scrolled = (
    /** @type {{ currentTarget: HTMLElement }} */ { currentTarget: { scrollHeight, scrollTop, clientHeight } },
  ) => {
    follows.current = scrollHeight - scrollTop - clientHeight < 20;
  };

  const tools = [
    html`<input type="search" aria-label=${t("Filter the lines")} placeholder=${t("Filter the lines")} value=${search} onInput=${onValue(setSearch)} />`,
    workers.length > 1 &&
      choice(
        t("Worker"),
        worker,
        workers.map(({ index, host }) => [String(index), `${index} · ${host}`]),
        setWorker,
      ),
  ];
  return html`<${Card} title=${t("Log")} tools=${tools}>
    ${loaded(log, ({ text }) => {
      const lines = text.split("\n").filter((line) => line.toLowerCase().includes(search.toLowerCase()));
      return html`<pre class="output log" tabindex="0" ref=${box} onScroll=${scrolled}>${lines.join("\n")}</pre>`;
    })}
  <//>`;
}
