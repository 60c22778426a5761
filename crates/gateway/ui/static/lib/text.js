// Words and numbers in the user's language.

import { chinese } from "./chinese.js";
import { language } from "./preferences.js";

/** @typedef {keyof typeof chinese} Phrase A phrase without a translation is a type error. */
/** @typedef {number | null | undefined} Measure */

export const NOTHING = "–";

/**
 * @param {Phrase} phrase
 * @param {Record<string, string | number>} [values] What stands for each `{name}`.
 */
export function t(phrase, values = {}) {
  const text = language.value === "en" ? phrase : (chinese[phrase] ?? phrase);
  return text.replace(/\{(\w+)\}/g, (_, name) => String(values[name] ?? NOTHING));
}

/**
 * A format that is built once for each language, and shows a dash for what is unknown.
 * @param {(language: string) => { format(value: number): string }} build
 */
function format(build) {
  const built = new Map();
  /** @type {(value: Measure) => string} */
  return (value) => {
    if (value == null || !Number.isFinite(value)) return NOTHING;
    if (!built.has(language.value)) built.set(language.value, build(language.value));
    return built.get(language.value).format(value);
  };
}

export const whole = format((tongue) => new Intl.NumberFormat(tongue, { maximumFractionDigits: 0 }));
export const percent = format((tongue) => new Intl.NumberFormat(tongue, { style: "percent" }));
export const clock = format((tongue) => new Intl.DateTimeFormat(tongue, { timeStyle: "medium", hourCycle: "h23" }));
export const moment = format(
  (tongue) => new Intl.DateTimeFormat(tongue, { dateStyle: "medium", timeStyle: "medium", hourCycle: "h23" }),
);
export const short = format(
  (tongue) => new Intl.NumberFormat(tongue, { notation: "compact", maximumSignificantDigits: 3 }),
);

/** @param {Measure} count */
export const rate = (count) =>
  count == null ? NOTHING : t("{count}/s", { count: short(count < 10 ? +count.toFixed(1) : Math.round(count)) });

/** @param {number} value */
const rounded = (value) => (value < 100 ? +value.toPrecision(value < 10 ? 2 : 3) : Math.round(value));

/** @param {Measure} count */
export function bytes(count) {
  if (count == null) return NOTHING;
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  const power = Math.min(Math.floor(Math.log2(Math.max(count, 1)) / 10), units.length - 1);
  return `${rounded(count / 1024 ** power)} ${units[power]}`;
}

/** @param {Measure} ms */
export function duration(ms) {
  if (ms == null) return NOTHING;
  if (ms < 1000) return t("{n} ms", { n: rounded(Math.max(ms, 0)) });
  if (ms < 120e3) return t("{n} s", { n: rounded(ms / 1000) });
  if (ms < 7200e3) return t("{n} min", { n: Math.floor(ms / 60e3) });
  if (ms < 172800e3) return t("{n} h", { n: Math.floor(ms / 3600e3) });
  return t("{n} days", { n: Math.floor(ms / 86400e3) });
}

/** @param {Measure} ms */
export const age = (ms) => duration(ms && Math.max(Math.round(ms / 1000), 1) * 1000);

/** @param {Measure} ms */
export const ago = (ms) => (ms == null ? NOTHING : ms < 1500 ? t("just now") : t("{time} ago", { time: age(ms) }));
