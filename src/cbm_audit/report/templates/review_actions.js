// What the review's pages share: saving in order, and acting only on what is on the screen.
const byId = id => document.getElementById(id);
const address = path => path + location.search;
const STOPPED = "The review has stopped. Start it again, and open the new address that it prints.";
const TIME_TO_SEE = 250;  // ms. A key or click any sooner was meant for the screen before.
let queue = Promise.resolve(), screenIsChanging = false;

class Outdated extends Error {}

async function post(path, content = {}) {
  const request = {method: "POST", headers: {"Content-Type": "application/json"}, body: JSON.stringify(content)};
  const response = await fetch(address(path), request).catch(() => { throw new Error(STOPPED); });
  if (response.status === 409) throw new Outdated();
  if (!response.ok) throw new Error(response.status === 403 ? STOPPED : await response.text());
  return response.json();
}

// The warning goes only when the server has taken something again.
async function save(path, content) {
  try {
    await post(path, content);
    byId("problem").textContent = "";
  } catch (error) {
    error.message = `That was not saved. ${error.message} Your earlier answers are safe.`;
    throw error;
  }
}

function warn(error) {
  byId("problem").textContent = error.message;
}

function setChanging(isChanging) {
  screenIsChanging = isChanging;
  document.body.ariaBusy = isChanging;
}

// Actions run one after another, so that quick keys are saved in order. Nothing is shown as answered until it is saved.
// If one is refused, those behind it were meant for the same outdated screen, and are dropped too.
let refusals = 0;
function inTurn(action) {
  if (screenIsChanging) return;
  const refusalsThen = refusals;
  queue = queue.then(() => refusals === refusalsThen && action()).catch(async error => {
    refusals += 1;
    if (!(error instanceof Outdated)) throw error;
    setChanging(true);
    await showAgain().finally(() => setChanging(false));
    throw new Error("That was not saved, because this was answered in another tab. The page now shows those answers.");
  }).catch(warn);
}

// From the moment that another screen is asked for until it has been seen, keys and clicks do nothing.
function changeScreen(action, sign = "Loading…") {
  if (screenIsChanging) return;
  inTurn(async () => {
    byId("working").textContent = sign;
    await action().finally(() => { byId("working").textContent = ""; });
    await new Promise(resolve => setTimeout(resolve, TIME_TO_SEE));
  });
  setChanging(true);
  queue = queue.then(() => setChanging(false));
}

function onClick(id, action) {
  byId(id).onclick = event => event.detail < 2 && action();
}

// The key in lower case, or nothing if it belongs to the browser or to the control that has the focus.
function keyOf(event) {
  const key = event.key.toLowerCase(), isControl = event.target.matches("button, a, summary");
  const isTheirs = event.ctrlKey || event.metaKey || event.altKey || event.target.matches("select");
  if (event.repeat && ["enter", " "].includes(key)) event.preventDefault();
  if (isTheirs || (isControl && ["enter", " "].includes(key))) return "";
  return event.repeat && !key.startsWith("arrow") ? "" : key;
}

for (const link of document.querySelectorAll("a[data-path]")) link.href = address(link.dataset.path);
setChanging(false);
