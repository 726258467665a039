// Refreshes a live page in place, so that scroll, focus, typing and a playing video all stay as they are.
"use strict";

const refreshMillis = 2000;
const timeoutMillis = 6000;
const main = document.getElementById("main");
const lost = document.getElementById("lost");
let shownAt = new Date();

const keyOf = (node) => `${node.nodeName} ${node.dataset?.key ?? ""}`;

// patch makes a node like a fresh one, and changes only what differs.
function patch(node, fresh) {
  if (node.nodeType !== Node.ELEMENT_NODE) {
    if (node.nodeValue !== fresh.nodeValue) node.nodeValue = fresh.nodeValue;
    return;
  }
  if (node.nodeName === "DETAILS") return; // what is open, and what is typed there, is the reader's
  for (const name of node.getAttributeNames()) {
    if (!fresh.hasAttribute(name)) node.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  }

  const unused = Map.groupBy(node.childNodes, keyOf);
  const children = [...fresh.childNodes].map((child) => {
    const old = unused.get(keyOf(child))?.shift();
    if (old) patch(old, child);
    return old ?? child;
  });
  for (const gone of [...unused.values()].flat()) gone.remove();
  // A moved element would lose the focus, so the others are put around those that are in order already.
  let next = node.firstChild;
  for (const child of children) {
    while (child.parentNode === node && next !== child && next.nodeType !== Node.ELEMENT_NODE) next = next.nextSibling;
    if (child === next) next = next.nextSibling;
    else node.insertBefore(child, next);
  }
}

function warn(text) {
  const message = text && `${text} This page is from ${shownAt.toLocaleTimeString()}, and is tried again by itself.`;
  if (lost.textContent !== message) lost.textContent = message;
  lost.hidden = !text;
}

async function refresh() {
  let reply, fresh;
  try {
    reply = await fetch(location.origin + location.pathname + location.search, { signal: AbortSignal.timeout(timeoutMillis) });
    fresh = new DOMParser().parseFromString(await reply.text(), "text/html");
  } catch {
    return warn("The server cannot be reached.");
  }
  const content = fresh.getElementById("main");
  if (!content) return warn(`The server cannot be reached: the answer was HTTP ${reply.status}.`);
  if (!reply.ok) return warn(content.querySelector("h1").textContent + ".");
  shownAt = new Date();
  warn("");
  document.title = fresh.title;
  if (getSelection().isCollapsed) patch(main, content); // the reader may be copying something
}

(async () => {
  while (main.hasAttribute("data-live")) {
    await new Promise((resolve) => setTimeout(resolve, refreshMillis));
    if (!document.hidden) await refresh();
  }
})();

document.addEventListener("keydown", (event) => {
  if (event.key === "/" && !event.target.matches("input, select")) {
    event.preventDefault();
    document.getElementById("search").focus();
  }
});
