const WORDS = {present: "present", absent: "absent", unsure: "can't tell"};
const FIRST_PASS = 4;  // grids
let grid = null, undoSteps = [], chosenConcept = null, reportIsOutdated = false, standingRequests = 0;

const tiles = () => [...byId("grid").children];
const isOnScreen = tile => tile.querySelector("img")?.naturalWidth > 0;
const isWaiting = tile => !tile.dataset.answer && !tile.dataset.others && tile.querySelector("img");
const theRest = () => tiles().filter(tile => !tile.dataset.answer && isOnScreen(tile));
const currentTile = () => tiles().find(tile => tile.tabIndex === 0);
const shownConcept = () => standing.concepts.find(concept => concept.number === grid?.concept);
const element = (tag, properties) => Object.assign(document.createElement(tag), properties);

// ---- The list of concepts and their verdicts

function setBadge(badge, concept) {
  const words = {dropped: "dropped", undecided: `${concept.verdict}, undecided`}[concept.state] ?? concept.verdict;
  badge.dataset.verdict = concept.verdict ?? "";
  badge.textContent = words ?? (concept.answered || "");
  return badge;
}

const badgeOf = concept => setBadge(element("span", {className: "verdict"}), concept);

function buttonFor(concept) {
  const open = () => { chosenConcept = concept.number; return show({concept: concept.number}); };
  return element("button", {textContent: concept.name, onclick: () => changeScreen(open)});
}

function showList() {
  const focused = [...byId("concepts").children].indexOf(document.activeElement);
  byId("concepts").replaceChildren(...standing.concepts.map(concept => {
    const button = buttonFor(concept);
    button.append(badgeOf(concept));
    button.ariaCurrent = concept === shownConcept();
    return button;
  }));
  byId("concepts").children[focused]?.focus();
  byId("left").textContent = byId("cost").textContent = standing.cost;
}

function showStanding() {
  showList();
  if (!grid) return;
  const concept = shownConcept();
  byId("outcome").hidden = !concept.verdict;
  setBadge(byId("outcome").firstChild, concept);
  byId("reason").textContent = concept.reason ?? "";
  byId("invisible").textContent = concept.state === "dropped" ? "This can be seen after all" : "This can't be seen in images";
  showCount();
}

// It doesn't wait its turn, so that answering goes on meanwhile.
async function followAnswers() {
  const request = ++standingRequests, found = await post("standing");
  if (request !== standingRequests) return;
  standing = found;
  showStanding();
  if (reportIsOutdated && standing.hasReport) {
    reportIsOutdated = false;
    await post("report");
  }
}

// ---- A grid

function mark(holder, answer) {
  if (answer) holder.dataset.answer = answer; else delete holder.dataset.answer;
  for (const button of holder.querySelectorAll(".answers button")) button.ariaPressed = button.value === answer;
}

function showCount() {
  const left = tiles().filter(isWaiting).length;
  byId("count").textContent = left ? `${left} of ${tiles().length} left` : "";
  byId("rest").disabled = !tiles().some(tile => !tile.dataset.answer && tile.querySelector("img"));
  byId("next").disabled = left > 0 && shownConcept().state !== "dropped";
  byId("undo").disabled = !undoSteps.length;
}

function tileOf({draw, answer, others, skipped}, position) {
  const tile = byId("tile").content.firstElementChild.cloneNode(true), note = tile.querySelector("p");
  Object.assign(tile.dataset, {draw, others: others.join(", ")});
  tile.ariaLabel = `Image ${position + 1}`;
  mark(tile, answer);
  if (skipped) {
    note.textContent = "This image can't be read, so it is skipped.";
    tile.replaceChildren(note);
  } else {
    note.textContent = others.length ? `Answered by ${tile.dataset.others}` : "";
    tile.querySelector("img").src = address(`image/${draw}`);
  }
  return tile;
}

function focusOn(tile, stays) {
  tile.focus({preventScroll: true});
  if (!stays) tile.scrollIntoView({block: "nearest"});
}

function choose(tile, stays = false) {
  if (!tile) return;
  for (const other of tiles()) other.tabIndex = other === tile ? 0 : -1;
  if (byId("large").open) showLarge(); else focusOn(tile, stays);
}

function showViews() {
  const grids = Array.from({length: grid.grids}, (_, number) => new Option(`Grid ${number + 1} of ${grid.grids}`, number));
  const byAnswer = Object.entries(WORDS).map(([answer, words]) => new Option(`All that you called ${words}`, answer));
  byId("view").replaceChildren(...grids, ...byAnswer);
  byId("view").value = grid.view;
}

async function showGrid() {
  byId("name").textContent = shownConcept().name;
  byId("grid").replaceChildren(...grid.tiles.map(tileOf));
  byId("empty").hidden = grid.tiles.length > 0;
  showViews();
  showStanding();
  scrollTo(0, 0);
  await Promise.allSettled([...byId("grid").querySelectorAll("img")].map(image => image.decode()));
  if (document.activeElement !== byId("view")) choose(tiles().find(isWaiting) ?? tiles()[0]);
  else if (tiles().length) tiles()[0].tabIndex = 0;
}

// ---- One image, enlarged

async function showLarge() {
  const tile = currentTile(), {draw} = tile.dataset, position = `${tiles().indexOf(tile) + 1} of ${tiles().length}`;
  const image = element("img", {src: address(`large/${draw}`), alt: "The image, enlarged"});
  byId("asked").replaceChildren(`Image ${position}: does it show `, element("b", {textContent: shownConcept().name}), "?");
  byId("lens").className = byId("history").textContent = "";
  byId("lens").replaceChildren(...(isOnScreen(tile) ? [image] : []));
  mark(byId("large"), tile.dataset.answer);
  const entries = await post(`history/${draw}`).catch(() => []);
  const said = ({answer, time}) => (WORDS[answer] ?? "taken back") + (time ? ` (${new Date(time).toLocaleString()})` : "");
  if (tile === currentTile() && entries.length) byId("history").textContent = `Your answers: ${entries.map(said).join("; ")}`;
}

function enlarge() {
  if (screenIsChanging || !currentTile()) return;
  byId("large").append(byId("messages"));  // a dialog covers everything else
  byId("large").showModal();
  showLarge();
}

function toggleCloser(x = 0.5, y = 0.5) {
  const lens = byId("lens");
  lens.classList.toggle("closer");
  lens.scrollTo(x * (lens.scrollWidth - lens.clientWidth), y * (lens.scrollHeight - lens.clientHeight));
}

// ---- The last page

async function writeReport() {
  byId("writing").hidden = false;
  byId("results").hidden = true;
  const reported = await post("report").finally(() => { byId("writing").hidden = true; });
  if (!grid && JSON.stringify(reported.concepts) !== JSON.stringify(standing.concepts)) {
    standing = reported;
    showSummary();
    showStanding();
  }
  byId("results").hidden = false;
  if (document.activeElement.matches("#done h1")) byId("report").focus();
}

function showSummary() {
  const counts = {};
  byId("summary").replaceChildren(...standing.concepts.map(concept => {
    const item = element("li"), badge = badgeOf(concept), kind = concept.verdict ? badge.textContent : "open";
    counts[kind] = (counts[kind] ?? 0) + 1;
    item.append(buttonFor(concept), " ", badge, element("p", {textContent: concept.reason ?? ""}));
    return item;
  }));
  byId("tally").textContent = Object.entries(counts).map(([kind, count]) => `${count} ${kind}`).join("; ") + ".";
}

function showDone() {
  showSummary();
  byId("grid").replaceChildren();
  showStanding();
  scrollTo(0, 0);
  document.querySelector("#done h1").focus();
  writeReport().catch(warn);
}

// ---- Actions

async function show(wanted) {
  ({grid, standing} = await post("show", wanted));
  standingRequests += 1;
  undoSteps = [];
  byId("large").close();
  byId("problem").textContent = "";
  byId("start").hidden = true;
  byId("judging").hidden = !grid;
  byId("done").hidden = Boolean(grid);
  if (narrow.matches) byId("list").open = false;
  if (grid) await showGrid(); else showDone();
  if (grid && reportIsOutdated) followAnswers().catch(warn);
}

const showView = view => show({concept: grid.concept, view});
const showAgain = () => showView(grid.view);

// `changes` are pairs of a tile and its new answer. It returns those that take them back.
async function saveAnswers(changes) {
  const before = changes.map(([tile]) => [tile, tile.dataset.answer ?? null]);
  const answers = changes.map(([tile, answer], i) => ({draw: Number(tile.dataset.draw), answer, seen: before[i][1]}));
  await save("answers", {answers});
  for (const [tile, answer] of changes) mark(tile, answer);
  const isCorrection = Boolean(shownConcept().verdict) || grid.view !== grid.grids - 1;
  reportIsOutdated ||= isCorrection;
  if (isCorrection || !tiles().some(isWaiting)) followAnswers().catch(warn);
  if (byId("large").open && changes[0][0] === currentTile()) showLarge();
  return before;
}

async function answerAll(chosen, answer) {
  if (!chosen.length) return;
  undoSteps.push(await saveAnswers(chosen.map(tile => [tile, answer])));
  showCount();
}

function answerOne(tile, answer, step) {
  if (screenIsChanging || !tile) return;
  if (byId("large").open && isOnScreen(tile) && !isOnScreen(byId("lens"))) return;
  if (isOnScreen(tile)) inTurn(() => answerAll([tile], answer));
  choose(tiles()[tiles().indexOf(tile) + step]);
}

async function undo() {
  if (!undoSteps.length) return;
  await saveAnswers(undoSteps.at(-1));
  choose(undoSteps.pop()[0][0]);
  showCount();
}

// It stays on the concept, so that what was dropped is seen.
async function toggleVisible() {
  await save("visible", {concept: grid.concept, visible: shownConcept().state === "dropped"});
  reportIsOutdated = true;
  await showAgain();
}

function goOn() {
  changeScreen(async () => {
    if (grid && byId("next").disabled) return;
    const stays = grid && (grid.concept === chosenConcept || grid.grids < FIRST_PASS);
    await show(stays ? {stay: grid.concept} : {});
  }, "Working out the verdicts and the next grid…");
}

function otherGrid(step) {
  const view = typeof grid.view === "number" ? grid.view + step : grid.grids - 1;
  if (view >= 0 && view < grid.grids) changeScreen(() => showView(view));
}

// ---- Mouse and keys

const restAreAbsent = () => inTurn(() => answerAll(theRest(), "absent"));
const move = step => choose(tiles()[tiles().indexOf(currentTile()) + step]);
const answerKey = answer => () => answerOne(currentTile(), answer, 1);
const ANSWER_KEYS = {
  p: answerKey("present"), 1: answerKey("present"), a: answerKey("absent"), 0: answerKey("absent"),
  c: answerKey("unsure"), "?": answerKey("unsure"), u: () => inTurn(undo),
};

function keysOfScreen() {
  if (!byId("start").hidden) return {enter: goOn};
  if (!grid) return {};
  const sideways = {arrowleft: () => move(-1), arrowright: () => move(1)};
  if (byId("large").open) {  // closer still, the arrows scroll
    return {...ANSWER_KEYS, ...(byId("lens").className ? {} : sideways), z: toggleCloser, " ": () => byId("large").close()};
  }
  const columns = getComputedStyle(byId("grid")).gridTemplateColumns.split(" ").length;
  return {
    ...(document.activeElement === currentTile() ? ANSWER_KEYS : {u: ANSWER_KEYS.u}), ...sideways,
    arrowup: () => move(-columns), arrowdown: () => move(columns), z: enlarge, " ": enlarge,
    enter: goOn, r: restAreAbsent, "[": () => otherGrid(-1), "]": () => otherGrid(1),
  };
}

document.onkeydown = event => {
  const action = keysOfScreen()[keyOf(event)];
  if (!action) return;
  event.preventDefault();
  action();
};
byId("grid").onclick = ({target}) => {
  const tile = target.closest(".tile");
  choose(tile, true);
  if (target.matches("img")) enlarge(); else if (target.value) answerOne(tile, target.value, 0);
};
byId("large").querySelector(".answers").onclick = ({target, detail}) => {
  if (target.closest("button") && detail < 2) answerOne(currentTile(), target.closest("button").value, 1);
};
byId("large").onclose = () => { document.body.append(byId("messages")); choose(currentTile()); };
byId("lens").onclick = ({clientX, clientY}) => toggleCloser(clientX / innerWidth, clientY / innerHeight);
byId("view").onchange = ({target}) => {
  const view = target.value in WORDS ? target.value : Number(target.value);
  changeScreen(() => showView(view));
  queue = queue.then(() => { target.value = grid.view; });
};
onClick("begin", goOn);
onClick("next", goOn);
onClick("rest", restAreAbsent);
onClick("invisible", () => changeScreen(toggleVisible));
onClick("close", () => byId("large").close());
byId("undo").onclick = () => inTurn(undo);

// The bars that stay on the screen must never cover the image that has the focus.
const header = document.querySelector("header"), footer = document.querySelector("footer");
const bars = new ResizeObserver(() => {
  const below = getComputedStyle(footer).position === "sticky" ? footer.offsetHeight : 0, style = document.documentElement.style;
  style.scrollPadding = `${header.offsetHeight}px 0 ${below}px`;
  style.setProperty("--footer", `${footer.offsetHeight}px`);
});
bars.observe(header);
bars.observe(footer);
const narrow = matchMedia("(max-width: 800px)");
(narrow.onchange = () => { byId("list").open = !narrow.matches; })();
showList();
