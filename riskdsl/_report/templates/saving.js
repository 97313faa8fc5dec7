// Saves a table as CSV, or a plot as an SVG file that needs no page around it, and marks those that are cut off.

const FIGURE = String.raw`-?\d[\d,]*(\.\d+)?(e[+-]\d+)?%?`;
const ONE_FIGURE = new RegExp(`^${FIGURE}$`);
const FIGURES = new RegExp(`^${FIGURE}(( to | \\(| \\[)${FIGURE}[)\\]]?)+$`);

// A spreadsheet would run a cell that starts like a formula, so only a number may start with a hyphen.
function csvCell(cell) {
  let text = cell.firstChild?.textContent.trim() ?? "";
  if (ONE_FIGURE.test(text)) text = cell.matches(".left") ? text : text.replaceAll(",", "");
  else if (FIGURES.test(text) && !cell.matches(".left")) text = text.replace(/(?<!e)-/g, "\u2212");
  else if (text === "-" && !cell.matches(".left")) text = "";
  else if (/^[=+\-@]/.test(text)) text = `'${text}`;
  return /[",;\t\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

function csvOf(figure) {
  // A wide table is set in parts, which each repeat its first column.
  const parts = [...figure.querySelectorAll("table")];
  const cellsOf = place => parts.flatMap((part, index) => [...part.rows[place].cells].slice(index ? 1 : 0));
  const lines = [...parts[0].rows].map((_, place) => cellsOf(place).map(csvCell).join(",") + "\r\n");
  // Without the byte order mark, Excel does not read the file as UTF-8.
  return new Blob(["\ufeff", ...lines], { type: "text/csv" });
}

function svgOf(figure) {
  const svg = figure.querySelector("svg").cloneNode(true);
  const title = document.createElementNS(svg.namespaceURI, "title");
  title.textContent = figure.querySelector("figcaption span").textContent;
  svg.prepend(title);
  return new Blob([new XMLSerializer().serializeToString(svg)], { type: "image/svg+xml" });
}

for (const button of document.querySelectorAll("[data-save]")) {
  button.addEventListener("click", () => {
    const name = button.dataset.save;
    const file = (name.endsWith(".csv") ? csvOf : svgOf)(button.closest("figure"));
    Object.assign(document.createElement("a"), { href: URL.createObjectURL(file), download: name }).click();
  });
}

const widths = new ResizeObserver(entries => entries.forEach(
  ({ target }) => requestAnimationFrame(() => target.classList.toggle("clipped", target.scrollWidth > target.clientWidth + 1))));
document.querySelectorAll(".scroll").forEach(frame => widths.observe(frame));
