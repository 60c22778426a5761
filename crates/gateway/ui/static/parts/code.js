// A plain text area, so that input methods, undo and screen readers work, over a coloured copy of its text.

import { html, useLayoutEffect, useRef } from "../vendor/preact.js";
import { onValue } from "./basics.js";

/** The reserved words, and the others that give a script its shape. */
const KEYWORDS = `AND APPLICATION AS ASC BATCH BETWEEN BY CASE CAST COMBINE CREATE CROSS DATASOURCE DESC DISTINCT DIV ELSE
  EMIT END EVERY EXISTS EXPLAIN FALSE FOR FROM FULL FUNCTION GROUP HAVING IN INNER INPUT INSERT INTERVAL INTO IS JOIN KEY
  LEFT LIKE LIMIT NATURAL NOT NULL ON OPERATOR OR ORDER OUTER OUTPUT PARALLEL PARTITION PRIMARY PROPERTIES RANGE REGEXP
  RETAIN RIGHT RLIKE ROWS SELECT SERDE SET SINK SLIDE SOURCE STREAM SUBMIT TABLE THEN TRUE UNBOUNDED UNIDIRECTION
  UNIDIRECTIONAL UNION USING VIEW WATERMARK WHEN WHERE`;
const TYPES = "BOOLEAN DATE DECIMAL DOUBLE FLOAT INT LONG STRING TIME TIMESTAMP";
const anyOf = (/** @type {string} */ words) => `\\b(?:${words.split(/\s+/).join("|")})\\b`;

/** Each token's class, and its pattern. */
const TOKENS = Object.entries({
  comment: /--.*|\/\*[\s\S]*?(?:\*\/|$)/.source,
  string: /"(?:[^"\\\n]|\\.)*"?|'(?:[^'\\\n]|\\.)*'?/.source,
  name: /`[^`\n]*`/.source,
  digits: /\b\d+(?:\.\d+)?/.source,
  keyword: anyOf(KEYWORDS),
  type: anyOf(TYPES),
});
const TOKEN = new RegExp(TOKENS.map(([, pattern]) => `(${pattern})`).join("|"), "gi");
/** Longer texts stay plain, so that typing stays quick. */
const COLOURED_LENGTH_MAX = 50_000;

/**
 * A name as a query must write it.
 * @param {string} name
 */
export function quoted(name) {
  const isPlain = /^[a-z]\w*$/i.test(name) && !new RegExp(anyOf(KEYWORDS), "i").test(name);
  return isPlain ? name : `\`${name.replaceAll("`", "``")}\``;
}

/** @param {string} text */
function coloured(text) {
  if (text.length > COLOURED_LENGTH_MAX) return text;
  return text
    .split(TOKEN)
    .map((piece, index) => {
      const kind = TOKENS[(index % (TOKENS.length + 1)) - 1]?.[0];
      return piece && kind ? html`<span class=${kind}>${piece}</span>` : piece;
    })
    .filter(Boolean);
}

/**
 * @param {object} props
 * @param {string} props.label
 * @param {string} props.text
 * @param {(text: string) => void} props.onText
 * @param {() => void} props.onRun Called for Ctrl+Enter.
 * @param {{ line: number, column: number }} [props.mistake] Marked, and given the cursor.
 * @param {string} [props.kind]
 */
export function Code({ label, text, onText, onRun, mistake, kind = "" }) {
  const area = useRef(/** @type {HTMLTextAreaElement | null} */ (null));
  const mark = useRef(/** @type {HTMLElement | null} */ (null));
  const lines = text.split("\n");

  useLayoutEffect(() => {
    if (!mistake) return;
    const before = [
      ...lines.slice(0, mistake.line - 1),
      [...(lines[mistake.line - 1] ?? "")].slice(0, mistake.column - 1).join(""),
    ];
    const offset = before.join("\n").length;
    area.current?.focus({ preventScroll: true });
    area.current?.setSelectionRange(offset, offset + (/^\w+/.exec(text.slice(offset))?.[0].length ?? 0));
    mark.current?.scrollIntoView({ block: "nearest" });
  }, [mistake]);

  const press = (/** @type {KeyboardEvent} */ event) => {
    if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
    event.preventDefault();
    onRun();
  };
  return html`<div class="code ${kind}">
    <pre class="gutter" aria-hidden="true">${lines.map((_, index) => index + 1).join("\n")}</pre>
    <div class="sheet">
      ${mistake && html`<mark ref=${mark} style=${{ "--line-index": mistake.line - 1 }} />`}
      <pre aria-hidden="true">${coloured(text)}${"\n"}</pre>
      <textarea ref=${area} aria-label=${label} value=${text} spellcheck=${false} autocapitalize="off"
        onInput=${onValue(onText)} onKeyDown=${press} />
    </div>
  </div>`;
}
