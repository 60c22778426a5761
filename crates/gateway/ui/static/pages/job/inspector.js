// One component at close range: its threads, and the rows that reach or leave it.

import { usePoll } from "../../lib/poll.js";
import { address, get } from "../../lib/server.js";
import { bytes, duration, moment, percent, rate, t, whole } from "../../lib/text.js";
import { rowsTable } from "../../parts/answer.js";
import { bar, Card, choice, empty, facts, iconButton, loaded, notice, toggle } from "../../parts/basics.js";
import { html, useLayoutEffect, useRef, useState } from "../../vendor/preact.js";

/** @import { Component } from "../../lib/components.js" */
/** @import { Operator, Sample, Status } from "../../lib/shapes.js" */

/**
 * @param {object} props
 * @param {string} props.job
 * @param {Status} props.status
 * @param {Component} props.component
 * @param {[string, string][]} props.inputs The step behind each edge into it, with its component's name.
 * @param {string} [props.step] Whose rows to show.
 * @param {(step: string) => void} props.onStep
 * @param {() => void} props.onClose
 */
export function Inspector({ job, status, component, inputs, step, onStep, onClose }) {
  const { name, kind, steps, exit, heaviest } = component;
  const box = useRef(/** @type {HTMLElement | null} */ (null));
  const opener = useRef(/** @type {HTMLElement | null} */ (document.activeElement));
  useLayoutEffect(() => {
    box.current?.focus({ preventScroll: true });
    box.current?.scrollIntoView({ block: "nearest" });
  }, []);
  const close = () => {
    onClose();
    opener.current?.focus();
  };

  const hasOutput = kind !== "sink" && kind !== "view";
  /** @type {[string, string][]} */
  const edges = inputs.map(([id, from]) => [id, t("from {name}", { name: from })]);
  if (hasOutput || edges.length === 0) edges.unshift([exit.id, t("its output")]);
  const [flowing] = useState((hasOutput && component.rowsOut > 0) || !inputs[0] ? exit.id : inputs[0][0]);
  const sampled = step ?? flowing;
  const { outage } = steps.find((step) => step.outage) ?? {};
  const rejection = steps.findLast((step) => step.last_rejection)?.last_rejection;
  const closes = steps.find((step) => step.waits_for != null)?.waits_for;
  const queued = steps.reduce((sum, step) => sum + step.queued_rows, 0);
  const { tuples } = exit;

  return html`<aside class="inspector" tabindex="-1" ref=${box} aria-label=${name}
    onKeyDown=${(/** @type {KeyboardEvent} */ event) => event.key === "Escape" && close()}>
    <${Card} title=${name} tools=${iconButton("close", t("Close"), close)}>
      <div class="stack padded">
        ${outage && notice("bad", outage.text)}
        ${facts([
          kind !== "source" && [t("In"), rate(component.rowsIn)],
          hasOutput && [t("Out"), rate(component.rowsOut)],
          [t("Busy"), percent(component.busy)],
          [t("Backpressure"), percent(component.backpressure)],
          component.stateBytes > 0 && [t("State"), bytes(component.stateBytes)],
          queued > 0 && [t("Queued"), whole(queued)],
          closes != null && [t("Next window closes"), moment(closes)],
          tuples && [t("Acked"), whole(tuples.acked)],
          tuples && [t("Failed"), whole(tuples.failed)],
          tuples &&
            tuples.latency_nanos > 0 && [t("Mean latency"), duration(tuples.latency_nanos / tuples.acked / 1e6)],
        ])}
        ${rejection && notice("warning", t("Newest dead letter: {reason}", { reason: rejection }))}
        ${heaviest.threads.length > 1 && threads(heaviest, status.worker_count > 1)}
      </div>
      <${Sampled} job=${job} step=${sampled} status=${status} picker=${choice(t("Rows"), sampled, edges, onStep)} />
    <//>
  </aside>`;
}

/**
 * @param {Operator} step
 * @param {boolean} hasWorkers
 */
function threads(step, hasWorkers) {
  const most = Math.max(1, ...step.threads.map(({ rows }) => rows));
  return html`<h3>${step.tuples ? t("Tuples by task") : t("Rows by thread")}</h3>
    <ul class="bars thin" tabindex="0">
      ${step.threads.map(
        ({ worker, rows }, index) => html`<li>
          <span class="faint">${index}${hasWorkers && ` · ${t("worker {index}", { index: worker })}`}</span>
          ${bar(rows / most)}
          <span class="number">${whole(rows)}</span>
        </li>`,
      )}
    </ul>`;
}

/** @param {{ job: string, step: string, status: Status, picker: unknown }} props */
function Sampled({ job, step, status, picker }) {
  const [isLive, setLive] = useState(true);
  /** @type {(signal: AbortSignal, former?: Sample) => Promise<Sample>} */
  const ask = async (signal, former) => (!isLive && former) || get(address(["jobs", job, "sample", step]), signal);
  const sample = usePoll(step, ask, isLive ? 1000 : Infinity);
  return html`<header>${picker}${toggle(t("Live"), isLive, setLive)}</header>
    ${loaded(sample, ({ operator, columns, rows }) => {
      if (rows.length === 0) return empty(t("No row has passed since you began to look."));
      const name = status.operators.find(({ id }) => id === operator)?.name ?? operator;
      return html`${operator !== step && html`<p class="padded"><small>${t("These are the rows as they leave {name}.", { name })}</small></p>`}
        ${rowsTable(t("Sample"), { columns, rows: rows.toReversed() })}`;
    })}`;
}
