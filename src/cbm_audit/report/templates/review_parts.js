const picture = byId("picture"), image = picture.querySelector("img");
const STEP = 0.04, FINE_STEP = 0.005;  // shares of the image's sides
let shown = null, ring = [0.5, 0.5];

function place(marker, at) {
  marker.hidden = !at;
  if (at) Object.assign(marker.style, {left: `${100 * at[0]}%`, top: `${100 * at[1]}%`});
}

function noteOn({skipped, click}) {
  if (skipped) return "This image can't be read, so it is skipped.";
  if (!click) return "Not answered yet.";
  return `${click.x === null ? "You marked it as not visible" : "You clicked it"}. Answer again to correct it.`;
}

async function showImage() {
  const {number, total, answered, region, skipped, click, size} = shown;
  picture.hidden = true;
  byId("region").textContent = region;
  byId("count").textContent = `${number + 1} of ${total}, with ${total - answered} left`;
  byId("note").textContent = noteOn(shown);
  byId("earlier").disabled = number === 0;
  byId("hidden").disabled = Boolean(skipped);
  if (skipped) return;
  image.src = address(`image/${number}`);
  await image.decode();
  picture.style.setProperty("--ratio", image.naturalWidth / image.naturalHeight);
  const at = click && click.x !== null ? [click.x / size[0], click.y / size[1]] : null;
  ring = at ?? [0.5, 0.5];
  place(byId("saved"), at);
  place(byId("ring"), null);
  picture.hidden = false;
  picture.focus();
}

async function show(number) {
  shown = await post("show", {number});
  const isDone = shown.number === null;
  byId("problem").textContent = "";
  byId("clicking").hidden = isDone;
  byId("done").hidden = !isDone;
  if (!isDone) return showImage();
  const {total, answered, points} = shown;
  byId("tally").textContent = `${points} clicked, ${answered - points} not visible, and ${total - answered} skipped.`;
  document.querySelector("#done h1").focus();
}

function answer(at) {
  if (shown.number === null || picture.hidden) return;
  changeScreen(async () => {
    await post("click", {number: shown.number, at, seen: shown.click?.entry ?? null}).catch(async error => {
      if (error.status === 409) await show(shown.number);  // with the answer from the other tab
      throw new Error(`That was not saved. ${error.message} Your earlier answers are safe.`);
    });
    await show(null);
  });
}

function step(by) {
  const number = (shown.number ?? shown.total) + by;
  if (number >= 0) changeScreen(() => show(number < shown.total ? number : null));
}

function moveRing(event, across, down) {
  const length = event.shiftKey ? FINE_STEP : STEP;
  ring = [across, down].map((sign, axis) => Math.min(Math.max(ring[axis] + sign * length, 0), 1));
  place(byId("ring"), ring);
  picture.focus();  // or Enter would press the button that Tab left the focus on
}

picture.onclick = ({clientX, clientY, detail}) => {
  const box = picture.getBoundingClientRect();
  if (detail < 2) answer([(clientX - box.left) / box.width, (clientY - box.top) / box.height]);
};
document.onkeydown = event => {
  const action = {
    arrowleft: () => moveRing(event, -1, 0), arrowright: () => moveRing(event, 1, 0),
    arrowup: () => moveRing(event, 0, -1), arrowdown: () => moveRing(event, 0, 1),
    enter: () => byId("ring").hidden ? place(byId("ring"), ring) : answer(ring),
    n: () => answer(null), "[": () => step(-1), "]": () => step(1),
  }[keyOf(event)];
  if (!action || screenIsChanging) return;
  event.preventDefault();
  action();
};
onClick("hidden", () => answer(null));
onClick("back", () => step(-1));
byId("earlier").onclick = () => step(-1);
byId("later").onclick = () => step(1);
changeScreen(() => show(null));
