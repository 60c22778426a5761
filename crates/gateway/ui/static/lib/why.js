// What holds a job back, in the user's language.

import { causes } from "./chinese-causes.js";
import { language } from "./preferences.js";
import { t } from "./text.js";

/** @import { Why } from "./shapes.js" */

/** @param {Why} why */
export const toneOf = ({ severity }) =>
  /** @type {const} */ ({ ok: "good", info: "quiet", warning: "warning", error: "bad" })[severity];

/**
 * The verdict in a word.
 * @param {Why} why
 */
export function verdictOf({ cause, severity }) {
  /** @type {Record<string, string>} */
  const byCause = {
    idle: t("Idle"),
    starting: t("Starting"),
    finished: t("Finished"),
    paused: t("Paused"),
    stopped: t("Changing"),
    failed: t("Failed"),
  };
  return (
    byCause[cause] ?? { ok: t("Healthy"), info: t("Waiting"), warning: t("Needs a look"), error: t("Stuck") }[severity]
  );
}

/**
 * The server's own sentence stands in for a cause that has no translation.
 * @param {Why} why
 */
export const sentenceOf = (why) => (language.value !== "en" && causes[why.cause]?.(why.arguments)) || why.sentence;
