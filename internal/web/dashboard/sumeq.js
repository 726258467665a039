// What asynqmon lacks: word of holds, a way to the console, a question before a costly click, and its true outcome.
(() => {
  const root = location.origin + "/dashboard/";
  const element = (tag, properties) => Object.assign(document.createElement(tag), properties);

  const show = (text) => {
    const box = element("div", { id: "sumeq-message", role: "alert", textContent: text, onclick: () => box.remove() });
    document.body.append(box);
  };

  const { open, send } = XMLHttpRequest.prototype;
  XMLHttpRequest.prototype.open = function (method, url, ...rest) {
    this.sumeqClick = method.toUpperCase() === "GET" ? null : { method: method.toUpperCase(), path: url.slice(url.indexOf("api/")) };
    return open.call(this, method, url, ...rest);
  };
  XMLHttpRequest.prototype.send = function (body) {
    if (!this.sumeqClick) return send.call(this, body);
    document.getElementById("sumeq-message")?.remove();
    click(this, body);
  };

  async function click(call, body) {
    const drop = () => call.dispatchEvent(new Event("error"));
    try {
      const reply = await fetch(`${root}sumeq/ask/${call.sumeqClick.path}?method=${call.sumeqClick.method}`, { method: "POST", body });
      if (!reply.ok) throw new Error();
      const question = await reply.text();
      if (question && !confirm(question)) return drop();
    } catch {
      show("The server or its Redis could not be reached, so nothing was done.");
      return drop();
    }
    call.addEventListener("loadend", () => {
      if (call.status === 0) return show("No answer came from the server. Reload the page to see whether it was done.");
      const isJSON = (call.getResponseHeader("Content-Type") ?? "").includes("json");
      const reply = isJSON ? JSON.parse(call.responseText) : { message: call.responseText };
      const text = reply.message || reply.detail;
      if (text) show(call.status < 400 ? text : "Refused: " + text);
    });
    send.call(call, body);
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
      const href = "/console/requests/" + encodeURIComponent(id);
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
    new MutationObserver(linkRows).observe(document.body, { childList: true, characterData: true, subtree: true });
    const banner = document.body.appendChild(element("a", { id: "sumeq-banner", href: "/console/" }));
    for (;;) {
      const text = await fetch(root + "sumeq/banner").then((reply) => (reply.ok ? reply.text() : Promise.reject())).catch(() => "The server cannot be reached.");
      banner.textContent = `${text} Open the console`.trim();
      banner.className = text ? "alarm" : "";
      await new Promise((resolve) => setTimeout(resolve, 3000));
    }
  });
})();
