// Helps with the forms that lead to a question: a review's ticks, and a request's input. Both work without it.
"use strict";

{
  const ticks = () => [...document.querySelectorAll(".take input")];

  const showCount = () => {
    const output = document.querySelector("#ticked output");
    if (output) output.textContent = `${ticks().filter((tick) => tick.checked).length} ticked`;
  };
  document.addEventListener("change", showCount);
  addEventListener("pageshow", showCount);

  document.addEventListener("click", (event) => {
    if (!event.target.matches("#ticked [name=all]")) return;
    const some = ticks().some((tick) => !tick.checked);
    for (const tick of ticks()) tick.checked = some;
    showCount();
  });

  // Left and right go from take to take, and up and down from request to request.
  document.addEventListener("keydown", (event) => {
    const step = { ArrowLeft: -1, ArrowUp: -1, ArrowRight: 1, ArrowDown: 1 }[event.key];
    if (!step || event.altKey || event.metaKey || !event.target.matches(".take input")) return;
    event.preventDefault();
    const sideways = event.key === "ArrowLeft" || event.key === "ArrowRight";
    const inOrder = step > 0 ? ticks() : ticks().reverse();
    const next = inOrder.slice(inOrder.indexOf(event.target) + 1)
      .find((tick) => sideways || tick.closest("li") !== event.target.closest("li"));
    const tick = sideways ? next : next?.closest("li").querySelector(".take input");
    tick?.focus({ preventScroll: true });
    tick?.closest("figure").scrollIntoView({ block: "nearest" });
  });

  // Whoever answers a question with no finds the form as it was.
  const here = location.pathname + location.search;
  document.addEventListener("submit", (event) => {
    if (!event.target.matches("#ticked, .correction")) return;
    const form = new FormData(event.target);
    sessionStorage.draft = JSON.stringify({ page: form.get("from"), ids: form.getAll("id"), input: form.get("input") });
  });
  const draft = JSON.parse(sessionStorage.draft ?? "null");
  if (!location.pathname.includes("/questions/")) sessionStorage.removeItem("draft");
  if (draft && here.endsWith(draft.page) && document.referrer.includes("/questions/")) {
    for (const tick of ticks()) tick.checked = draft.ids.includes(tick.value);
    for (const field of document.querySelectorAll(".correction textarea")) field.value = draft.input;
  }
}
