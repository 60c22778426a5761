// Headless Chromium, and what every test demands of every page.

import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { createRequire } from "node:module";
import { delimiter, join } from "node:path";

/** @import { Browser, BrowserContextOptions, Page } from "playwright-core" */

/** Only a hang takes this long. */
const PATIENCE_MS = 120_000;

/** @param {string} name What the test that starts the servers has passed. */
export const given = (name) =>
  process.env[name] ?? assert.fail(`${name} is not set; run scripts/test --test downpour web_ui`);

const require = createRequire(`${given("WEB_TOOLS")}/`);

export function launch() {
  /** @type {typeof import("playwright-core")} */
  const { chromium } = require("playwright-core");
  const places = given("PATH")
    .split(delimiter)
    .flatMap((folder) => ["chromium", "chromium-browser"].map((name) => join(folder, name)));
  const args = ["gpu", "quic", "background-networking", "component-update", "sync"].map((part) => `--disable-${part}`);
  return chromium.launch({ executablePath: places.find(existsSync), args, timeout: PATIENCE_MS });
}

/**
 * A page, and its faults so far: an exception, a breach of the policy, a missing file or a request to another place.
 * @param {Browser} browser
 * @param {string} url
 * @param {BrowserContextOptions} options
 */
export async function newPage(browser, url, options) {
  const page = await browser.newPage({ viewport: { width: 1280, height: 900 }, reducedMotion: "reduce", ...options });
  page.setDefaultTimeout(PATIENCE_MS);
  /** @type {string[]} */
  const faults = [];
  page.on("pageerror", (error) => faults.push(String(error.stack)));
  page.on("console", (message) => {
    const isRefusal =
      message.text().startsWith("Failed to load resource") && message.location().url.startsWith(`${url}/api/`);
    if (message.type() === "error" && !isRefusal) faults.push(`${message.text()} at ${message.location().url}`);
  });
  page.on("request", (request) => request.url().startsWith(`${url}/`) || faults.push(`a request to ${request.url()}`));
  return { page, faults };
}

/**
 * Demands that axe finds no breach of WCAG's levels A and AA.
 * @param {Page} page
 */
export async function assertAccessible(page) {
  await page.evaluate(require("axe-core").source);
  const breaches = await page.evaluate(async () => {
    /** @type {typeof import("axe-core")} */
    const axe = Reflect.get(window, "axe");
    const { violations } = await axe.run({
      runOnly: ["wcag2a", "wcag2aa"],
      preload: false,
      resultTypes: ["violations"],
    });
    return violations.map(({ id, nodes }) => `${id}: ${nodes[0]?.html} ${nodes[0]?.failureSummary}`);
  });
  assert.deepEqual(breaches, []);
}
