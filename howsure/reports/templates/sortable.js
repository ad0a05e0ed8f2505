// A click on a column's heading sorts its table, and a second click turns it round.
document.addEventListener("click", ({ target }) => {
  const heading = target.closest(".sortable thead th");
  if (!heading) return;
  const rising = heading.getAttribute("aria-sort") !== "ascending", body = heading.closest("table").tBodies[0];
  for (const other of heading.parentElement.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", rising ? "ascending" : "descending");
  const compare = (a, b) => ("value" in a.dataset ? a.dataset.value - b.dataset.value : a.textContent.localeCompare(b.textContent, undefined, { numeric: true }));
  body.append(...[...body.rows].sort((a, b) => (rising ? 1 : -1) * compare(a.cells[heading.cellIndex], b.cells[heading.cellIndex])));
});
