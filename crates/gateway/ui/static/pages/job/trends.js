import { usePoll } from "../../lib/poll.js";
import { address, get } from "../../lib/server.js";
import { bytes, clock, duration, rate, short, t } from "../../lib/text.js";
import { Card, empty } from "../../parts/basics.js";
import { Chart, POWERS_OF_TWO } from "../../parts/chart.js";
import { html } from "../../vendor/preact.js";

/** @import { Point, Status } from "../../lib/shapes.js" */

const SPAN_MS = 300_000;

/**
 * The last five minutes. Each request is for the new points only.
 * @param {string} job
 * @param {AbortSignal} signal
 * @param {Point[]} former
 * @returns {Promise<Point[]>}
 */
export async function extendHistory(job, signal, former = []) {
  const { points } = await get(address(["jobs", job, "history"], { since: former.at(-1)?.time }), signal);
  const all = [...former, ...points];
  return all.filter(({ time }) => time > all.at(-1).time - SPAN_MS);
}

/** @param {{ name: string, status: Status }} props */
export function Trends({ name, status }) {
  const points = usePoll(name, extendHistory.bind(null, name), 1000).data ?? [];
  const isInBytes = status.partitions.some(({ unit }) => unit === "bytes");
  const hasLag = points.some(({ lag }) => lag != null) || points.every((point) => point.watermark_delay_ms == null);

  /**
   * @param {string} title
   * @param {(value: number | null | undefined) => string} show
   * @param {[string, keyof Point][]} lines The first gives the large figure.
   */
  const trend = (title, show, lines) => {
    const series = lines.map(([label, key]) => ({ label, values: points.map((point) => point[key] ?? null) }));
    if (points.length > 0 && series[0]?.values.every((value) => value === null)) {
      return html`<${Card} title=${title} kind="trend">${empty(t("Nothing to measure lately."))}<//>`;
    }
    return html`<${Card} title=${title} kind="trend" tools=${html`<strong>${show(series[0]?.values.at(-1))}</strong>`}>
      <${Chart} label=${title} times=${points.map(({ time }) => time)} series=${series} show=${show} showTime=${clock}
        steps=${show === bytes ? POWERS_OF_TWO : undefined} height=${116} />
    <//>`;
  };
  return html`<div class="trends">
    ${trend(t("Throughput"), rate, [
      [t("read"), "read"],
      [t("written"), "written"],
    ])}
    ${trend(t("Latency"), duration, [
      ["p99", "latency_p99_ms"],
      ["p50", "latency_p50_ms"],
    ])}
    ${
      hasLag
        ? trend(t("Lag"), isInBytes ? bytes : short, [[t("not yet read"), "lag"]])
        : trend(t("Lag"), duration, [[t("of event time"), "watermark_delay_ms"]])
    }
    ${trend(t("State"), bytes, [[t("in memory"), "state_bytes"]])}
  </div>`;
}
