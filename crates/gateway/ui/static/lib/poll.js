// Asking the server again and again, at little cost to it.

import { useEffect, useRef, useState } from "../vendor/preact.js";

/** A question is open for at most this share of the time, so a costly one is asked less often. */
const DUTY_MAX = 1 / 5;
const PAUSE_MS_MAX = 15_000;

/**
 * @template T
 * @typedef {{ data?: T, error?: Error, refresh(): void }} Polled After an error, `data` is the last good answer.
 */

/**
 * Asks one question at a time, and none while the tab is hidden.
 * @template T
 * @param {string} key What is asked. When it changes, the former answer is dropped.
 * @param {(signal: AbortSignal, former?: T) => Promise<T>} ask
 * @param {number} everyMs Infinity asks once.
 * @returns {Polled<T>}
 */
export function usePoll(key, ask, everyMs) {
  const [, redraw] = useState({});
  const [round, setRound] = useState(0);
  const held = useRef(/** @type {{ key: string, data?: T, error?: Error }} */ ({ key }));
  if (held.current.key !== key) held.current = { key };

  useEffect(() => {
    const [mine, ending] = [held.current, new AbortController()];
    const { signal } = ending;
    let timer = 0;
    const poll = async () => {
      if (document.hidden) return document.addEventListener("visibilitychange", poll, { once: true, signal });
      const started = performance.now();
      const outcome = await ask(signal, mine.data).then(
        (data) => ({ data, error: undefined }),
        (error) => ({ error }),
      );
      if (signal.aborted) return;
      Object.assign(mine, outcome);
      redraw({});
      const rest = Math.min((performance.now() - started) / DUTY_MAX, PAUSE_MS_MAX);
      if (everyMs < Infinity) timer = window.setTimeout(poll, Math.max(everyMs, rest));
    };
    poll();
    return () => {
      ending.abort();
      clearTimeout(timer);
    };
  }, [key, everyMs, round]);

  return { data: held.current.data, error: held.current.error, refresh: () => setRound((count) => count + 1) };
}

/** Runs what a button starts, and keeps whether it is under way and how it failed. */
export function useTask() {
  const [state, setState] = useState(/** @type {{ isBusy: boolean, error?: Error }} */ ({ isBusy: false }));
  /** @param {() => Promise<unknown>} task */
  const run = async (task) => {
    if (state.isBusy) return;
    setState({ isBusy: true });
    try {
      await task();
      setState({ isBusy: false });
    } catch (error) {
      setState({ isBusy: false, error: /** @type {Error} */ (error) });
    }
  };
  return { ...state, run };
}
