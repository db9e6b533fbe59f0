// Draws the review page from its state. Nothing here changes an answer.
const WORDS = {present: "present", absent: "absent", unsure: "can't tell"};
const narrow = matchMedia("(max-width: 800px)");
const drawn = {standing: null, enlarged: null};  // what the costlier parts were last drawn from

// ---- The concepts and their verdicts

function badgeOf(concept) {
  const words = {dropped: "dropped", undecided: `${concept.verdict}, undecided`}[concept.state] ?? concept.verdict;
  const badge = element("span", {className: "verdict", textContent: words ?? (concept.answered || "")});
  badge.dataset.verdict = concept.verdict ?? "";
  return badge;
}

const buttonFor = concept => element("button", {textContent: concept.name, onclick: () => showConcept(concept.number)});

// The button at the same place keeps the focus.
function replaceButtons(list, items) {
  const buttons = () => [...list.querySelectorAll("button")], focused = buttons().indexOf(document.activeElement);
  list.replaceChildren(...items);
  buttons()[focused]?.focus();
}

function renderList() {
  replaceButtons(byId("concepts"), state.standing.concepts.map(concept => {
    const button = buttonFor(concept);
    button.append(badgeOf(concept));
    button.setAttribute("aria-current", concept === shownConcept());
    return button;
  }));
  byId("left").textContent = byId("cost").textContent = state.standing.cost;
  byId("so-far").hidden = !state.standing.maySeeReport;
}

function renderSummary() {
  const counts = {};
  replaceButtons(byId("summary"), state.standing.concepts.map(concept => {
    const item = element("li"), badge = badgeOf(concept), kind = concept.verdict ? badge.textContent : "open";
    counts[kind] = (counts[kind] ?? 0) + 1;
    item.append(buttonFor(concept), " ", badge, element("p", {textContent: concept.reason ?? ""}));
    return item;
  }));
  byId("tally").textContent = Object.entries(counts).map(([kind, count]) => `${count} ${kind}`).join("; ") + ".";
}

function renderDone() {
  const {done, maySeeReport} = state.standing;
  document.querySelector("#done h1").textContent = done ? "The review is done" : "New answers have raised more questions";
  byId("more").hidden = done;
  byId("writing").hidden = !state.isWriting;
  byId("results").hidden = state.isWriting || !maySeeReport;
}

function focusOnReport() {
  if (document.activeElement.matches("#done h1")) byId("report").focus();
}

// ---- A grid

function mark(holder, answer) {
  if (answer) holder.dataset.answer = answer; else delete holder.dataset.answer;
  for (const button of holder.querySelectorAll(".answers button")) button.setAttribute("aria-pressed", button.value === answer);
}

function noteOn(tile) {
  if (!tile.isReadable) return "This image can't be read, so it is skipped.";
  if (!isShown(tile)) return "This image hasn't loaded. If you go on, it is skipped.";
  return state.lost.has(tile.draw) ? "Your last answer was not saved." : "";
}

function renderTile(tile, position) {
  const node = byId("grid").children[position], frame = node.querySelector(".frame");
  mark(node, answerOf(tile));
  node.classList.toggle("current", tile === state.cursor);
  node.classList.toggle("saving", Boolean(pendingChange(tile)));
  node.tabIndex = tile === (state.cursor ?? tiles().at(-1)) ? 0 : -1;
  node.querySelector("p").textContent = noteOn(tile);
  node.querySelector(".answers").hidden = frame.hidden = !isShown(tile);
  node.querySelector(".retry").hidden = isShown(tile) || !tile.isReadable;
  if (tile.image && frame.firstChild !== tile.image) frame.replaceChildren(tile.image);
}

function renderGrid() {
  const concept = shownConcept(), left = tiles().filter(isWaiting).length;
  tiles().forEach(renderTile);
  byId("view").value = state.grid.view;
  byId("outcome").hidden = !concept.verdict;
  byId("outcome").replaceChildren(badgeOf(concept), " ", concept.reason ?? "");
  byId("invisible").textContent = concept.state === "dropped" ? "This can be seen after all" : "This can't be seen in images";
  byId("count").textContent = left ? `${left} of ${tiles().length} left` : "";
  byId("rest").disabled = !left;
  byId("next").disabled = !mayGoOn();
  byId("undo").disabled = !state.undoable.length;
}

function buildGrid() {
  const {grids} = state.grid;
  const byNumber = Array.from({length: grids}, (_, number) => new Option(`Grid ${number + 1} of ${grids}`, number));
  const byAnswer = Object.entries(WORDS).map(([answer, words]) => new Option(`All that you called ${words}`, answer));
  byId("view").replaceChildren(...byNumber, ...byAnswer);
  byId("name").textContent = shownConcept().name;
  byId("empty").hidden = tiles().length > 0;
  byId("grid").replaceChildren(...tiles().map((tile, position) => {
    const node = byId("tile").content.firstElementChild.cloneNode(true);
    node.dataset.draw = tile.draw;
    node.setAttribute("aria-label", `Image ${position + 1}`);
    return node;
  }));
}

const cursorNode = () => byId("grid").children[tiles().indexOf(state.cursor)];

function cursorIsInView() {
  const {top, bottom} = cursorNode().getBoundingClientRect(), middle = (top + bottom) / 2;
  return Boolean(state.enlarged) || (middle > header.getBoundingClientRect().bottom && middle < innerHeight - coveredBelow());
}

function focusOnCursor(scrolls = true) {
  if (state.screen !== "judging" || state.enlarged) return;
  (cursorNode() ?? byId("next")).focus({preventScroll: true});
  if (scrolls) cursorNode()?.scrollIntoView({block: "nearest"});
}

// ---- One image, enlarged

async function showHistory(tile) {
  await queue;
  const entries = await post(`history/${tile.draw}`);
  const said = ({answer, time}) => (WORDS[answer] ?? "taken back") + (time ? ` (${new Date(time).toLocaleString()})` : "");
  if (tile === state.cursor && entries.length) byId("history").textContent = `Your answers: ${entries.map(said).join("; ")}`;
}

// The grid's image stands in until the large one has come, so the dialog never shows another or none.
function fillLens(tile) {
  const position = `${tiles().indexOf(tile) + 1} of ${tiles().length}`;
  byId("asked").replaceChildren(`Image ${position}: does it show `, element("b", {textContent: shownConcept().name}), "?");
  byId("history").textContent = noteOn(tile);
  byId("lens").replaceChildren();
  if (!isShown(tile)) return;
  const small = byId("lens").appendChild(tile.image.cloneNode());
  const large = element("img", {alt: "The image, enlarged", onload: () => small.replaceWith(large), src: address(`large/${tile.draw}`)});
  showHistory(tile).catch(warn);
}

function renderLarge() {
  const dialog = byId("large"), {enlarged, cursor} = state;
  if (Boolean(enlarged) !== dialog.open) {
    (enlarged ? dialog : document.body).append(byId("messages"));  // a dialog covers everything else
    if (enlarged) dialog.showModal(); else dialog.close();
  }
  if (enlarged && enlarged !== drawn.enlarged) fillLens(cursor);
  drawn.enlarged = enlarged;
  byId("lens").classList.toggle("closer", Boolean(enlarged?.isCloser));
  if (enlarged) mark(dialog, answerOf(cursor));
}

// `x` and `y` are shares of the whole image's frame.
function centreLensOn(x, y) {
  const lens = byId("lens");
  lens.scrollTo(x * lens.scrollWidth - lens.clientWidth / 2, y * lens.scrollHeight - lens.clientHeight / 2);
}

// ---- The whole page

function askWhether(name) {
  byId("taken").hidden = false;
  for (const place of byId("taken").querySelectorAll("b")) place.textContent = name;
}

function render() {
  if (JSON.stringify(state.standing) !== drawn.standing) {
    drawn.standing = JSON.stringify(state.standing);
    renderList();
    renderSummary();
  }
  if (state.screen === "judging") renderGrid();
  if (state.screen === "done") renderDone();
  renderLarge();
}

function enterScreen() {
  for (const name of ["start", "judging", "done"]) byId(name).hidden = name !== state.screen;
  if (narrow.matches) byId("list").open = false;
  if (state.grid) buildGrid(); else byId("grid").replaceChildren();
  drawn.standing = null;
  render();
  scrollTo(0, 0);
  if (state.grid) focusOnCursor(); else document.querySelector("#done h1").focus();
}

// The bars that stay on the screen must never cover the image that has the focus.
const header = document.querySelector("header"), footer = document.querySelector("footer");
const coveredBelow = () => getComputedStyle(footer).position === "sticky" ? footer.offsetHeight : 0;
const bars = new ResizeObserver(() => {
  document.documentElement.style.scrollPadding = `${header.offsetHeight}px 0 ${coveredBelow()}px`;
  document.documentElement.style.setProperty("--footer", `${footer.offsetHeight}px`);
});
bars.observe(header);
bars.observe(footer);
(narrow.onchange = () => { byId("list").open = !narrow.matches; })();
