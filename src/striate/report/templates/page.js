// A click on a header sorts its table by that column; a second click reverses it. Empty cells stay last.
for (const button of document.querySelectorAll("th button")) {
  button.addEventListener("click", () => {
    const header = button.parentElement, body = header.closest("table").tBodies[0];
    const sign = header.getAttribute("aria-sort") === "ascending" ? -1 : 1;
    for (const other of header.parentElement.cells) other.removeAttribute("aria-sort");
    header.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    const text = (row) => row.cells[header.cellIndex].textContent;
    const number = (row) => parseFloat(text(row).replace("\u2212", "-").replace("<", ""));
    const words = new Intl.Collator("en", { numeric: true });
    const order = header.classList.contains("n")
      ? (a, b) => isNaN(number(a)) - isNaN(number(b)) || sign * (number(a) - number(b))
      : (a, b) => sign * words.compare(text(a), text(b));
    body.append(...[...body.rows].sort(order));
  });
}
