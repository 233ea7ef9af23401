// The frame of the console: which page is shown, and who is signed in.

import { explain, poll } from "./actions.js";
import { credential, list } from "./api.js";
import { byID, fill } from "./dom.js";
import { approvalsPage } from "./pages/approvals.js";
import { artifactsPage } from "./pages/artifacts.js";
import { catalogPage } from "./pages/catalog.js";
import { sandboxPage } from "./pages/sandbox.js";
import { sandboxesPage } from "./pages/sandboxes.js";
import { signInPage } from "./pages/signin.js";
import { empty, refreshTimes } from "./widgets.js";

/** @type {Map<string, (view: HTMLElement, signal: AbortSignal, ...rest: string[]) => unknown>} */
const pages = new Map(Object.entries({
  sandboxes: (view, signal, id, ...rest) => (id ? sandboxPage(view, signal, id, ...rest) : sandboxesPage(view, signal)),
  approvals: approvalsPage,
  artifacts: artifactsPage,
  catalog: catalogPage,
}));

const view = byID("view");
let leaving = new AbortController();
let signingIn = false;

/** Ends all that the last page was doing, and returns the signal of the next. */
function turnPage() {
  leaving.abort();
  leaving = new AbortController();
  fill(view);
  fill(byID("notices"));
  byID("sign-out").hidden = !credential.get();
  return leaving.signal;
}

async function route() {
  const signal = turnPage();
  signingIn = false;
  const [name, ...rest] = location.hash.replace(/^#\/?/, "").split("/");
  const section = name || "sandboxes";
  for (const link of document.querySelectorAll(".bar nav a")) {
    link.ariaCurrent = link.getAttribute("href") === `#/${section}` ? "page" : null;
  }
  countPending(signal);
  try {
    const page = pages.get(section);
    if (!page) throw new Error("the console has no such page; choose one above");
    await page(view, signal, ...rest);
  } catch (error) {
    if (!signal.aborted) fill(view, empty("This page can't be shown", explain(error)));
  }
}

/** @param {AbortSignal} signal */
function countPending(signal) {
  const count = byID("pending");
  const refresh = poll(signal, 5000, null, async () => {
    const { items, more } = await list("approvals?state=pending", 99, signal);
    fill(count, `${items.length}${more ? "+" : ""}`);
    count.hidden = items.length === 0;
  });
  addEventListener("decided", refresh, { signal });
}

addEventListener("unauthenticated", () => {
  if (signingIn) return;
  signingIn = true;
  const refused = Boolean(credential.get());
  credential.forget();
  turnPage();
  byID("pending").hidden = true;
  signInPage(view, refused, route);
});
addEventListener("hashchange", () => {
  route();
  view.focus({ preventScroll: true });
});
byID("sign-out").addEventListener("click", () => {
  credential.forget();
  route();
});
setInterval(refreshTimes, 20_000);
route();
