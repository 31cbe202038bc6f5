for (const button of document.querySelectorAll("th button")) {
  button.addEventListener("click", () => {
    const heading = button.parentElement;
    const body = heading.closest("table").tBodies[0];
    const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
    for (const other of heading.parentElement.cells) other.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    const text = (row) => row.cells[heading.cellIndex].textContent.trim();
    const value = (row) => parseFloat(text(row).replace("−", "-").replaceAll(",", ""));
    const compare = heading.classList.contains("number")
      ? (a, b) => isNaN(value(a)) - isNaN(value(b)) || sign * (value(a) - value(b))
      : (a, b) => sign * text(a).localeCompare(text(b), "en", { numeric: true });
    body.append(...[...body.rows].sort(compare));
  });
}
