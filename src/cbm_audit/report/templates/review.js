const byId = id => document.getElementById(id);
const tiles = () => [...byId("grid").children];
const unanswered = () => tiles().filter(tile => !tile.dataset.answer);
const shownConcept = () => state.concepts.find(concept => concept.number === state.shown);
const undoSteps = [];
let queue = Promise.resolve();

// Actions run one after another, so that quick keys are saved in order. Nothing is shown as answered until it is saved.
function inTurn(action) {
  queue = queue.then(action).then(
    () => { byId("problem").hidden = true; },
    error => {
      byId("problem").textContent = `That was not saved: ${error.message} Your earlier answers are safe.`;
      byId("problem").hidden = false;
    },
  );
}

async function post(path, content) {
  const stopped = "the review has stopped. Start it again, and open the new address that it prints.";
  const request = {method: "POST", headers: {"Content-Type": "application/json"}, body: JSON.stringify(content)};
  const response = await fetch(path + location.search, request).catch(() => { throw new Error(stopped); });
  if (!response.ok) throw new Error(response.status === 403 ? stopped : await response.text());
  return response.json();
}

function mark(tile, answer) {
  if (answer) tile.dataset.answer = answer; else delete tile.dataset.answer;
  for (const button of tile.querySelectorAll("button")) button.ariaPressed = button.value === answer;
}

function showCount() {
  const left = unanswered().length;
  byId("count").textContent = left ? `${left} of ${tiles().length} left` : "";
  byId("rest").disabled = !left;
  byId("next").disabled = left > 0 && shownConcept().visible;
  byId("undo").disabled = !undoSteps.length;
}

function showConcepts() {
  byId("concepts").replaceChildren(...state.concepts.map(concept => {
    const button = document.createElement("button"), badge = document.createElement("span");
    badge.className = "verdict";
    badge.dataset.verdict = concept.verdict ?? "";
    badge.textContent = concept.visible ? concept.verdict ?? (concept.answered || "") : "not visible";
    button.append(concept.name, badge);
    button.title = concept.reason ?? "";
    button.ariaCurrent = concept.number === state.shown;
    button.onclick = () => inTurn(() => show({concept: concept.number}));
    return button;
  }));
}

function showGrid() {
  const concept = shownConcept();
  byId("name").textContent = concept.name;
  byId("invisible").textContent = concept.visible ? "This can't be seen in images" : "This can be seen after all";
  byId("grid").replaceChildren(...state.grid.map(({draw, answer}) => {
    const tile = byId("tile").content.firstElementChild.cloneNode(true);
    tile.dataset.draw = draw;
    tile.querySelector("img").src = `image/${draw}${location.search}`;
    mark(tile, answer);
    return tile;
  }));
  showCount();
  scrollTo(0, 0);
  (unanswered()[0] ?? tiles()[0])?.focus({preventScroll: true});
}

function showTally() {
  const counts = {};
  for (const {verdict} of state.concepts) counts[verdict] = (counts[verdict] ?? 0) + 1;
  byId("tally").textContent = Object.entries(counts).map(([verdict, count]) => `${count} ${verdict}`).join(", ") + ".";
}

async function show(wanted) {
  const before = shownConcept();
  state = await post("show", wanted);
  const settled = before && !before.verdict && state.concepts.find(c => c.number === before.number && c.verdict);
  byId("news").textContent = settled ? `The last concept, "${settled.name}", is ${settled.verdict}. ${settled.reason}` : "";
  byId("start").hidden = true;
  byId("judging").hidden = state.shown === null;
  byId("done").hidden = state.shown !== null;
  showConcepts();
  if (state.shown === null) showTally(); else showGrid();
}

async function saveAnswers(chosen, answer) {
  const entries = (value) => chosen.map(tile => ({draw: Number(tile.dataset.draw), answer: value(tile)}));
  const earlier = entries(tile => tile.dataset.answer ?? null);
  await post("answers", {answers: entries(() => answer)});
  undoSteps.push({concept: state.shown, path: "answers", content: {answers: earlier}});
  for (const tile of chosen) mark(tile, answer);
  showCount();
}

async function undo() {
  const step = undoSteps.at(-1);
  if (!step) return;
  await post(step.path, step.content);
  undoSteps.pop();
  const answers = step.content.answers ?? [];
  const here = answers.map(({draw}) => tiles().find(tile => Number(tile.dataset.draw) === draw));
  if (state.shown !== step.concept || !here.length || here.includes(undefined)) return show({concept: step.concept});
  here.forEach((tile, position) => mark(tile, answers[position].answer));
  here[0].focus();
  showCount();
}

async function toggleVisible() {
  const {number: concept, visible} = shownConcept();
  await post("visible", {concept, visible: !visible});
  undoSteps.push({concept, path: "visible", content: {concept, visible}});
  await show(visible ? {} : {concept});
}

const restAreAbsent = () => unanswered().length && saveAnswers(unanswered(), "absent");
const goOn = () => (byId("judging").hidden || !byId("next").disabled) && show({});

function moveFocus(tile, step) {
  tiles()[tiles().indexOf(tile) + step]?.focus();
}

byId("grid").onclick = ({target}) => {
  const tile = target.closest(".tile");
  if (!tile) return;
  tile.focus({preventScroll: true});
  inTurn(() => saveAnswers([tile], target.value ?? (tile.dataset.answer === "present" ? "absent" : "present")));
};
const buttons = {begin: goOn, next: goOn, rest: restAreAbsent, undo, invisible: toggleVisible};
for (const [id, action] of Object.entries(buttons)) {
  byId(id).onclick = () => { byId(id).blur(); inTurn(action); };
}

document.onkeydown = event => {
  const key = event.key.toLowerCase(), tile = document.activeElement.closest(".tile") ?? unanswered()[0];
  const isButton = document.activeElement.matches("button") && !document.activeElement.closest(".tile");
  if (event.ctrlKey || event.metaKey || event.altKey || (key === "enter" && isButton)) return;
  const columns = getComputedStyle(byId("grid")).gridTemplateColumns.split(" ").length;
  const answer = {p: "present", 1: "present", a: "absent", 0: "absent", c: "unsure", "?": "unsure"}[key];
  const step = {arrowleft: -1, arrowright: 1, arrowup: -columns, arrowdown: columns}[key];
  const action = {enter: goOn, u: undo, r: restAreAbsent}[key];
  if (action) inTurn(action);
  else if (tile && answer) { inTurn(() => saveAnswers([tile], answer)); moveFocus(tile, 1); }
  else if (tile && step) moveFocus(tile, step);
  else return;
  event.preventDefault();
};

byId("cost").textContent = state.cost;
showConcepts();
