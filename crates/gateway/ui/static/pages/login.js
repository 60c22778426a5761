import { useTask } from "../lib/poll.js";
import { logIn } from "../lib/server.js";
import { t } from "../lib/text.js";
import { failure, onFields } from "../parts/basics.js";
import { Dialog } from "../parts/dialog.js";
import { html } from "../vendor/preact.js";

const fields =
  () => html`<label>${t("Token")}<input name="token" type="password" autocomplete="current-password" autofocus /></label>
  <small>
    ${t("On the server's machine, this prints yours:")} <code>downpour token show</code><br />
    ${t("With Kerberos, leave the token empty.")}
  </small>`;

/** @param {Record<string, string>} fields */
const enter = ({ token = "" }) => logIn(token.trim());

/** In the place of every page, where even looking needs a credential. */
export function Login() {
  const task = useTask();
  return html`<form class="card stack login" onSubmit=${onFields((given) => task.run(() => enter(given)))}>
    <h1>${t("Log in")}</h1>
    ${fields()}
    ${failure(task.error)}
    <button class="primary" aria-busy=${task.isBusy}>${t("Log in")}</button>
  </form>`;
}

/** @param {{ onClose: () => void }} props */
export const LoginDialog = ({ onClose }) =>
  html`<${Dialog} title=${t("Log in")} verb=${t("Log in")} act=${enter} onClose=${onClose}>${fields()}<//>`;
