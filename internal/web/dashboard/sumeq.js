// asynqmon shows nothing when a button is refused, and asks nothing before a bulk action.
(() => {
  const show = (text) => {
    document.getElementById("sumeq-message")?.remove();
    const box = document.createElement("div");
    box.id = "sumeq-message";
    box.setAttribute("role", "alert");
    box.textContent = text;
    box.onclick = () => box.remove();
    document.body.append(box);
  };
  const questions = {
    delete_all: "Delete all of these tasks? Requests that have no job yet are canceled.",
    cancel_all: "Cancel all of these requests?",
    run_all: "Run all of these tasks now? Each request may buy its job.",
  };

  const { open, send } = XMLHttpRequest.prototype;
  XMLHttpRequest.prototype.open = function (method, url, ...rest) {
    this.sumeqAction = method.toUpperCase() === "GET" ? null : String(url).split(":").pop();
    return open.call(this, method, url, ...rest);
  };
  XMLHttpRequest.prototype.send = function (body) {
    if (this.sumeqAction === null) return send.call(this, body);
    document.getElementById("sumeq-message")?.remove();
    const question = questions[this.sumeqAction];
    if (question && !confirm(question)) return void this.dispatchEvent(new Event("error"));
    this.addEventListener("load", () => {
      const isJSON = (this.getResponseHeader("Content-Type") ?? "").includes("json");
      const reply = isJSON ? JSON.parse(this.responseText) : { message: this.responseText };
      const text = reply.message || reply.detail;
      if (text) show(this.status < 400 ? text : "Refused: " + text);
    });
    return send.call(this, body);
  };
})();
