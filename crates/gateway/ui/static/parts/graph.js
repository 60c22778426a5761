// The live graph. Its components are buttons in a box that scrolls, so the keyboard and touch need nothing of ours.

import { isSkewed, loadTone } from "../lib/components.js";
import { percent, rate, t } from "../lib/text.js";
import { Graph as Layered, layout } from "../vendor/dagre.js";
import { html, useLayoutEffect, useMemo, useRef, useState } from "../vendor/preact.js";
import { bar, Card, iconButton } from "./basics.js";
import { icon } from "./icons.js";

/** @import { Component, Edge } from "../lib/components.js" */
/** @typedef {{ x: number, y: number }} Place */

const BOX_HEIGHT = 56;
const HEIGHT_MAX = 720;
/** The graph opens no smaller than this, so that it can be read. Its whole can still be asked for. */
const LEGIBLE_SCALE = 0.6;

/**
 * @param {Component[]} components
 * @param {Edge[]} edges
 */
function arrange(components, edges) {
  const longest = Math.max(...components.map(({ name }) => name.length));
  const box = { width: Math.min(Math.max(62 + longest * 7, 200), 280), height: BOX_HEIGHT };
  const ranksep = components.length > 30 ? 64 : 112;
  const graph = new Layered();
  graph.setGraph({ rankdir: "LR", nodesep: 12, ranksep, edgesep: 8, marginx: 20, marginy: 20 });
  // Numbers, since the library keeps its nodes in plain objects, where a name such as "constructor" is taken.
  const numbers = new Map(components.map(({ id }, index) => [id, String(index)]));
  const ends = edges.map(({ from, to }) => ({ v: numbers.get(from) ?? "", w: numbers.get(to) ?? "" }));
  for (const number of numbers.values()) graph.setNode(number, { ...box });
  // In reverse, which puts what the job defines first at the top.
  for (const edge of ends.toReversed()) graph.setEdge(edge, { width: 36, height: 18, labelpos: "c" });
  layout(graph);
  const { width = 1, height = 1 } = graph.graph();
  /** @type {Place[]} */
  const places = [...numbers.values()].map((number) => graph.node(number));
  const lines = ends.map((edge) => {
    const { points, x, y } = graph.edge(edge);
    return { path: curve(graph.node(edge.v), points, graph.node(edge.w), box.width), x, y };
  });
  return { width, height, box, places, lines };
}

/**
 * From the right of one box to the left of the next. An edge that closes a cycle goes where the layout says.
 * @param {Place} from
 * @param {Place[]} points
 * @param {Place} to
 * @param {number} boxWidth
 */
function curve(from, points, to, boxWidth) {
  const [start, end] = [
    { x: from.x + boxWidth / 2, y: from.y },
    { x: to.x - boxWidth / 2 - 7, y: to.y },
  ];
  if (to.x <= from.x) return `M${points.map(({ x, y }) => `${x},${y}`).join("L")}`;
  const through = [start, ...points.slice(1, -1), end];
  const bends = through.slice(1).map(({ x, y }, index) => {
    const before = through[index] ?? start;
    const middle = (before.x + x) / 2;
    return `C${middle},${before.y} ${middle},${y} ${x},${y}`;
  });
  return `M${start.x},${start.y}${bends.join("")}`;
}

/**
 * @param {object} props
 * @param {Component[]} props.components
 * @param {Edge[]} props.edges
 * @param {{ id: string, step?: string } | null} props.chosen
 * @param {(id: string, step?: string) => void} props.onChoose A component, and for an edge into it, the step that feeds it.
 * @param {{ id?: string, tone: string }} props.blame
 * @param {unknown} props.tools
 */
export function Graph({ components, edges, chosen, onChoose, blame, tools }) {
  const shape = JSON.stringify([components.map(({ id }) => id), edges.map(({ from, to }) => [from, to])]);
  const { width, height, box, places, lines } = useMemo(() => arrange(components, edges), [shape]);
  const view = useRef(/** @type {HTMLDivElement | null} */ (null));
  const [room, setRoom] = useState(0);
  const [zoom, setZoom] = useState(/** @type {number | "whole" | null} */ (null));
  const wholeScale = Math.min(1, room / width, HEIGHT_MAX / height);
  const legibleScale = Math.max(wholeScale, LEGIBLE_SCALE);
  const scale = zoom === "whole" ? wholeScale : (zoom ?? legibleScale);

  useLayoutEffect(() => {
    const frame = /** @type {HTMLElement} */ (view.current?.parentElement);
    const observer = new ResizeObserver(() => setRoom(frame.clientWidth - 1));
    observer.observe(frame);
    setRoom(frame.clientWidth - 1);
    return () => observer.disconnect();
  }, []);

  // Zooming keeps the chosen or blamed component in the middle, or else the first.
  const wanted = chosen?.id ?? blame.id;
  const centre =
    places[
      Math.max(
        0,
        components.findIndex(({ id }) => id === wanted),
      )
    ];
  useLayoutEffect(() => {
    if (!view.current || !centre) return;
    const { clientWidth, clientHeight } = view.current;
    view.current.scrollTo(centre.x * scale - clientWidth / 2, centre.y * scale - clientHeight / 2);
  }, [scale, shape]);

  const drag = (/** @type {PointerEvent} */ { buttons, pointerType, movementX, movementY, target }) => {
    if (buttons === 1 && pointerType === "mouse" && target !== view.current)
      view.current?.scrollBy(-movementX, -movementY);
  };
  const fastest = Math.max(1, ...edges.map((edge) => edge.rate));
  const pressed = new Set(components.filter(({ backpressure }) => loadTone(backpressure)).map(({ id }) => id));
  const isChosen = (/** @type {Edge} */ { from, to, step }) =>
    chosen?.step ? to === chosen.id && step === chosen.step : chosen?.id === from || chosen?.id === to;

  const zooming = html`<span class="zoom">
    ${iconButton("minus", t("Zoom out"), () => setZoom(Math.max(scale / 1.25, Math.min(wholeScale, 0.3))))}
    ${iconButton("plus", t("Zoom in"), () => setZoom(Math.min(scale * 1.25, 2)))}
    ${iconButton("fit", t("Show the whole graph"), () => setZoom("whole"))}
  </span>`;

  return html`<${Card} title=${t("Graph")} kind="graph" tools=${[tools, zooming]}>
    <div class="viewport" ref=${view} onPointerMove=${drag} style=${{ height: `${Math.min(Math.max(height * legibleScale + 2, 170), HEIGHT_MAX + 2)}px` }}>
      <div class="extent" style=${{ width: `${width * scale}px`, height: `${height * scale}px` }}>
        <div class="drawing" style=${{ width: `${width}px`, height: `${height}px`, scale: String(scale) }}>
          <svg width=${width} height=${height} aria-hidden="true">
            <marker id="arrow" viewBox="0 0 8 8" refX="1" refY="4" markerWidth="8" markerHeight="8" markerUnits="userSpaceOnUse" orient="auto">
              <path d="M0 0L8 4L0 8z" />
            </marker>
            ${edges.map((edge, index) => {
              const state = edge.rate === 0 ? "still" : "flowing";
              return html`<path d=${lines[index]?.path} stroke-width=${1.25 + 1.5 * Math.sqrt(edge.rate / fastest)} marker-end="url(#arrow)"
                class="edge ${pressed.has(edge.from) ? "pressed" : state} ${isChosen(edge) ? "chosen" : ""}" />`;
            })}
          </svg>
          ${edges.map(
            (edge, index) =>
              html`<button type="button" class="label" tabindex="-1" style=${at(lines[index])} title=${t("Show the rows on this edge")}
                onClick=${() => onChoose(edge.to, edge.step)}>${rate(edge.rate)}</button>`,
          )}
          ${components.map((component, index) => {
            const { id, name } = component;
            const tone = id === blame.id ? blame.tone : "";
            return html`<button key=${id} type="button" class="component ${tone}" title=${name} aria-pressed=${id === chosen?.id}
              style=${{ ...at(places[index]), width: `${box.width}px`, height: `${box.height}px` }} onClick=${() => onChoose(id)}>
              ${face(component)}
            </button>`;
          })}
        </div>
      </div>
    </div>
  <//>`;
}

/** @param {Place | undefined} place */
const at = (place) => ({ left: `${place?.x}px`, top: `${place?.y}px` });

/** @param {Component} component */
function face(component) {
  const { name, kind, rowsIn, rowsOut, busy, backpressure, skew, steps } = component;
  const alerts = [
    steps.some(({ outage }) => outage) && t("outage"),
    loadTone(backpressure) && t("backpressure {share}", { share: percent(backpressure) }),
    isSkewed(component) && t("skew ×{skew}", { skew: skew?.toFixed(1) ?? "" }),
  ].filter(Boolean);
  return html`<span class="kind ${kind}">${icon(kind)}</span>
    <b>${name}</b>
    <span class="load">
      <span>${rate(kind === "source" ? rowsOut : rowsIn)}</span>
      ${bar(busy, loadTone(busy))}
      <span>${t("{share} busy", { share: percent(busy) })}</span>
    </span>
    ${alerts.length > 0 && html`<span class="alert">${alerts.join(" · ")}</span>`}`;
}
