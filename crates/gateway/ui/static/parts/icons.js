import { html } from "../vendor/preact.js";

const RING = "M8 1.75a6.25 6.25 0 1 0 0 12.5a6.25 6.25 0 0 0 0-12.5";

/** Strokes on a grid of 16. */
const PATHS = {
  good: `${RING}M5.3 8.2l1.9 1.9l3.5-3.9`,
  warning: "M8 2l6.5 11.5h-13zM8 6.6v3M8 11.6v.01",
  bad: "M5.4 1.75h5.2l3.65 3.65v5.2l-3.65 3.65H5.4L1.75 10.6V5.4zM8 4.8v3.8M8 11v.01",
  quiet: `${RING}M5.3 8h5.4`,
  pause: "M5.5 3v10M10.5 3v10",
  play: "M4.5 2.8v10.4L13 8z",
  kill: "M3.5 3.5h9v9h-9z",
  rebalance: "M2.5 5h10M10 2.5L12.5 5L10 7.5M13.5 11h-10M6 8.5L3.5 11L6 13.5",
  save: "M4 2h8v12l-4-3l-4 3z",
  edit: "M2.5 13.5l.7-3.2l7.6-7.6l2.5 2.5l-7.6 7.6zM9.2 4.3l2.5 2.5",
  plus: "M8 3v10M3 8h10",
  minus: "M3 8h10",
  fit: "M2.5 6V2.5H6M10 2.5h3.5V6M13.5 10v3.5H10M6 13.5H2.5V10",
  close: "M4 4l8 8M12 4l-8 8",
  download: "M8 2.5v8M4.8 7.5L8 10.7l3.2-3.2M3 13.5h10",
  light:
    "M8 5.2a2.8 2.8 0 1 0 0 5.6a2.8 2.8 0 0 0 0-5.6M8 1v1.5M8 13.5V15M1 8h1.5M13.5 8H15M3 3l1.1 1.1M11.9 11.9L13 13M3 13l1.1-1.1M11.9 4.1L13 3",
  dark: "M13.5 9.6A5.8 5.8 0 0 1 6.4 2.5a5.8 5.8 0 1 0 7.1 7.1",
  source: "M6 8h8M11 5l3 3l-3 3M6 3H2.5v10H6",
  operator: "M8 2l5.2 3v6L8 14l-5.2-3V5zM8 8v.01",
  sink: "M2 8h8M7 5l3 3l-3 3M10 3h3.5v10H10",
  view: "M2.5 3h11v10h-11zM2.5 6.5h11M6.5 6.5V13",
};

/** @param {keyof typeof PATHS} name */
export const icon = (name) =>
  html`<svg class="icon" viewBox="0 0 16 16" aria-hidden="true"><path d=${PATHS[name]} /></svg>`;
