// The job as its author thinks of it. The engine runs a query "Q" as steps named "Q: rows", "Q: combine" and so on,
// and a component is those steps together.

/** @import { Operator, Rates, Status } from "./shapes.js" */

/**
 * @typedef {object} Component
 * @property {string} id That of its first step.
 * @property {string} name
 * @property {"source" | "operator" | "view" | "sink"} kind
 * @property {Operator[]} steps
 * @property {Operator} exit The step whose rows leave it.
 * @property {Operator} heaviest The step whose threads are most worth a look.
 * @property {number} rowsIn Each second, like `rowsOut`.
 * @property {number} rowsOut
 * @property {number} busy
 * @property {number} backpressure
 * @property {number | null} skew Null unless its rows are shared out by key, and enough pass to tell.
 * @property {number} stateBytes
 * @property {number} rejected
 */

/** @typedef {{ from: string, to: string, step: string, rate: number }} Edge `step` is the one whose rows it carries. */

/** Below so many rows a second, uneven threads are chance and harm nobody. */
const SKEW_RATE_MIN = 100;
/** @type {Rates} */
const STILL = { rows_in: 0, rows_out: 0, busy: 0, backpressure: 0, skew: 1 };

/** @param {number} share Of the time. */
export const loadTone = (share) => (share >= 0.9 ? "bad" : share >= 0.5 ? "warning" : "");

/** @param {Component} component */
export const isSkewed = ({ skew }) => (skew ?? 0) >= 1.5;

/**
 * @param {Status} status
 * @param {boolean} showsSteps Makes each step a component of its own.
 */
export function componentsOf({ operators, rates }, showsSteps) {
  const rateOf = (/** @type {Operator} */ step) => rates[step.id] ?? STILL;
  const groups = groupSteps(
    operators.filter(({ kind }) => kind !== "host"),
    showsSteps,
  );
  const components = groups.map((steps) => summarise(steps, rateOf, showsSteps));
  const owners = new Map(components.flatMap(({ id, steps }) => steps.map((step) => [step.id, id])));

  /** @type {Map<string, Edge>} */
  const edges = new Map();
  for (const { id: to, steps } of components) {
    for (const [taker, step] of steps.flatMap(({ id, inputs }) =>
      inputs.map((input) => /** @type {const} */ ([id, input])),
    )) {
      const from = owners.get(step);
      if (from === undefined || (from === to && step !== taker)) continue;
      edges.set(JSON.stringify([from, to]), { from, to, step, rate: (rates[step] ?? STILL).rows_out });
    }
  }
  return { components, edges: [...edges.values()] };
}

/** @param {Operator} step */
const stem = ({ name, kind }) => (kind === "spout" || kind === "bolt" ? name : name.replace(/: [^:]*$/, ""));

/**
 * @param {Operator[]} steps
 * @param {boolean} showsSteps
 */
function groupSteps(steps, showsSteps) {
  /** @type {Map<string, Operator[]>} */
  const groups = new Map();
  for (const step of steps) {
    const key = showsSteps ? step.id : stem(step);
    groups.set(key, [...(groups.get(key) ?? []), step]);
  }
  return [...groups.values()];
}

/**
 * @param {Operator[]} steps
 * @param {(step: Operator) => Rates} rateOf
 * @param {boolean} showsSteps
 * @returns {Component}
 */
function summarise(steps, rateOf, showsSteps) {
  const [first, exit] = /** @type {[Operator, Operator]} */ ([steps[0], steps.at(-1)]);
  const entries = steps.filter(
    (step) => step === first || step.inputs.some((id) => !steps.some((own) => own.id === id)),
  );
  /** @type {(among: Operator[], value: (step: Operator) => number) => number} */
  const sum = (among, value) => among.reduce((total, step) => total + value(step), 0);
  const most = (/** @type {keyof Rates} */ key) => Math.max(...steps.map((step) => rateOf(step)[key]));
  const keyed = steps.filter((step) => step.keyed && step.threads.length > 1 && rateOf(step).rows_in >= SKEW_RATE_MIN);
  const heaviest = (keyed.length > 0 ? keyed : steps).reduce((a, b) => (rateOf(b).busy > rateOf(a).busy ? b : a));

  const name = showsSteps ? first.name : stem(first);
  const has = (/** @type {string[]} */ ...kinds) => steps.some(({ kind }) => kinds.includes(kind));
  const isView = !showsSteps && !has("bolt") && name.startsWith("view ");
  return {
    id: first.id,
    name: isView ? name.slice("view ".length) : name,
    kind: has("source", "spout") ? "source" : has("sink") ? "sink" : isView ? "view" : "operator",
    steps,
    exit,
    heaviest,
    rowsIn: sum(entries, (step) => rateOf(step).rows_in),
    rowsOut: rateOf(exit).rows_out,
    busy: most("busy"),
    backpressure: most("backpressure"),
    skew: keyed.length > 0 ? rateOf(heaviest).skew : null,
    stateBytes: sum(steps, (step) => step.state_bytes),
    rejected: sum(steps, ({ ledger }) => ledger.bad + ledger.late),
  };
}
