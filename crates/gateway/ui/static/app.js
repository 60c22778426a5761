// The frame around every page, and which page a link leads to.

import { usePoll, useTask } from "./lib/poll.js";
import { language, switchLanguage, switchTheme, theme } from "./lib/preferences.js";
import { link, redirect, route } from "./lib/route.js";
import { caller, get, identify, isReachable, logOut, may, request } from "./lib/server.js";
import { useShared } from "./lib/shared.js";
import { t } from "./lib/text.js";
import { Access } from "./pages/access.js";
import { ClusterPage } from "./pages/cluster.js";
import { Editor } from "./pages/editor/editor.js";
import { JobPage } from "./pages/job/job.js";
import { Jobs } from "./pages/jobs.js";
import { Login, LoginDialog } from "./pages/login.js";
import { empty, failure, iconButton, loaded, navigation, notice } from "./parts/basics.js";
import { html, render, useEffect, useErrorBoundary, useRef, useState } from "./vendor/preact.js";

/** @import { Cluster, Job } from "./lib/shapes.js" */
/** @typedef {{ isCluster: boolean, home: string }} Site */

/**
 * What this server is, which does not change while it runs.
 * @param {AbortSignal} signal
 * @returns {Promise<Site>}
 */
async function survey(signal) {
  /** @type {Cluster} */
  const { mode } = await get("api/cluster", signal);
  if (mode === "cluster") return { isCluster: true, home: link("jobs") };
  /** @type {[Job[], string]} */
  const [jobs, home] = await Promise.all([get("api/jobs", signal), request("GET", "ui/home", undefined, signal)]);
  return { isCluster: false, home: home || link("jobs", jobs[0]?.name ?? "") };
}

function App() {
  const { path } = useShared(route);
  const who = useShared(caller);
  const isOnline = useShared(isReachable);
  useShared(language);
  useShared(theme);
  const [isLoggingIn, setLoggingIn] = useState(false);
  const leaving = useTask();
  const main = useRef(/** @type {HTMLElement | null} */ (null));

  // This also notices a session that has ended on loopback, where reads go on working.
  const identity = usePoll("caller", identify, who === null ? Infinity : who ? 30_000 : 2000);
  /** @type {(signal: AbortSignal, former?: Site | null) => Promise<Site | null>} */
  const ask = async (signal, former) => former ?? (who ? survey(signal) : null);
  const site = usePoll(String(Boolean(who)), ask, 2000);
  const { isCluster, home } = site.data ?? {};
  const isHomeless = path.length === 0 || (!isCluster && path.join() === "jobs");
  useEffect(() => void (home && isHomeless && redirect(home)), [home, isHomeless]);

  /** @type {[string, string, unknown][]} */
  const sections = [
    ["jobs", isCluster ? t("Jobs") : t("Job"), home],
    ["cluster", t("Cluster"), isCluster],
    ["editor", t("Editor"), home],
    ["access", t("Access"), isCluster && may("admin")],
  ];
  const links = sections
    .filter(([, , isShown]) => isShown)
    .map(([name, text]) => ({ href: link(name), text, isCurrent: path[0] === name }));
  const title = (path[0] === "jobs" && path[1]) || links.find(({ isCurrent }) => isCurrent)?.text;
  useEffect(() => {
    document.title = title ? `${title} · downpour` : "downpour";
  }, [title]);

  const page =
    who === null
      ? html`<${Login} />`
      : loaded(
          { data: site.data, error: isOnline ? (site.error ?? (who ? undefined : identity.error)) : undefined },
          (site) =>
            site && !isHomeless && html`<${Page} key=${path.slice(0, 2).join("/")} path=${path} site=${site} />`,
        );
  return html`
    <header class="top">
      <button type="button" class="skip" onClick=${() => main.current?.focus()}>${t("Skip to the content")}</button>
      <a class="brand" href="#/"><img src="ui/icon.svg" alt="" width="24" height="24" />downpour</a>
      ${navigation(t("Sections"), links, "pills grow")}
      <button type="button" class="plain" lang=${language.value === "en" ? "zh-CN" : "en"} onClick=${switchLanguage}>
        ${language.value === "en" ? "中文" : "English"}
      </button>
      ${theme.value === "dark" ? iconButton("light", t("Light theme"), switchTheme) : iconButton("dark", t("Dark theme"), switchTheme)}
      ${who?.name && html`<span class="faint" title=${who.role}>${who.name}</span>`}
      ${who?.name && html`<button type="button" onClick=${() => leaving.run(logOut)}>${t("Log out")}</button>`}
      ${who && !who.name && html`<button type="button" onClick=${() => setLoggingIn(true)}>${t("Log in")}</button>`}
    </header>
    <main class="stack ${isOnline ? "" : "offline"}" tabindex="-1" ref=${main}>
      ${!isOnline && html`<div class="outage">${notice("bad", t("The server does not answer. What you see is out of date; the page keeps trying."), "alert")}</div>`}
      ${failure(leaving.error)}
      ${page}
    </main>
    ${isLoggingIn && html`<${LoginDialog} onClose=${() => setLoggingIn(false)} />`}
  `;
}

/** @param {{ path: string[], site: Site }} props */
function Page({ path: [section, name, tab], site: { isCluster } }) {
  // Otherwise a fault would leave the last figures standing, as if they were live.
  const [fault] = useErrorBoundary(console.error);
  if (fault)
    return notice("bad", t("This page met a fault in downpour. Reload it. {error}", { error: String(fault) }), "alert");
  if (section === "jobs")
    return name ? html`<${JobPage} name=${name} tab=${tab} isCluster=${isCluster} />` : html`<${Jobs} />`;
  if (section === "editor") return html`<${Editor} tab=${name} job=${tab} isCluster=${isCluster} />`;
  if (section === "cluster" && isCluster) return html`<${ClusterPage} />`;
  if (section === "access" && may("admin")) return html`<${Access} />`;
  return empty(t("There is no such page."));
}

render(html`<${App} />`, document.body.appendChild(document.createElement("div")));
