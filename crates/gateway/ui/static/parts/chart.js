import { language, theme } from "../lib/preferences.js";
import { html, useLayoutEffect, useRef } from "../vendor/preact.js";
import uPlot from "../vendor/uplot.js";

/** @typedef {{ label: string, values: (number | null)[] }} Series */

/** Steps between the ticks of a chart of bytes, so that its labels are round. */
export const POWERS_OF_TWO = Array.from({ length: 50 }, (_, power) => 2 ** power);

/**
 * Lines over time, with the values under the pointer, or else the newest, in the legend.
 * @param {object} props
 * @param {string} props.label
 * @param {number[]} props.times Milliseconds, rising.
 * @param {Series[]} props.series
 * @param {(value: number | null | undefined) => string} props.show
 * @param {(time: number) => string} props.showTime
 * @param {number} props.height
 * @param {number[]} [props.steps]
 * @param {boolean} [props.isUtc] Whether ticks fall on UTC's round hours, rather than the browser's.
 */
export function Chart({ label, times, series, show, showTime, height, steps, isUtc }) {
  const box = useRef(/** @type {HTMLDivElement | null} */ (null));
  const plot = useRef(/** @type {uPlot | null} */ (null));
  const latest = useRef({ show, showTime });
  latest.current = { show, showTime };

  useLayoutEffect(() => {
    const element = /** @type {HTMLDivElement} */ (box.current);
    const style = getComputedStyle(element);
    const colour = (/** @type {string} */ name) => style.getPropertyValue(`--${name}`);
    const axis = { stroke: colour("faint"), font: `11px ${style.fontFamily}`, ticks: { show: false }, gap: 4 };
    const made = new uPlot(
      {
        width: element.clientWidth,
        height,
        ms: 1,
        ...(isUtc && { tzDate: (time) => uPlot.tzDate(new Date(time), "UTC") }),
        padding: [10, 12, 0, 0],
        cursor: { y: false, drag: { x: false }, points: { size: 7 } },
        scales: { y: { range: (_, min, max) => [Math.min(0, min * 1.15), max > 0 ? max * 1.15 : 1] } },
        axes: [
          {
            ...axis,
            size: 26,
            gap: 7,
            space: (_, __, min, max, width) => tickSpace((width * 60_000) / (max - min)),
            grid: { show: false },
            values: (plot, ticks) => timeLabels(plot, ticks, latest.current.showTime),
          },
          {
            ...axis,
            size: 62,
            space: height < 200 ? 22 : 44,
            incrs: steps,
            grid: { stroke: colour("line"), width: 1 },
            values: (_, ticks) => ticks.map((tick) => latest.current.show(tick)),
          },
        ],
        series: [
          { label: "", value: (_, time) => (time == null ? "" : latest.current.showTime(time)) },
          ...series.map(({ label }, index) => ({
            label,
            stroke: colour(`series-${index % 4}`),
            fill: index === 0 ? `${colour("series-0")}1f` : undefined,
            width: 1.75,
            points: { show: (/** @type {uPlot} */ { data }) => data[0].length < 12 },
            /** @type {uPlot.Series.Value} */
            value: ({ data }, value, line, at) => latest.current.show(at == null ? data[line]?.at(-1) : value),
          })),
        ],
      },
      [[], ...series.map(() => [])],
      element,
    );
    plot.current = made;
    const observer = new ResizeObserver(() =>
      requestAnimationFrame(() => plot.current === made && made.setSize({ width: element.clientWidth, height })),
    );
    observer.observe(element);
    return () => {
      observer.disconnect();
      plot.current = null;
      made.destroy();
    };
  }, [theme.value, language.value, height, series.map(({ label }) => label).join("\n")]);

  useLayoutEffect(() => plot.current?.setData([times, ...series.map(({ values }) => values)]));

  return html`<figure class="chart" ref=${box} aria-label=${label} />`;
}

/**
 * Without seconds if they are all zero, and without a label that the chart's edge would cut.
 * @param {uPlot} plot
 * @param {number[]} ticks
 * @param {(time: number) => string} show
 */
function timeLabels(plot, ticks, show) {
  const [areMinutes, width] = [ticks.every((tick) => tick % 60_000 === 0), plot.bbox.width / devicePixelRatio];
  return ticks.map((tick) => {
    const label = areMinutes ? show(tick).replace(/(\d\d:\d\d):00$/, "$1") : show(tick);
    return plot.valToPos(tick, "x") + label.length * 3.2 > width + 10 ? null : label;
  });
}

/**
 * The least room for a tick. One for each minute needs less, since it has no seconds.
 * @param {number} minuteWidth
 */
const tickSpace = (minuteWidth) => (minuteWidth >= 40 ? Math.min(minuteWidth - 1, 76) : 76);
