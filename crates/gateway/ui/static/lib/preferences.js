// Language and theme: the browser's own, until the user chooses.

import { Shared } from "./shared.js";

/** @param {string} key */
export function recall(key) {
  try {
    return localStorage.getItem(`downpour.${key}`);
  } catch {
    return null;
  }
}

/**
 * @param {string} key
 * @param {string} value
 */
export function remember(key, value) {
  try {
    localStorage.setItem(`downpour.${key}`, value);
  } catch {
    // Storage is turned off or full, so the choice lasts as long as the page.
  }
}

const systemIsDark = matchMedia("(prefers-color-scheme: dark)");
const currentTheme = () => recall("theme") ?? (systemIsDark.matches ? "dark" : "light");

export const theme = new Shared(currentTheme());
export const language = new Shared((recall("language") ?? navigator.language).startsWith("zh") ? "zh-CN" : "en");

systemIsDark.addEventListener("change", () => theme.set(currentTheme()));
theme.subscribe((value) => document.documentElement.setAttribute("data-theme", value));
language.subscribe((value) => document.documentElement.setAttribute("lang", value));

export function switchTheme() {
  theme.set(theme.value === "dark" ? "light" : "dark");
  remember("theme", theme.value);
}

export function switchLanguage() {
  language.set(language.value === "en" ? "zh-CN" : "en");
  remember("language", language.value);
}
