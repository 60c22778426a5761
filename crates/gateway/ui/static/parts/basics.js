// The small pieces that every page is made of.

import { percent, t } from "../lib/text.js";
import { html, useId } from "../vendor/preact.js";
import { icon } from "./icons.js";

/** @typedef {"good" | "warning" | "bad" | "quiet"} Tone Each has a shape of its own, so none depends on colour. */

/**
 * @param {Tone} tone
 * @param {string} text
 */
export const badge = (tone, text) => html`<span class="badge ${tone}">${icon(tone)}${text}</span>`;

/**
 * @param {Tone} tone
 * @param {unknown} text
 * @param {"alert" | "status"} [role]
 */
export const notice = (tone, text, role) =>
  html`<p class="notice ${tone}" role=${role}>${icon(tone)}<span>${text}</span></p>`;

/** @param {Error | undefined} error */
export const failure = (error) => error && notice("bad", error.message, "alert");

/**
 * @param {string} text
 * @param {unknown} [more]
 */
export const empty = (text, more) => html`<div class="empty"><p>${text}</p>${more}</div>`;

/**
 * Draws an answer once there is one, under the error if the latest try failed.
 * @template T
 * @param {{ data?: T, error?: Error }} polled
 * @param {(data: T) => unknown} draw
 */
export const loaded = ({ data, error }, draw) =>
  html`${failure(error)}${data !== undefined ? draw(data) : !error && empty(t("Loading…"))}`;

/**
 * @param {number | null | undefined} share From 0 to 1.
 * @param {string} [tone]
 */
export const bar = (share, tone = "") =>
  html`<span class="bar ${tone}"><span style=${{ width: `${Math.min(share ?? 0, 1) * 100}%` }} /></span>`;

/**
 * @param {number | null | undefined} share
 * @param {string} [tone]
 */
export const meter = (share, tone) =>
  html`<span class="meter">${bar(share, tone)}<span>${percent(share)}</span></span>`;

/** @param {([string, unknown] | false | null | undefined)[]} pairs */
export const facts = (pairs) =>
  html`<dl class="facts">${pairs.map((pair) => pair && html`<div><dt>${pair[0]}</dt><dd>${pair[1]}</dd></div>`)}</dl>`;

/** @param {{ title: string, tools?: unknown, kind?: string, children: unknown }} props */
export function Card({ title, tools, kind = "", children }) {
  const id = useId();
  return html`<section class="card ${kind}" aria-labelledby=${id}>
    <header><h2 id=${id}>${title}</h2>${tools && html`<div class="row">${tools}</div>`}</header>
    ${children}
  </section>`;
}

/**
 * @param {string} label
 * @param {{ href: string, text: unknown, isCurrent: boolean }[]} links
 * @param {string} [kind]
 */
export const navigation = (label, links, kind = "tabs") =>
  html`<nav class=${kind} aria-label=${label}>
    ${links.map(({ href, text, isCurrent }) => html`<a href=${href} aria-current=${isCurrent ? "page" : null}>${text}</a>`)}
  </nav>`;

/**
 * @param {string} label
 * @param {string} value
 * @param {[string, string][]} options Each value with its text.
 * @param {(value: string) => void} choose
 */
export const choice = (label, value, options, choose) =>
  html`<label class="inline">${label}
    <select value=${value} onChange=${onValue(choose)}>
      ${options.map(([option, text]) => html`<option value=${option}>${text}</option>`)}
    </select>
  </label>`;

/**
 * @param {string} label
 * @param {boolean} isOn
 * @param {(isOn: boolean) => void} set
 */
export const toggle = (label, isOn, set) =>
  html`<label class="inline"><input type="checkbox" checked=${isOn} onChange=${() => set(!isOn)} />${label}</label>`;

/**
 * @param {Parameters<typeof icon>[0]} name
 * @param {string} label
 * @param {() => void} act
 */
export const iconButton = (name, label, act) =>
  html`<button type="button" class="plain" aria-label=${label} title=${label} onClick=${act}>${icon(name)}</button>`;

/** @param {(value: string) => void} take */
export const onValue = (take) => (/** @type {{ currentTarget: { value: string } }} */ event) =>
  take(event.currentTarget.value);

/** @param {(fields: Record<string, string>) => void} take */
export const onFields = (take) => (/** @type {SubmitEvent & { currentTarget: HTMLFormElement }} */ event) => {
  event.preventDefault();
  take(Object.fromEntries([...new FormData(event.currentTarget)].map(([name, value]) => [name, String(value)])));
};
