// A value that several components follow.

import { useLayoutEffect, useState } from "../vendor/preact.js";

/** @template T */
export class Shared {
  /** @type {Set<(value: T) => void>} */
  #followers = new Set();

  /** @param {T} value */
  constructor(value) {
    this.value = value;
  }

  /** @param {T} value */
  set(value) {
    this.value = value;
    for (const follow of this.#followers) follow(value);
  }

  /** @param {(value: T) => void} follow */
  subscribe(follow) {
    this.#followers.add(follow);
    follow(this.value);
    return () => void this.#followers.delete(follow);
  }
}

/**
 * @template T
 * @param {Shared<T>} shared
 */
export function useShared(shared) {
  const [, redraw] = useState(shared.value);
  useLayoutEffect(() => shared.subscribe(redraw), [shared]);
  return shared.value;
}
