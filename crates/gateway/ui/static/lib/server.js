// Requests to the gateway, and who makes them.

import { Shared } from "./shared.js";
import { t } from "./text.js";

/** @import { Caller } from "./shapes.js" */

/** Undefined until the server has said, and null if it wants a login first. */
export const caller = new Shared(/** @type {Caller | null | undefined} */ (undefined));
export const isReachable = new Shared(true);

/** A look that takes longer has failed, so that old figures never pass for live ones. Queries have 30 s. */
const LOOK_MS_MAX = 35_000;
const WHOAMI = "api/whoami";
const ROLES = ["open", "read", "operate", "admin"];

export class Refusal extends Error {
  /**
   * @param {number} status
   * @param {string} message
   */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/**
 * Addresses are relative, so the pages also work behind a proxy that adds a prefix.
 * @param {string[]} path
 * @param {Record<string, string | number | boolean | null | undefined>} [parameters] Empty ones are left out.
 */
export function address(path, parameters = {}) {
  const given = Object.entries(parameters).filter(([, value]) => value || value === 0);
  const query = new URLSearchParams(given.map(([name, value]) => [name, String(value)]));
  return `api/${path.map(encodeURIComponent).join("/")}${given.length > 0 ? `?${query}` : ""}`;
}

/**
 * @param {string} method
 * @param {string} url
 * @param {string | Blob} [body]
 * @param {AbortSignal} [signal] Given for what only looks.
 * @returns {Promise<string>}
 */
export async function request(method, url, body, signal) {
  const headers = { "X-Downpour-CSRF": "1" };
  const limited = signal && AbortSignal.any([signal, AbortSignal.timeout(LOOK_MS_MAX)]);
  let response, text;
  try {
    response = await fetch(url, { method, headers, body, signal: limited });
    text = await response.text();
  } catch (cause) {
    if (!signal?.aborted) isReachable.set(false);
    throw new Error(t("The server does not answer."), { cause });
  }
  isReachable.set(true);
  if (response.ok) return text;
  if (response.status === 401 && url === WHOAMI) caller.set(null);
  else if (response.status === 401) identify().catch(() => {});
  const isJson = response.headers.get("Content-Type")?.startsWith("application/json");
  const { errorMessage = `HTTP ${response.status}`, hint } = isJson ? JSON.parse(text) : {};
  throw new Refusal(response.status, hint ? `${errorMessage}\n${hint}` : errorMessage);
}

/**
 * @param {string} url
 * @param {AbortSignal} [signal]
 */
export const get = async (url, signal) => JSON.parse(await request("GET", url, undefined, signal));

/**
 * @param {string} url
 * @param {object} [value]
 */
export async function post(url, value = {}) {
  const body = value instanceof Blob ? value : new Blob([JSON.stringify(value)], { type: "application/json" });
  return JSON.parse((await request("POST", url, body)) || "null");
}

/** @param {AbortSignal} [signal] */
export const identify = async (signal) => caller.set(await get(WHOAMI, signal));

/** @param {string} token Without one, the browser may offer a Kerberos ticket. */
export const logIn = async (token) => caller.set(await post("api/login", token ? { token } : {}));

export const logOut = () => post("api/logout").then(() => location.reload());

/** @param {Caller["role"]} role */
export const may = (role) => ROLES.indexOf(caller.value?.role ?? "open") >= ROLES.indexOf(role);

/** @param {string | null | undefined} owner */
export const mayChange = (owner) => may("admin") || (may("operate") && (!owner || owner === caller.value?.name));
