// Keeps a live page up to date, and says so whenever it is not. Idiomorph changes only what differs, and knows
// elements by their ids, so scroll, focus, loaded pictures and a playing video all stay as they are.
"use strict";

const refreshMillis = 2000;
const timeoutMillis = 6000;
const main = document.getElementById("main");
const stale = document.getElementById("stale");
let shownAt = new Date();

// What is open, typed or ticked is the reader's.
const morphing = { callbacks: { beforeNodeMorphed: (node) => !node.matches?.("details, form, input") } };

// refresh brings the page up to date, or returns the reason why it cannot.
async function refresh() {
  let reply, fresh;
  try {
    const address = location.origin + location.pathname + location.search; // fetch refuses one with a password
    reply = await fetch(address, { signal: AbortSignal.timeout(timeoutMillis) });
    fresh = new DOMParser().parseFromString(await reply.text(), "text/html");
  } catch {
    return "The server cannot be reached.";
  }
  const content = fresh.getElementById("main");
  if (!content) return `The server cannot be reached: the answer was HTTP ${reply.status}.`;
  if (!reply.ok) return content.querySelector("h1").textContent + ".";
  if (!getSelection().isCollapsed) return "Updates wait while text is selected.";
  Idiomorph.morph(main, content, morphing);
  document.title = fresh.title;
  shownAt = new Date();
  return "";
}

function showStale(reason) {
  const text = reason && `${reason} This page is from ${shownAt.toLocaleTimeString()}, and is tried again by itself.`;
  if (stale.textContent !== text) stale.textContent = text; // a screen reader announces every write
  stale.hidden = !reason;
}

// nextTurn waits until a refresh is due, or the reader comes back to the tab.
function nextTurn() {
  return new Promise((resolve) => {
    setTimeout(resolve, refreshMillis);
    document.onvisibilitychange = resolve;
  });
}

async function keepLive() {
  showStale("");
  while (main.hasAttribute("data-live")) {
    await nextTurn();
    try {
      if (!document.hidden) showStale(await refresh());
    } catch (error) {
      showStale("The page's script failed.");
      reportError(error);
    }
  }
}

keepLive();

document.addEventListener("keydown", (event) => {
  if (event.key === "/" && !event.target.matches("input, select, textarea")) {
    event.preventDefault();
    document.getElementById("search")?.focus();
  }
});
