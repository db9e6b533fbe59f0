// The review page's state, and everything that changes it. A key or click changes it at once and the save follows in
// the queue, so what a key means never depends on how fast the server is.
const FIRST_PASS = 4;  // grids
const TIME_TO_LOAD = 5000;  // ms, after which a grid is shown without the images that haven't come

const noGrid = () => ({
  grid: null,           // {concept, view, grids, tiles: [{draw, isReadable, image}]}
  saved: {},            // draw -> this rater's answer, as the server last reported it
  pending: [],          // edits in the queue: {changes: [{draw, seen, answer}], undoes, made}
  undoable: [],         // edits, the latest last
  lost: new Set(),      // draws whose last edit wasn't saved
  cursor: null,         // the tile that the keys act on
  enlarged: null,       // or {isCloser}
});
const state = {screen: "start", standing: FIRST_STANDING, chosenConcept: null, isWriting: false, ...noGrid()};

const tiles = () => state.grid?.tiles ?? [];
const shownConcept = () => state.standing.concepts.find(concept => concept.number === state.grid?.concept);
const isShown = tile => tile.image?.complete && tile.image.naturalWidth > 0;
const isWaiting = tile => isShown(tile) && !answerOf(tile);
const mayGoOn = () => !tiles().some(isWaiting) || shownConcept().state === "dropped";
const pendingChange = tile => state.pending.flatMap(edit => edit.changes).findLast(change => change.draw === tile.draw);
const reversed = changes => changes.map(({draw, seen, answer}) => ({draw, seen: answer, answer: seen}));

function answerOf(tile) {
  const change = pendingChange(tile);
  return change ? change.answer : state.saved[tile.draw] ?? null;
}

// ---- Answers

async function send(edit) {
  // The server says what an edit made, which for a correction includes the image's other showings.
  const changes = edit.undoes ? reversed(edit.undoes.made ?? []) : edit.changes;
  try {
    const reply = await post("answers", {concept: state.grid.concept, changes, isUndo: Boolean(edit.undoes)});
    state.saved = reply.saved;
    edit.made = reply.made;
    if (!edit.made) throw new Error("It was answered in another tab, and the page now shows that answer.");
    for (const {draw} of edit.changes) state.lost.delete(draw);
    if (!state.lost.size) byId("problem").textContent = "";
  } catch (error) {
    for (const {draw} of edit.changes) state.lost.add(draw);
    state.undoable = state.undoable.filter(other => other !== edit);
    throw new Error(`An answer was not saved. ${error.message} Your earlier answers are safe.`);
  } finally {
    state.pending.shift();
    render();
  }
  const isCorrection = changes.some(change => change.seen);
  if (isCorrection || !state.pending.length && mayGoOn()) refresh(isCorrection).catch(warn);
}

function submit(edit) {
  state.pending.push(edit);
  enqueue(() => send(edit));
}

function answer(chosen, value) {
  const changed = chosen.filter(tile => isShown(tile) && (answerOf(tile) !== value || state.lost.has(tile.draw)));
  if (!changed.length) return;
  const edit = {changes: changed.map(tile => ({draw: tile.draw, seen: answerOf(tile), answer: value}))};
  state.undoable.push(edit);
  submit(edit);
}

// After the last image comes any that was left out, and then none, so that a key too many changes nothing.
function answerAndAdvance(value) {
  if (!state.cursor) return;
  answer([state.cursor], value);
  state.cursor = tiles()[tiles().indexOf(state.cursor) + 1] ?? tiles().find(isWaiting) ?? null;
  state.enlarged &&= state.cursor && {isCloser: false};
}

function undo() {
  const edit = state.undoable.pop();
  if (!edit) return;
  submit({changes: reversed(edit.changes), undoes: edit});
  moveTo(tiles().find(tile => tile.draw === edit.changes[0].draw));
}

function moveTo(tile) {
  if (!tile) return;
  state.cursor = tile;
  state.enlarged &&= {isCloser: false};
}

const move = step => moveTo(state.cursor ? tiles()[tiles().indexOf(state.cursor) + step] : tiles().at(-1));
const enlarge = () => { state.enlarged = state.cursor && {isCloser: false}; };
const shrink = () => { state.enlarged = null; };

// ---- Verdicts. They take seconds, so they are asked for outside the queue, and only the latest reply counts.

let latestRequest = 0;
async function updateStanding(path) {
  const request = ++latestRequest, standing = await post(path);
  if (request === latestRequest) state.standing = standing;
  render();
}

async function writeReport() {
  state.isWriting = true;
  render();
  await updateStanding("report").finally(() => { state.isWriting = false; render(); });
}

async function refresh(mayWrite) {
  await updateStanding("standing");
  if (mayWrite && state.standing.reportIsOutdated) await writeReport();
}

// ---- Screens

function loadImage(tile) {
  tile.image = element("img", {alt: "An image to judge", onload: render, onerror: render, src: address(`image/${tile.draw}`)});
  return tile.image.decode();
}

async function show(wanted) {
  const {grid, saved, standing} = await post("show", wanted);
  const images = (grid?.tiles ?? []).filter(tile => tile.isReadable).map(loadImage);
  await Promise.race([Promise.allSettled(images), pause(TIME_TO_LOAD)]);
  latestRequest += 1;
  Object.assign(state, noGrid(), {screen: grid ? "judging" : "done", grid, saved, standing});
  state.cursor = tiles().find(isWaiting) ?? tiles()[0] ?? null;
  byId("problem").textContent = "";
  enterScreen();
  if (!grid) writeReport().then(focusOnReport, warn);
}

// If a save before it fails, the screen stays, so that the rater sees which.
function leaveFor(task, sign) {
  const unsaved = [...state.pending];
  changeScreen(() => unsaved.every(edit => edit.made) ? task() : render(), sign);
}

const showView = view => leaveFor(() => show({concept: state.grid.concept, view}));

function showConcept(number) {
  leaveFor(() => {
    state.chosenConcept = number;
    return show({concept: number});
  });
}

function otherGrid(step) {
  const {view, grids} = state.grid, wanted = typeof view === "number" ? view + step : grids - 1;
  if (wanted >= 0 && wanted < grids) showView(wanted);
}

function goOn() {
  if (!mayGoOn()) return;
  const {grid} = state, stays = grid && (grid.concept === state.chosenConcept || grid.grids < FIRST_PASS);
  const unseen = tiles().filter(tile => !isShown(tile) && !answerOf(tile)).map(tile => tile.draw);
  leaveFor(async () => {
    if (unseen.length) await post("skip", {concept: grid.concept, draws: unseen});
    await show(stays ? {stay: grid.concept} : {});
  }, "Working out the verdicts and the next grid…");
}

// It stays on the concept, so that what was dropped is seen.
function toggleVisible() {
  const {concept, view} = state.grid, visible = shownConcept().state === "dropped";
  leaveFor(async () => {
    await post("visible", {concept, visible});
    await show({concept, view});
    refresh(true).catch(warn);
  });
}

// A rater is part of the page's address, so another rater is another page.
function join(name, isConfirmed) {
  enqueue(async () => {
    const known = await post("join", {name}), url = new URL(location);
    if (known.isTaken && !isConfirmed) return askWhether(known.name);
    url.searchParams.set("rater", known.name);
    location.assign(url);
  });
}
