// A script beside its plan.

import { useTask } from "../../lib/poll.js";
import { go, link } from "../../lib/route.js";
import { address, may, post } from "../../lib/server.js";
import { Shared, useShared } from "../../lib/shared.js";
import { t } from "../../lib/text.js";
import { Card, empty, facts, notice, onValue } from "../../parts/basics.js";
import { Code } from "../../parts/code.js";
import { Dialog } from "../../parts/dialog.js";
import { html, useMemo, useState } from "../../vendor/preact.js";

/** @import { Changes } from "../../lib/shapes.js" */
/** @typedef {{ text: string, values: [string, string][] }} Draft */

/** By job, with "" for a new one. They outlast a visit to another page, but are never stored: they may hold passwords. */
const drafts = new Shared(/** @type {Map<string, Draft>} */ (new Map()));
addEventListener("beforeunload", (event) => drafts.value.size > 0 && event.preventDefault());

const VARIABLE = /\$\{([\w.-]+)(?::-([^}]*))?\}/g;

/** @param {{ job?: string, original: string, isCluster: boolean }} props With a job, the script is to upgrade it. */
export function Script({ job = "", original, isCluster }) {
  const { text, values } = useShared(drafts).get(job) ?? { text: original, values: [] };
  const edit = (/** @type {Partial<Draft>} */ change) =>
    drafts.set(new Map(drafts.value).set(job, { text, values, ...change }));
  const variables = new Map([...text.matchAll(VARIABLE)].map(([, name = "", fallback]) => [name, fallback]));
  const given = new Map(values);
  const script = { text, set: Object.fromEntries(values.filter(([name, value]) => value && variables.has(name))) };

  const checking = useTask();
  const [checked, setChecked] = useState(
    /** @type {{ text: string, plan?: string, warnings?: string[] }} */ ({ text: "" }),
  );
  const [asking, ask] = useState(/** @type {Changes | "new" | null} */ (null));
  const isCurrent = checked.text === text;
  /** @param {() => Promise<unknown>} task */
  const check = (task) => () =>
    checking.run(() => {
      setChecked({ text });
      return task();
    });
  const explain = async () => setChecked({ ...(await post("api/explain", script)), text });
  const upgrade = (/** @type {object} */ more) => post(address(["jobs", job, "upgrade"]), { ...script, ...more });
  const prepare = async () => ask(job ? await upgrade({ dry_run: true }) : await explain().then(() => "new"));
  const mistake = useMemo(() => {
    const [, line, column] = /^(?:\S*:)?(\d+):(\d+):/.exec(checking.error?.message ?? "") ?? [];
    return line ? { line: Number(line), column: Number(column) } : undefined;
  }, [checking.error]);

  const show = (/** @type {string} */ name) => {
    drafts.value.delete(job);
    go(link("jobs", name));
  };
  const submit = async (/** @type {Record<string, string>} */ { name, workers, fresh }) =>
    show((await post("api/scripts", { ...script, name, workers: Number(workers), fresh: Boolean(fresh) })).name);

  const refusal = !may("operate")
    ? t("Log in with the role operate to explain or submit.")
    : !isCluster && t("Submitting needs a cluster, such as downpour server.");
  const tools = [
    refusal && html`<small>${refusal}</small>`,
    html`<button type="button" title="Ctrl+Enter" disabled=${!may("operate")} aria-busy=${checking.isBusy} onClick=${check(explain)}>${t("Explain")}</button>`,
    html`<button type="button" class="primary" disabled=${Boolean(refusal)} onClick=${check(prepare)}>${job ? t("Upgrade…") : t("Submit…")}</button>`,
  ];
  const variable = (/** @type {[string, string | undefined]} */ [name, fallback]) =>
    html`<label key=${name} class="inline"><code>${name} =</code>
      <input value=${given.get(name) ?? ""} placeholder=${job ? null : fallback} autocomplete="off"
        onInput=${onValue((value) => edit({ values: [...given.set(name, value)] }))} />
    </label>`;
  const outcome = () => {
    if (checking.error) return notice("bad", html`<code>${checking.error.message}</code>`, "alert");
    if (checked.plan) return html`<pre class="output plan" tabindex="0">${checked.plan}</pre>`;
    return empty(t("Explain shows the plan, its state and its guarantee, and starts nothing."));
  };

  return html`<div class="columns editor">
      <${Card} title=${t("Script")} tools=${tools}>
        <div class="stack padded">
          <${Code} kind="tall" label=${t("Script")} text=${text} mistake=${isCurrent ? mistake : undefined}
            onText=${(/** @type {string} */ text) => edit({ text })} onRun=${check(explain)} />
          ${variables.size > 0 && html`<div class="row">${[...variables].map(variable)}</div>`}
        </div>
      <//>
      <${Card} title=${t("Plan")} tools=${checked.plan && !isCurrent && html`<small>${t("The script has changed since.")}</small>`}>
        ${checked.warnings?.map((warning) => notice("warning", warning))}
        ${outcome()}
      <//>
    </div>
    ${asking === "new" && submitDialog(text, submit, () => ask(null))}
    ${
      asking &&
      asking !== "new" &&
      upgradeDialog(
        job,
        asking,
        (discard) => upgrade({ discard }).then(() => show(job)),
        () => ask(null),
      )
    }`;
}

/**
 * @param {string} text
 * @param {(fields: Record<string, string>) => Promise<void>} submit
 * @param {() => void} close
 */
function submitDialog(text, submit, close) {
  const name = /\bSUBMIT\s+APPLICATION\s+(?:FORCE\s+)?(\w+)/i.exec(text)?.[1];
  return html`<${Dialog} title=${t("Submit this script?")} verb=${t("Submit")} act=${submit} onClose=${close}>
    <div class="columns fields">
      <label>${t("Name")}<input name="name" required autocomplete="off" defaultValue=${name} /></label>
      <label>${t("Workers")}<input name="workers" type="number" min="1" required defaultValue="1" /></label>
    </div>
    <label class="inline"><input name="fresh" type="checkbox" />${t("Discard the checkpoint of an earlier job of this name")}</label>
  <//>`;
}

/**
 * @param {string} name
 * @param {Changes} changes
 * @param {(discard: string[]) => Promise<void>} upgrade
 * @param {() => void} close
 */
function upgradeDialog(name, changes, upgrade, close) {
  const names = (/** @type {keyof Changes} */ key) => [...new Set(changes[key].map((change) => change.name))];
  const [kept, added, lost] = [names("kept"), names("new"), names("dropped")];
  return html`<${Dialog} title=${t("Upgrade {name}?", { name })} verb=${t("Upgrade")} isDangerous=${lost.length > 0}
    act=${() => upgrade(lost)} onClose=${close}>
    <p>${t("It goes on from a checkpoint with the new script, and goes back to the old one if that fails to start.")}</p>
    ${facts([
      kept.length > 0 && [t("Kept"), kept.join(", ")],
      added.length > 0 && [t("Starts empty"), added.join(", ")],
      lost.length > 0 && [t("Lost"), lost.join(", ")],
    ])}
    ${changes.dropped.map(({ why }) => notice("warning", why))}
    ${lost.length > 0 && html`<label class="inline"><input type="checkbox" required />${t("Discard what is lost")}</label>`}
  <//>`;
}
