const WIDEST_ON_PAPER = 9;  // columns
const enlarged = document.getElementById("enlarged");

// Each cell is given its heading, which it shows where the table is too wide for its columns.
for (const table of document.querySelectorAll("table:has(thead)")) {
  const headings = [...table.tHead.rows[0].cells].map(cell => cell.textContent);
  table.classList.toggle("wide", headings.length > WIDEST_ON_PAPER);
  for (const row of table.tBodies[0].rows) {
    [...row.cells].forEach((cell, column) => { cell.dataset.label = headings[column]; });
  }
}

// A name may wrap after a separator. Only a very long word breaks anywhere else.
for (const cell of document.querySelectorAll("td.text")) {
  cell.classList.toggle("unbroken", /[^\s_:=/]{25}/.test(cell.textContent));
  const text = (cell.querySelector("a") ?? cell).firstChild;
  if (text?.nodeType !== Node.TEXT_NODE) continue;
  text.replaceWith(...text.data.split(/(?<=[_:=/])(?!:)/).flatMap(part => [part, document.createElement("wbr")]));
}

function sortBy(heading) {
  const body = heading.closest("table").tBodies[0], sign = heading.ariaSort === "ascending" ? -1 : 1;
  for (const other of heading.parentNode.cells) other.ariaSort = null;
  heading.ariaSort = sign > 0 ? "ascending" : "descending";
  const keyed = [...body.rows].map(row => {
    const cell = row.cells[heading.cellIndex], text = cell.dataset.sort ?? cell.textContent.trim();
    return {row, text, number: parseFloat(text), missing: text === "–"};
  });
  const numeric = keyed.every(key => key.missing || !isNaN(key.number));
  const order = (a, b) => numeric ? a.number - b.number : a.text.localeCompare(b.text, "en", {numeric: true});
  keyed.sort((a, b) => a.missing - b.missing || sign * order(a, b) || 0);
  body.append(...keyed.map(key => key.row));
}

const plain = text => text.toLowerCase().replaceAll("_", " ").trim();

// The controls stand just before their table. A row goes by its first cell and its first text cell, which may link to a card.
function filter(control) {
  const controls = control.closest(".filter"), name = plain(controls.querySelector("input").value);
  const verdict = controls.querySelector("select")?.value;
  const rows = [...controls.nextElementSibling.querySelector("tbody").rows];
  for (const row of rows) {
    const named = row.querySelector("td.text"), link = named.querySelector("a");
    const hasVerdict = !verdict || row.querySelector(".verdict").textContent === verdict;
    row.hidden = !hasVerdict || ![row.cells[0], named].some(cell => plain(cell.textContent).includes(name));
    if (link) document.getElementById(link.hash.slice(1)).hidden = row.hidden;
  }
  const count = controls.querySelector("output");
  if (count) count.value = `${rows.filter(row => !row.hidden).length} of ${rows.length}`;
}

function enlarge(image, ratio, name, least = 0) {
  const picture = enlarged.querySelector("i");
  const width = `max(${least}px, min(86vw, ${72 * ratio}vh))`;  // a wide figure scrolls on a phone
  picture.style.cssText = `background-image: ${image}; aspect-ratio: ${ratio}; width: ${width}`;
  picture.ariaLabel = enlarged.querySelector("p").textContent = name;
  enlarged.showModal();
}

function follow(link, event) {
  const target = document.getElementById(link.hash.slice(1)), closed = target.closest("details");
  target.hidden = false;
  if (closed) closed.open = true;
  if (location.protocol === "about:") {  // in a notebook's frame, the link would load the notebook itself
    event.preventDefault();
    target.scrollIntoView();
  }
}

document.addEventListener("click", event => {
  const nearest = selector => event.target.closest(selector);
  const heading = nearest("th:has(button)"), example = nearest(".example")?.querySelector("i");
  const figure = nearest("figure img"), link = nearest("a[href^='#']");
  if (heading) sortBy(heading);
  if (example) enlarge(getComputedStyle(example).backgroundImage, 1, example.title);
  if (figure) enlarge(`url("${figure.src}")`, figure.naturalWidth / figure.naturalHeight, figure.alt, figure.naturalWidth / 2);
  if (link) follow(link, event);
  if (nearest("#enlarged") && !nearest("p")) enlarged.close();
});
document.addEventListener("input", event => filter(event.target));
// After Back, the browser fills the filters in again, without an input event.
addEventListener("pageshow", () => setTimeout(() => {
  for (const control of document.querySelectorAll(".filter :is(input, select)")) if (control.value) filter(control);
}));

let openedForPrint = [];
addEventListener("beforeprint", () => {
  openedForPrint = [...document.querySelectorAll("details:not([open])")];
  for (const details of openedForPrint) details.open = true;
});
addEventListener("afterprint", () => {
  for (const details of openedForPrint) details.open = false;
});
