// Mouse, touch and keyboard.

// A pointer that has moved further than this has dragged, not tapped.
const TAP_PIXELS = 6;
const KEY_PIXELS = 80;

function pixelOf(event) {
  const { left, top } = map.getBoundingClientRect();
  return [event.clientX - left, event.clientY - top];
}

// A number's hit, or else that of a place or of the nearest dot.
function pointedAt(target, pixel, reach) {
  if (target.dataset.row) return { row: Number(target.dataset.row) };
  return placeAt(pixel) ?? { row: rowAt(pixel, reach) };
}

function listenToPointers({ redraw, choose }) {
  const pointers = new Map();
  let [travelled, pressed] = [0, null];

  // The middle of the fingers, and how far apart they are.
  function grip() {
    const [one, other = one] = pointers.values();
    return { middle: centreOf([...one, ...other]), spread: Math.hypot(one[0] - other[0], one[1] - other[1]) };
  }

  map.onpointerdown = (event) => {
    if (event.button) return;
    [travelled, pressed] = [pointers.size ? Infinity : 0, event.target];
    pointers.set(event.pointerId, pixelOf(event));
    map.setPointerCapture(event.pointerId);
  };
  map.onpointermove = (event) => {
    if (!pointers.has(event.pointerId)) {
      const { row, name } = pointedAt(event.target, pixelOf(event), 8);
      map.classList.toggle("pointing", row !== null);
      map.title = row === null ? "" : (name ?? `${rankOf(row)}. ${nameOf(row)}`);
      return;
    }
    const before = grip();
    pointers.set(event.pointerId, pixelOf(event));
    const { middle, spread } = grip();
    const [left, up] = [before.middle[0] - middle[0], before.middle[1] - middle[1]];
    travelled += Math.hypot(left, up);
    moveBy(left, up);
    if (before.spread && spread) zoomBy(spread / before.spread, middle);
    redraw();
  };
  map.onpointerup = (event) => {
    if (!pointers.delete(event.pointerId) || travelled > TAP_PIXELS) return;
    choose(pointedAt(pressed, pixelOf(event), event.pointerType === "touch" ? 18 : 8).row);
  };
  map.onpointercancel = (event) => pointers.delete(event.pointerId);
  map.ondblclick = (event) => redraw(zoomBy(2, pixelOf(event)));
  map.onwheel = (event) => {
    event.preventDefault();
    // Some browsers count lines. A pinch on a touchpad comes as small turns with Ctrl held.
    const turned = event.deltaY * (event.deltaMode ? 30 : 1) * (event.ctrlKey ? 4 : 1);
    redraw(zoomBy(2 ** clamp(-turned / 300, -1, 1), pixelOf(event)));
  };
}

function listenToControls({ redraw, choose, visit, fitAll }) {
  const keys = {
    ArrowLeft: () => moveBy(-KEY_PIXELS, 0),
    ArrowRight: () => moveBy(KEY_PIXELS, 0),
    ArrowUp: () => moveBy(0, -KEY_PIXELS),
    ArrowDown: () => moveBy(0, KEY_PIXELS),
    "+": () => zoomBy(2),
    "=": () => zoomBy(2),
    "-": () => zoomBy(0.5),
    0: fitAll,
    Escape: () => choose(null),
  };
  window.onkeydown = (event) => {
    const scrollsList = event.key.startsWith("Arrow") && event.target.closest("aside");
    if (!keys[event.key] || scrollsList || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    redraw(keys[event.key]());
  };
  for (const [id, key] of [["zoom-in", "+"], ["zoom-out", "-"], ["fit", "0"]]) byId(id).onclick = () => redraw(keys[key]());
  byId("more").onclick = listMore;
  byId("ranking").onclick = (event) => {
    const row = Number(event.target.closest(".row").dataset.row);
    if (row === state.chosen) choose(null);
    else visit(row);
  };
}
