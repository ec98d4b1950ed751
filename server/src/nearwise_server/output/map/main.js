// The backdrop and the dots are painted on a sheet, a little larger than the screen. While the map
// moves the sheet is only shifted and stretched, which costs the same for any number of hits.

const SHEET_MARGIN = 160;
const REST_MILLISECONDS = 60;

// One is shown while the other is painted. Each has the view that it was painted for.
let [front, back] = Array.from(document.querySelectorAll(".sheet"), (element) => ({ element, frame: null }));
let [restTimer, frameRequest] = [0, 0];

function* paintSheet() {
  const frame = { ...view, width: view.width + 2 * SHEET_MARGIN, height: view.height + 2 * SHEET_MARGIN };
  const [under, over] = back.element.children;
  yield* paintBackdrop(freshContext(under, frame), frame);
  yield* paintDots(freshContext(over, frame), frame);
  [front, back] = [{ ...back, frame }, front];
  draw();
  map.ariaBusy = "false";
}

// A step for each picture that the screen shows.
function carryOn(steps) {
  if (!steps.next().done) frameRequest = requestAnimationFrame(() => carryOn(steps));
}

function draw() {
  [front.element.style.visibility, back.element.style.visibility] = ["visible", "hidden"];
  if (front.frame) {
    const [left, top] = toScreen(toMap([0, 0], front.frame));
    front.element.style.transform = `translate(${left}px, ${top}px) scale(${view.scale / front.frame.scale})`;
  }
  if (data.tiles) placeTiles();
  const length = roundLength(110);
  byId("scale").textContent = !data.globe ? length : length < 1000 ? `${length} m` : `${length / 1000} km`;
  byId("scale").style.width = `${length / pixelLength()}px`;
  drawMarks();
}

function redraw() {
  map.ariaBusy = "true";
  cancelAnimationFrame(frameRequest);
  frameRequest = requestAnimationFrame(() => {
    draw();
    restTimer = setTimeout(() => carryOn(paintSheet()), front.frame ? REST_MILLISECONDS : 0);
  });
  clearTimeout(restTimer);
}

function choose(row) {
  const before = state.chosen;
  state.chosen = row;
  showChosen(before);
  drawMarks();
}

// A hit, and the way to all that it is near to.
function extentOf(row) {
  const near = shownMatchesOf(row).filter((match) => !match.wish.isAway);
  return [pointOf(hits, row), ...near.flatMap((match) => match.route ?? [match.point])];
}

function visit(row) {
  choose(row);
  redraw(fitTo(extentOf(row)));
}

function fitAll() {
  const rows = hits.x.keys();
  if (isShort) fitTo(rows.flatMap(extentOf));
  else fitTo(rows.map((row) => pointOf(hits, row)), 30);
}

fillHeader(drawMarks);
listMore();
byId("osm-credit").hidden = !data.backdrop && !data.routes.sizes.length;
byId("tiles-credit").textContent = data.tiles?.credit ?? "";
byId("scale").hidden = !hitCount;
listenToPointers({ redraw, choose });
listenToControls({ redraw, choose, visit, fitAll });
new ResizeObserver(() => {
  const isFirst = !view.width;
  Object.assign(view, { width: map.clientWidth, height: map.clientHeight });
  if (isFirst) fitAll();
  redraw();
}).observe(map);
