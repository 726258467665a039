// What asynqmon lacks: word of holds, a way to the console, a question before a costly click, and its true outcome.
(() => {
  // The worker's public address may have a path, which is then in this script's own.
  const prefix = document.currentScript.getAttribute("src").replace("/dashboard/sumeq.js", "");
  const root = `${location.origin}${prefix}/dashboard/`;
  const element = (tag, properties) => Object.assign(document.createElement(tag), properties);

  // A message belongs to the page on which it came up.
  let messagePage;
  const hide = () => document.getElementById("sumeq-message")?.remove();
  const show = (text, className = "alarm") => {
    hide();
    messagePage = location.href;
    document.body.append(element("div", { id: "sumeq-message", role: "alert", className, textContent: text, onclick: hide }));
  };

  const { open, send } = XMLHttpRequest.prototype;
  XMLHttpRequest.prototype.open = function (method, url, ...rest) {
    this.sumeqClick = method.toUpperCase() === "GET" ? null : { method: method.toUpperCase(), path: url.slice(url.indexOf("api/")) };
    return open.call(this, method, url, ...rest);
  };
  XMLHttpRequest.prototype.send = function (body) {
    if (!this.sumeqClick) return send.call(this, body);
    hide();
    click(this, body);
  };

  // ask puts a click's question, and returns its time. That is null after a no.
  async function ask({ method, path }, body) {
    try {
      const reply = await fetch(`${root}sumeq/ask/${path}?method=${method}`, { method: "POST", body });
      if (!reply.ok) throw new Error();
      const question = await reply.text();
      return !question || confirm(question) ? reply.headers.get("Sumeq-Asked-At") : null;
    } catch {
      show("The server or its Redis could not be reached, so nothing was done.");
      return null;
    }
  }

  // A second click while the first is under way shares its question, and so gets its outcome.
  const underWay = new Map();

  async function click(call, body) {
    const key = JSON.stringify([call.sumeqClick, body]);
    if (!underWay.has(key)) underWay.set(key, ask(call.sumeqClick, body));
    const askedAt = await underWay.get(key);
    if (!askedAt) {
      underWay.delete(key);
      return call.dispatchEvent(new Event("error"));
    }
    call.setRequestHeader("Sumeq-Asked-At", askedAt);
    call.addEventListener("loadend", () => {
      underWay.delete(key);
      showOutcome(call);
    });
    send.call(call, body);
  }

  function showOutcome(call) {
    const outcome = decodeURIComponent(call.getResponseHeader("Sumeq-Outcome") ?? "");
    const isJSON = (call.getResponseHeader("Content-Type") ?? "").includes("json");
    if (call.status === 0) show("No answer came from the server. Reload the page to see whether it was done.");
    else if (call.status >= 400) show("Refused: " + (isJSON ? JSON.parse(call.responseText).detail : call.responseText));
    else if (outcome) show(outcome, outcome.includes(" 0 refused") ? "" : "alarm");
  }

  // "Search by ID" knows only tasks' ids.
  addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.target.placeholder !== "Search by ID") return;
    event.stopPropagation();
    const queue = decodeURIComponent(location.pathname.split("/queues/")[1]);
    location.href = `${root}sumeq/find?${new URLSearchParams({ queue, q: event.target.value })}`;
  }, true);

  // The first line of a payload is its request's id.
  function linkRows() {
    for (const payload of document.querySelectorAll("pre")) {
      const [id, ...rest] = payload.textContent.split("\n");
      if (!location.pathname.includes("/queues/sume-") || rest.length === 0 || id === "{") continue;
      const href = `${prefix}/console/requests/` + encodeURIComponent(id);
      const link = payload.parentNode.querySelector(".sumeq-link") ??
        payload.parentNode.appendChild(element("a", { className: "sumeq-link", textContent: "Open the request", onclick: (event) => event.stopPropagation() }));
      if (link.getAttribute("href") !== href) link.href = href;
    }
    // The demo's embedded Redis does not say when it last saved.
    for (const figure of document.querySelectorAll("h5")) {
      if (figure.textContent.includes("NaN")) figure.firstChild.nodeValue = "not reported";
    }
  }

  addEventListener("DOMContentLoaded", async () => {
    new MutationObserver(() => {
      linkRows();
      if (location.href !== messagePage) hide();
    }).observe(document.body, { childList: true, characterData: true, subtree: true });
    const banner = document.body.appendChild(element("a", { id: "sumeq-banner", href: `${prefix}/console/` }));
    for (;;) {
      const text = await fetch(root + "sumeq/banner").then((reply) => (reply.ok ? reply.text() : Promise.reject())).catch(() => "The server cannot be reached.");
      banner.textContent = `${text} Open the console`.trim();
      banner.className = text ? "alarm" : "";
      await new Promise((resolve) => setTimeout(resolve, 3000));
    }
  });
})();
