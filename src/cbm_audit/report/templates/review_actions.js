// What the review's pages share: one queue of requests, and acting only on what is on the screen.
const byId = id => document.getElementById(id);
const element = (tag, properties) => Object.assign(document.createElement(tag), properties);
const address = path => path + location.search;  // which holds the token and the rater
const pause = milliseconds => new Promise(resolve => setTimeout(resolve, milliseconds));
const STOPPED = "The review has stopped. Start it again, and open the new address that it prints.";
const TIME_TO_SEE = 250;  // ms. A key or click any sooner was meant for the screen before.
let queue = Promise.resolve(), screenIsChanging = false;

async function post(path, content = {}) {
  const request = {method: "POST", headers: {"Content-Type": "application/json"}, body: JSON.stringify(content)};
  const response = await fetch(address(path), request).catch(() => { throw new Error(STOPPED); });
  if (response.ok) return response.json();
  throw Object.assign(new Error(response.status === 403 ? STOPPED : await response.text()), {status: response.status});
}

function warn(error) {
  byId("problem").textContent = error.message;
}

// Tasks run one after another, so that the server gets them in the order in which they were given.
function enqueue(task) {
  queue = queue.then(task).catch(warn);
}

function setChanging(isChanging, sign = "") {
  screenIsChanging = isChanging;
  document.body.setAttribute("aria-busy", isChanging);
  byId("working").textContent = sign;
}

// From the moment that another screen is asked for until it has been seen, keys and clicks do nothing.
function changeScreen(task, sign = "Loading…") {
  if (screenIsChanging) return;
  setChanging(true, sign);
  enqueue(task);
  enqueue(async () => {
    setChanging(true);
    await pause(TIME_TO_SEE);
    setChanging(false);
  });
}

// The second click of a double click would land on whatever the first one brought up.
function onClick(id, action) {
  byId(id).onclick = event => { if (event.detail < 2) action(); };
}

// The key in lower case, or nothing if it belongs to the browser or to the control that has the focus.
function keyOf(event) {
  const key = event.key.toLowerCase(), isArrow = key.startsWith("arrow"), presses = ["enter", " "].includes(key);
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input")) return "";
  if (event.repeat && presses) event.preventDefault();
  if ((presses && event.target.matches("button, a, summary, select")) || (isArrow && event.target.matches("select"))) return "";
  return event.repeat && !isArrow ? "" : key;
}

for (const link of document.querySelectorAll("a[data-path]")) link.href = address(link.dataset.path);
