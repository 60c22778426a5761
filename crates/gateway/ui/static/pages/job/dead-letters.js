import { usePoll } from "../../lib/poll.js";
import { address, get, post } from "../../lib/server.js";
import { NOTHING, t } from "../../lib/text.js";
import { badge, Card, choice, empty, facts, loaded, notice, onValue, toggle } from "../../parts/basics.js";
import { Dialog } from "../../parts/dialog.js";
import { icon } from "../../parts/icons.js";
import { table } from "../../parts/table.js";
import { html, useEffect, useState } from "../../vendor/preact.js";

/** @import { DeadLetter, FedBack, Status } from "../../lib/shapes.js" */
/** @typedef {(body: object, options: Record<string, string>) => Promise<void>} FeedBack */

const PAGE = 50;
const TYPING_PAUSE_MS = 300;

/** @param {DeadLetter} letter */
const origin = ({ partition, line }) => (partition == null ? NOTHING : `${partition}:${line}`);

/** @param {{ name: string, status?: Status, mayChange: boolean }} props */
export function DeadLetters({ name, status, mayChange }) {
  const path = ["jobs", name, "dead-letters"];
  const [{ filter, pages }, setSearch] = useState({
    filter: { kind: "", by: "", contains: "", pending: false },
    pages: /** @type {string[]} */ ([]),
  });
  const narrow = (/** @type {Partial<typeof filter>} */ change) =>
    setSearch((former) => ({ filter: { ...former.filter, ...change }, pages: [] }));
  const [typed, setTyped] = useState("");
  useEffect(() => {
    const timer = setTimeout(() => typed !== filter.contains && narrow({ contains: typed }), TYPING_PAUSE_MS);
    return () => clearTimeout(timer);
  }, [typed]);

  const url = address(path, { ...filter, limit: PAGE, after: pages.at(-1) });
  /** @type {(signal: AbortSignal) => Promise<{ letters: DeadLetter[], next?: string }>} */
  const ask = (signal) => get(url, signal);
  const listed = usePoll(url, ask, 3000);
  const [opened, open] = useState(/** @type {DeadLetter | "file" | null} */ (null));
  const [outcome, setOutcome] = useState("");

  /** @type {FeedBack} */
  const feedBack = async (body, options) => {
    /** @type {FedBack} */
    const { accepted, already, refused } = await post(address(path, options), body);
    const counts = t("Fed back: {accepted}. Fed back before: {already}.", {
      accepted: accepted.length,
      already: already.length,
    });
    listed.refresh();
    if (accepted.length + already.length > 0) setOutcome(counts);
    if (refused.length > 0)
      throw new Error(
        refused
          .slice(0, 5)
          .map(({ id, reason }) => `${id}: ${reason}`)
          .join("\n"),
      );
  };

  const culprits = [...new Set([filter.by, ...(listed.data?.letters ?? []).map(({ by }) => by)])]
    .filter(Boolean)
    .sort();
  const inputs = status?.operators.filter(({ kind }) => kind === "source").map(({ name }) => name) ?? [];
  const download = (/** @type {string} */ format, /** @type {string} */ label) =>
    html`<a class="button" href=${address(path, { ...filter, format })} download>${icon("download")}${label}</a>`;
  const turn = (/** @type {string[]} */ pages) => () => setSearch({ filter, pages });

  return html`
    <div class="row">
      <input type="search" class="search" aria-label=${t("Search records and reasons")} placeholder=${t("Search records and reasons")}
        value=${typed} onInput=${onValue(setTyped)} />
      ${choice(
        t("Kind"),
        filter.kind,
        [
          ["", t("All")],
          ["bad", t("Bad")],
          ["late", t("Late")],
        ],
        (kind) => narrow({ kind }),
      )}
      ${choice(t("Set aside by"), filter.by, [["", t("All")], ...culprits.map((by) => /** @type {[string, string]} */ ([by, by]))], (by) => narrow({ by }))}
      ${toggle(t("Not yet fed back"), filter.pending, (pending) => narrow({ pending }))}
      <span class="grow" />
      ${download("csv", "CSV")}${download("jsonl", "JSON")}
      ${mayChange && html`<button type="button" onClick=${() => open("file")}>${t("Feed back a file…")}</button>`}
    </div>
    ${outcome && notice("good", outcome, "status")}
    <${Card} title=${t("Dead letters")} tools=${[
      pages.length > 0 &&
        html`<button key="newer" type="button" onClick=${turn(pages.slice(0, -1))}>${t("Newer")}</button>`,
      listed.data?.next &&
        html`<button key="older" type="button" onClick=${turn([...pages, listed.data.next])}>${t("Older")}</button>`,
    ]}>
      ${loaded(listed, ({ letters, next }) => {
        if (letters.length > 0) return letterTable(letters, open);
        if (next) return empty(t("None of these matches, but there are older ones to search."));
        return empty(
          Object.values(filter).some(Boolean) ? t("No dead letter matches.") : t("No record has been set aside."),
        );
      })}
    <//>
    ${opened === "file" && html`<${Upload} inputs=${inputs} feedBack=${feedBack} onClose=${() => open(null)} />`}
    ${opened && opened !== "file" && html`<${Letter} letter=${opened} inputs=${inputs} feedBack=${mayChange && feedBack} onClose=${() => open(null)} />`}
  `;
}

/**
 * @param {DeadLetter[]} letters
 * @param {(letter: DeadLetter) => void} open
 */
const letterTable = (letters, open) =>
  table(
    t("Dead letters"),
    letters,
    [
      { title: t("Kind"), cell: kind },
      { title: t("Record"), cell: (row) => row.record.slice(0, 200).replaceAll("\n", "↵"), kind: "cell mono" },
      { title: t("Reason"), cell: (row) => row.reason, kind: "prose" },
      { title: t("Set aside by"), cell: (row) => row.by },
      {
        title: t("Origin"),
        cell: (row) => html`<span title=${origin(row)}>${origin(row).split("/").at(-1)}</span>`,
        kind: "tight",
      },
      {
        title: t("Action"),
        cell: (row) => html`<button type="button" class="link" onClick=${() => open(row)}>${t("Open")}</button>`,
        kind: "number",
      },
    ],
    (row) => row.id,
  );

/** @param {DeadLetter} letter */
const kind = ({ kind, fed_back }) =>
  fed_back ? badge("good", t("Fed back")) : kind === "bad" ? badge("bad", t("Bad")) : badge("warning", t("Late"));

/** @param {{ letter: DeadLetter, inputs: string[], feedBack: false | FeedBack, onClose: () => void }} props */
function Letter({ letter, inputs, feedBack, onClose }) {
  const { id, by, reason, record, record_hex, fed_back } = letter;
  const [text, setText] = useState(record);

  // An untouched record goes back byte for byte, though a text area cannot hold every one.
  const corrected = text === record ? { id, record, record_hex } : { id, record: text };
  const act = feedBack && !fed_back ? feedBack.bind(null, [corrected]) : undefined;
  return html`<${Dialog} title=${t("Dead letter")} verb=${t("Feed back")} act=${act} onClose=${onClose}>
    ${facts([
      [t("Kind"), kind(letter)],
      [t("Set aside by"), by],
      [t("Origin"), origin(letter)],
    ])}
    ${notice("warning", reason)}
    <label>${t("Record")}
      <textarea class="mono" rows="5" spellcheck=${false} readonly=${!act} value=${text} onInput=${onValue(setText)} />
      ${act && html`<small>${t("Correct it as the input would have it. The job reads it once.")}</small>`}
    </label>
    ${record_hex && html`<label>${t("Its bytes, which are not UTF-8")}<textarea class="mono" readonly value=${record_hex} /></label>`}
    ${act && feedOptions(inputs)}
  <//>`;
}

/** @param {{ inputs: string[], feedBack: FeedBack, onClose: () => void }} props */
function Upload({ inputs, feedBack, onClose }) {
  const [file, setFile] = useState(new Blob());
  const pick = (/** @type {{ currentTarget: HTMLInputElement }} */ event) =>
    setFile(event.currentTarget.files?.[0] ?? new Blob());
  return html`<${Dialog} title=${t("Feed back a file")} verb=${t("Feed back")} act=${feedBack.bind(null, file)} onClose=${onClose}>
    <p>${t("Export the dead letters, correct their records, and choose that file. None is fed back twice.")}</p>
    <label>${t("File")}<input type="file" required onChange=${pick} /></label>
    ${feedOptions(inputs)}
  <//>`;
}

/** @param {string[]} inputs */
const feedOptions = (inputs) => html`<details>
  <summary>${t("More options")}</summary>
  <div class="stack">
    <label>${t("Input")}
      <select name="input">
        <option value="">${t("Where it came from")}</option>
        ${inputs.map((name) => html`<option value=${name}>${name}</option>`)}
      </select>
    </label>
    <label>${t("The header line, for an input that reads one")}<input name="header" autocomplete="off" /></label>
    <label class="inline"><input name="force" type="checkbox" value="true" />${t("Even if part of the job may have counted it already")}</label>
  </div>
</details>`;
