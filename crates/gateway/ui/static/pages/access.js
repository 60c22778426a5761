// Tokens and the audit log, for admins.

import { usePoll } from "../lib/poll.js";
import { address, get, post, request } from "../lib/server.js";
import { moment, t } from "../lib/text.js";
import { badge, Card, empty, loaded, notice } from "../parts/basics.js";
import { Dialog } from "../parts/dialog.js";
import { icon } from "../parts/icons.js";
import { table } from "../parts/table.js";
import { html, useState } from "../vendor/preact.js";

/** @import { AuditEntry, Token } from "../lib/shapes.js" */

const DAY_MS = 86400e3;

export function Access() {
  const tokens = usePoll("tokens", /** @returns {Promise<Token[]>} */ (signal) => get("api/tokens", signal), 10_000);
  const audit = usePoll(
    "audit",
    /** @returns {Promise<AuditEntry[]>} */ (signal) => get("api/audit?limit=200", signal),
    5000,
  );
  const [asking, ask] = useState(/** @type {Token | "new" | null} */ (null));
  const [secret, setSecret] = useState("");
  const close = () => {
    ask(null);
    tokens.refresh();
    audit.refresh();
  };
  const create = async (/** @type {Record<string, string>} */ { name, role, days }) =>
    setSecret((await post("api/tokens", { name, role, lifetime_ms: days ? Number(days) * DAY_MS : undefined })).token);

  return html`
    <h1>${t("Access")}</h1>
    ${secret && notice("good", html`${t("Copy the new token now. It is not shown again.")}${"\n"}<code class="secret">${secret}</code>`, "status")}
    <${Card} title=${t("Tokens")} tools=${html`<button type="button" onClick=${() => ask("new")}>${icon("plus")}${t("New token")}</button>`}>
      ${loaded(tokens, (rows) =>
        table(
          t("Tokens"),
          rows,
          [
            { title: t("Name"), cell: (row) => row.name },
            { title: t("Role"), cell: (row) => row.role },
            { title: t("Created"), cell: (row) => moment(row.created_at), kind: "tight" },
            { title: t("Creator"), cell: (row) => row.created_by },
            { title: t("Expires"), cell: (row) => moment(row.expires_at), kind: "tight" },
            {
              title: t("Action"),
              cell: (row) => html`<button type="button" class="link" onClick=${() => ask(row)}>${t("Revoke")}</button>`,
              kind: "number",
            },
          ],
          (row) => row.name,
        ),
      )}
    <//>
    <${Card} title=${t("Audit log")}>
      ${loaded(audit, (rows) =>
        rows.length === 0
          ? empty(t("Nothing has been changed yet."))
          : table(t("Audit log"), rows, [
              { title: t("Time"), cell: (row) => moment(row.time), kind: "tight" },
              { title: t("Caller"), cell: (row) => row.caller },
              { title: t("Address"), cell: (row) => row.address },
              { title: t("Action"), cell: (row) => row.action, kind: "prose mono" },
              { title: t("Outcome"), cell: (row) => badge(row.outcome < 400 ? "good" : "bad", String(row.outcome)) },
            ]),
      )}
    <//>
    ${
      asking === "new"
        ? html`<${Dialog} title=${t("New token")} verb=${t("Create")} act=${create} onClose=${close}>
            <label>${t("Name")}<input name="name" required autocomplete="off" /></label>
            <label>${t("Role")}
              <select name="role">
                <option value="read">${t("read: looks at every job and queries it")}</option>
                <option value="operate">${t("operate: also runs code, and changes its own jobs")}</option>
                <option value="admin">${t("admin: changes every job and manages tokens")}</option>
              </select>
            </label>
            <label>${t("Days until it expires")}<input name="days" type="number" min="1" placeholder=${t("Never")} /></label>
          <//>`
        : asking &&
          html`<${Dialog} title=${t("Revoke {name}?", { name: asking.name })} verb=${t("Revoke")} isDangerous onClose=${close}
            act=${() => request("DELETE", address(["tokens", asking.name]))}>
            <p>${t("Whoever uses this token loses access. Their jobs go on running.")}</p>
          <//>`
    }
  `;
}
