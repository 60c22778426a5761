// The page's place is kept after the #, so every page has a link and the server needs to know none of them.

import { Shared } from "./shared.js";

function read() {
  const [, path = "", query] = /^#?([^?]*)\??(.*)$/s.exec(location.hash) ?? [];
  const parameters = new URLSearchParams(query);
  try {
    return { path: path.split("/").filter(Boolean).map(decodeURIComponent), parameters };
  } catch {
    return { path: [path], parameters };
  }
}

export const route = new Shared(read());
addEventListener("hashchange", () => route.set(read()));

/** @param {string[]} path */
export const link = (...path) => `#/${path.map(encodeURIComponent).join("/")}`;

/** @param {string} target */
export const go = (target) => location.assign(target);

/**
 * Goes there without a step for the back button.
 * @param {string} target
 */
export function redirect(target) {
  history.replaceState(null, "", target);
  route.set(read());
}
