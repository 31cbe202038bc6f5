// What every page can do: sort tables, show that they scroll, enlarge pictures, and print.

function sortBy(heading) {
  const body = heading.closest("table").tBodies[0];
  const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  for (const other of heading.parentElement.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  const text = (row) => row.cells[heading.cellIndex].textContent.trim();
  const value = (row) => parseFloat(text(row).replace("−", "-").replace(/[,<>]/g, ""));
  const compare = heading.classList.contains("number")
    ? (a, b) => isNaN(value(a)) - isNaN(value(b)) || sign * (value(a) - value(b))
    : (a, b) => sign * text(a).localeCompare(text(b), "en", { numeric: true });
  body.append(...[...body.rows].sort(compare));
}

for (const button of document.querySelectorAll("th button")) {
  button.addEventListener("click", () => sortBy(button.parentElement));
}

const overflowWatcher = new ResizeObserver((entries) => {
  for (const { target } of entries) {
    const overflows = target.scrollWidth > target.clientWidth + 1;
    target.previousElementSibling.classList.toggle("shown", overflows);
  }
});
for (const box of document.querySelectorAll(".cue + .scroll")) overflowWatcher.observe(box);

// Pictures that name a layer open in the slice viewer instead.
for (const button of document.querySelectorAll(".slices button:not([data-layer])")) {
  button.addEventListener("click", () => button.parentElement.classList.toggle("enlarged"));
}

addEventListener("beforeprint", () => {
  const closed = document.querySelectorAll("details:not([open])");
  const show = (open) => closed.forEach((details) => (details.open = open));
  show(true);
  addEventListener("afterprint", () => show(false), { once: true });
});

document.querySelector("#print-summary")?.addEventListener("click", () => {
  const only = (wanted) => document.body.classList.toggle("summary-only", wanted);
  only(true);
  addEventListener("afterprint", () => only(false), { once: true });
  print();
});
