import { useTask } from "../lib/poll.js";
import { t } from "../lib/text.js";
import { html, useId, useLayoutEffect, useRef } from "../vendor/preact.js";
import { failure, onFields } from "./basics.js";

/**
 * Asks before a change. It stays open with the reason if the change fails. The browser keeps the focus inside it,
 * closes it on Escape, and then gives the focus back.
 * @param {object} props
 * @param {string} props.title
 * @param {string} props.verb
 * @param {boolean} [props.isDangerous]
 * @param {(fields: Record<string, string>) => Promise<unknown>} [props.act] Without it, there is only something to read.
 * @param {() => void} props.onClose
 * @param {unknown} props.children
 */
export function Dialog({ title, verb, isDangerous, act, onClose, children }) {
  const [dialog, task, id] = [useRef(/** @type {HTMLDialogElement | null} */ (null)), useTask(), useId()];
  useLayoutEffect(() => dialog.current?.showModal(), []);
  const close = () => dialog.current?.close();
  return html`<dialog ref=${dialog} aria-labelledby=${id} onClose=${onClose}>
    <form onSubmit=${onFields((fields) => act && task.run(() => act(fields).then(close)))}>
      <h2 id=${id}>${title}</h2>
      ${children}
      ${failure(task.error)}
      <footer class="row">
        <button type="button" onClick=${close}>${act ? t("Cancel") : t("Close")}</button>
        ${act && html`<button class=${isDangerous ? "danger" : "primary"} aria-busy=${task.isBusy}>${verb}</button>`}
      </footer>
    </form>
  </dialog>`;
}
