// The review page's keys and clicks. Each goes through `act`.
const TIME_BETWEEN_LOOKS = 3000;  // ms, at answers from other tabs and raters

function act(action, scrolls = true) {
  if (screenIsChanging) return;
  action();
  render();
  focusOnCursor(scrolls);
}

// An image that was scrolled away isn't answered. The key brings it back instead.
const answerKey = value => () => { if (state.cursor && cursorIsInView()) answerAndAdvance(value); };
const restAreAbsent = () => answer(tiles().filter(isWaiting), "absent");

function toggleCloser(x = 0.5, y = 0.5) {
  state.enlarged.isCloser = !state.enlarged.isCloser;
  render();
  centreLensOn(x, y);
}

function keysOfScreen() {
  if (state.screen !== "judging") return state.screen === "start" || !state.standing.done ? {enter: goOn} : {};
  const [present, absent, unsure] = Object.keys(WORDS).map(answerKey);
  const answers = {p: present, 1: present, a: absent, 0: absent, c: unsure, "?": unsure, u: undo};
  const sideways = {arrowleft: () => move(-1), arrowright: () => move(1)};
  if (state.enlarged) {  // closer still, the arrows scroll
    return {...answers, ...(state.enlarged.isCloser ? {} : sideways), z: toggleCloser, " ": shrink, escape: shrink};
  }
  const columns = getComputedStyle(byId("grid")).gridTemplateColumns.split(" ").length;
  return {
    ...answers, ...sideways, arrowup: () => move(-columns), arrowdown: () => move(columns), z: enlarge, " ": enlarge,
    enter: goOn, r: restAreAbsent, "[": () => otherGrid(-1), "]": () => otherGrid(1),
  };
}

document.onkeydown = event => {
  const action = keysOfScreen()[keyOf(event)];
  if (!action) return;
  event.preventDefault();
  act(action);
};
byId("grid").onclick = ({target}) => {
  const tile = tiles()[[...byId("grid").children].indexOf(target.closest(".tile"))];
  if (tile) act(() => {
    moveTo(tile);
    if (target.matches("img")) enlarge();
    else if (target.matches(".retry")) loadImage(tile).catch(render);
    else if (target.value) answer([tile], target.value);
  }, false);
};
byId("large").querySelector(".answers").onclick = ({target, detail}) => {
  if (target.closest("button") && detail < 2) act(() => answerAndAdvance(target.closest("button").value));
};
byId("large").oncancel = event => { event.preventDefault(); act(shrink); };
byId("lens").onclick = ({clientX, clientY}) => {
  const box = byId("lens").getBoundingClientRect();
  act(() => toggleCloser((clientX - box.left) / box.width, (clientY - box.top) / box.height));
};
byId("view").onchange = ({target: {value}}) => {
  act(() => showView(value in WORDS ? value : Number(value)));
  render();
};
byId("join").onsubmit = event => { event.preventDefault(); join(byId("newcomer").value, false); };
byId("newcomer").oninput = () => { byId("taken").hidden = true; };
onClick("same", () => join(byId("newcomer").value, true));
for (const id of ["begin", "next", "more"]) onClick(id, () => act(goOn));
onClick("rest", () => act(restAreAbsent, false));
onClick("invisible", () => act(toggleVisible, false));
onClick("close", () => act(shrink));
byId("undo").onclick = () => act(undo);
onbeforeunload = event => { if (state.pending.length) event.preventDefault(); };

async function followOthers() {
  if (state.screen === "done" && !state.isWriting && !document.hidden) await refresh(true).catch(warn);
  setTimeout(followOthers, TIME_BETWEEN_LOOKS);
}

render();
followOthers();
