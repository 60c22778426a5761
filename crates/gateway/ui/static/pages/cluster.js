import { usePoll } from "../lib/poll.js";
import { get } from "../lib/server.js";
import { moment, t, whole } from "../lib/text.js";
import { badge, bar, Card, facts, loaded, notice } from "../parts/basics.js";
import { measure, table } from "../parts/table.js";
import { html } from "../vendor/preact.js";

/** @import { Cluster, Daemon } from "../lib/shapes.js" */
/** @import { Column } from "../parts/table.js" */

/** @returns {Column<Daemon>[]} */
const common = () => [
  {
    title: t("Health"),
    cell: ({ alive }) => (alive ? badge("good", t("Up")) : badge("bad", t("Silent"))),
    order: ({ alive }) => Number(alive),
  },
  { title: t("Id"), cell: ({ id }) => id, kind: "mono" },
  { title: t("Version"), cell: ({ version }) => version },
  measure(t("Started"), (row) => row.started_at, moment),
];

export function ClusterPage() {
  const cluster = usePoll("cluster", /** @returns {Promise<Cluster>} */ (signal) => get("api/cluster", signal), 3000);
  return html`<h1>${t("Cluster")}</h1>
    ${loaded(cluster, ({ nimbuses, supervisors, store, storage, version }) => {
      const alive = supervisors.filter(({ alive }) => alive);
      const total = (/** @type {"slots" | "used" | "cores"} */ key) => alive.reduce((sum, row) => sum + row[key], 0);
      return html`
        ${store.error && notice("bad", t("The store cannot be read: {error}", { error: store.error }))}
        <div class="card figures">
          ${facts([
            [t("Supervisors up"), `${alive.length} / ${supervisors.length}`],
            [t("Slots in use"), `${total("used")} / ${total("slots")}`],
            [t("Cores"), whole(total("cores"))],
            [t("Version"), version],
          ])}
        </div>
        <${Card} title=${t("Supervisors")}>
          ${table(t("Supervisors"), supervisors, [
            { title: t("Host"), cell: ({ host }) => host, order: ({ host }) => host },
            {
              title: t("Slots in use"),
              cell: ({ used, slots }) => html`<span class="meter">${bar(used / slots || 0)}${used}/${slots}</span>`,
              order: ({ used }) => used,
            },
            measure(t("Cores"), (row) => row.cores, whole),
            ...common(),
          ])}
        <//>
        <${Card} title=${t("Nimbuses")}>
          ${table(t("Nimbuses"), nimbuses, [
            { title: t("Address"), cell: ({ url }) => url },
            { title: t("Role"), cell: ({ leader }) => (leader ? t("Leader") : t("Standby")) },
            ...common(),
          ])}
        <//>
        <${Card} title=${t("Storage")}>
          <div class="padded">${facts([
            [t("Coordination store"), store.location],
            [t("Checkpoints and artifacts"), storage],
          ])}</div>
        <//>`;
    })}`;
}
