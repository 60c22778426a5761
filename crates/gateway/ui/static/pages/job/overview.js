import { componentsOf, isSkewed, loadTone } from "../../lib/components.js";
import { ago, bytes, moment, NOTHING, rate, t, whole } from "../../lib/text.js";
import { toneOf } from "../../lib/why.js";
import { badge, Card, meter, toggle } from "../../parts/basics.js";
import { Graph } from "../../parts/graph.js";
import { measure, table } from "../../parts/table.js";
import { html, useState } from "../../vendor/preact.js";
import { Inspector } from "./inspector.js";
import { Trends } from "./trends.js";

/** @import { Component } from "../../lib/components.js" */
/** @import { Partition, Status, Why } from "../../lib/shapes.js" */

/** @param {{ name: string, status: Status, why?: Why }} props */
export function Overview({ name, status, why }) {
  const [showsSteps, setShowsSteps] = useState(false);
  const [chosen, setChosen] = useState(/** @type {{ id: string, step?: string } | null} */ (null));
  const { components, edges } = componentsOf(status, showsSteps);
  const holding = (/** @type {string | undefined} */ id) =>
    components.find(({ steps }) => steps.some((step) => step.id === id));
  const component = holding(chosen?.id);
  /** @type {(id: string, step?: string) => void} */
  const choose = (id, step) => setChosen({ id, step });
  const hasSteps = showsSteps || components.some(({ steps }) => steps.length > 1);
  const blame = { id: holding(why?.operator)?.id, tone: why ? toneOf(why) : "" };

  const tools = [
    !component && html`<small>${t("Choose a component or an edge to see its rows.")}</small>`,
    hasSteps && toggle(t("Every step"), showsSteps, setShowsSteps),
  ];

  return html`
    <${Trends} name=${name} status=${status} />
    <div class="beside">
      <${Graph} components=${components} edges=${edges} blame=${blame} tools=${tools} onChoose=${choose}
        chosen=${component && { id: component.id, step: chosen?.step }} />
      ${
        component &&
        html`<${Inspector} key=${component.id} job=${name} status=${status} component=${component} step=${chosen?.step}
          inputs=${edges.filter(({ to }) => to === component.id).map(({ step }) => [step, holding(step)?.name])}
          onStep=${(/** @type {string} */ step) => choose(component.id, step)} onClose=${() => setChosen(null)} />`
      }
    </div>
    <${Card} title=${t("Components")}>${componentTable(components, choose)}<//>
    ${status.partitions.length > 0 && html`<${Card} title=${t("Partitions")}>${partitionTable(status.partitions)}<//>`}
  `;
}

/**
 * @param {Component[]} components
 * @param {(id: string) => void} choose
 */
function componentTable(components, choose) {
  const load = (/** @type {number | null | undefined} */ share) => meter(share, loadTone(share ?? 0));
  return table(
    t("Components"),
    components,
    [
      {
        title: t("Name"),
        order: (row) => row.name,
        cell: (row) => html`<button type="button" class="link" onClick=${() => choose(row.id)}>${row.name}</button>`,
        kind: "prose",
      },
      measure(t("In"), (row) => (row.kind === "source" ? null : row.rowsIn), rate),
      measure(t("Out"), (row) => (row.kind === "sink" || row.kind === "view" ? null : row.rowsOut), rate),
      measure(t("Busy"), (row) => row.busy, load),
      measure(t("Backpressure"), (row) => row.backpressure, load),
      {
        ...measure(t("Skew"), (row) => row.skew, String),
        cell: (row) =>
          row.skew === null
            ? NOTHING
            : html`<span class=${isSkewed(row) ? "toned warning" : ""}>×${row.skew.toFixed(1)}</span>`,
      },
      measure(t("State"), (row) => row.stateBytes || null, bytes),
      measure(t("Dead letters"), (row) => row.rejected || null, whole),
    ],
    (row) => row.id,
  );
}

/** @param {Partition[]} partitions */
const partitionTable = (partitions) =>
  table(t("Partitions"), partitions, [
    { title: t("Input"), cell: (row) => row.input, order: (row) => row.input },
    { title: t("Partition"), cell: (row) => row.name, order: (row) => row.name, kind: "prose" },
    measure(t("Records"), (row) => row.lines, whole),
    { ...measure(t("Lag"), (row) => row.lag, whole), cell: (row) => (row.unit === "bytes" ? bytes : whole)(row.lag) },
    measure(t("Last record"), (row) => row.silent_ms, ago),
    measure(t("Watermark"), (row) => row.watermark, moment),
    {
      title: t("Note"),
      cell: (row) =>
        row.held_back
          ? badge("warning", t("Held back"))
          : row.idle
            ? badge("quiet", t("Idle"))
            : row.holds_clock && partitions.length > 1 && badge("quiet", t("Sets the event clock")),
    },
  ]);
