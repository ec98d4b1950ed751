// Which part of the map is on the screen. On the map y runs north, and on the screen down.

const map = byId("map");
// The point at the centre, pixels to one step of a position, and the size in pixels.
const view = { x: 0, y: 0, scale: 1, width: 0, height: 0 };
const CLOSEST = (data.globe ? 12 : 1) / data.stepsAUnit;
const FARTHEST = (data.globe ? 40 / data.globe.radius : 1e-6) / data.stepsAUnit;
// A view that is fitted to one place still shows its neighbourhood.
const CLOSEST_FIT = (data.globe ? 3.5 : 0.01) / data.stepsAUnit;

const clamp = (value, least, most) => Math.max(least, Math.min(most, value));
const sharpness = () => Math.min(devicePixelRatio, 2);

function toScreen([x, y], { scale, width, height, ...centre } = view) {
  return [(x - centre.x) * scale + width / 2, (centre.y - y) * scale + height / 2];
}

function toMap([x, y], { scale, width, height, ...centre } = view) {
  return [centre.x + (x - width / 2) / scale, centre.y - (y - height / 2) / scale];
}

// West, south, east and north.
function boundsOf(frame) {
  return [...toMap([0, frame.height], frame), ...toMap([frame.width, 0], frame)];
}

const isOnScreen = ([x, y]) => x >= 0 && x <= view.width && y >= 0 && y <= view.height;

// In metres, or in planar data's own unit.
function pixelLength(frame = view) {
  const units = 1 / (frame.scale * data.stepsAUnit);
  if (!data.globe) return units * data.planarUnit;
  return units / (Math.cosh((frame.y / data.stepsAUnit + data.globe.northing) / data.globe.radius) /
    Math.cosh(data.globe.northing / data.globe.radius));
}

// The longest round length that fits in so many pixels.
function roundLength(pixels, frame = view) {
  const most = pixels * pixelLength(frame);
  const power = 10 ** Math.floor(Math.log10(most));
  return Number((([5, 2].find((step) => step * power <= most) ?? 1) * power).toPrecision(1));
}

// `room` is the most pixels to leave free, on both sides together.
function fitTo(points, room = 110) {
  let [west, south, east, north] = [Infinity, Infinity, -Infinity, -Infinity];
  for (const [x, y] of points) {
    [west, south, east, north] = [Math.min(west, x), Math.min(south, y), Math.max(east, x), Math.max(north, y)];
  }
  if (west > east) return;
  const margin = Math.min(room, view.width / 5, view.height / 5);
  const scale = Math.min((view.width - margin) / (east - west), (view.height - margin) / (north - south));
  Object.assign(view, { x: (west + east) / 2, y: (south + north) / 2, scale: clamp(scale, FARTHEST, CLOSEST_FIT) });
  if (!data.backdrop) return;
  // Room to spare goes to the side that has a backdrop.
  const [knownWest, knownSouth, knownEast, knownNorth] = data.backdrop.box;
  const axes = [
    ["x", view.width, west, east, [knownWest, knownEast]],
    ["y", view.height, south, north, [knownSouth, knownNorth]],
  ];
  for (const [axis, pixels, least, most, known] of axes) {
    const [half, inset] = [pixels / 2 / view.scale, (pixels - margin) / 2 / view.scale];
    const middle = (known[0] + known[1]) / 2;
    const covered = clamp(view[axis], Math.min(middle, known[0] + half), Math.max(middle, known[1] - half));
    view[axis] = clamp(covered, most - inset, least + inset);
  }
}

function moveBy(right, down) {
  const limit = 2 ** 31;
  view.x = clamp(view.x + right / view.scale, -limit, limit);
  view.y = clamp(view.y - down / view.scale, -limit, limit);
}

// The pixel `pivot` stays where it is.
function zoomBy(factor, pivot = [view.width / 2, view.height / 2]) {
  const held = toMap(pivot);
  view.scale = clamp(view.scale * factor, FARTHEST, CLOSEST);
  const [x, y] = toScreen(held);
  moveBy(x - pivot[0], y - pivot[1]);
}

// Clears a canvas and sizes it for a frame. Its context then takes the frame's pixels.
function freshContext(canvas, { width, height }) {
  const [across, down] = [width, height].map((size) => Math.max(1, Math.round(size * sharpness())));
  if (canvas.width !== across || canvas.height !== down) Object.assign(canvas, { width: across, height: down });
  Object.assign(canvas.style, { width: `${width}px`, height: `${height}px` });
  const context = canvas.getContext("2d");
  context.reset();
  context.scale(sharpness(), sharpness());
  return Object.assign(context, { lineCap: "round", lineJoin: "round" });
}

function strokeThrough(context, pixels, strokeStyle, lineWidth) {
  context.beginPath();
  for (const pixel of pixels) context.lineTo(...pixel);
  Object.assign(context, { strokeStyle, lineWidth }).stroke();
}

// Boxes are left, top, right and bottom.
const overlap = (one, other) => one[0] < other[2] && other[0] < one[2] && one[1] < other[3] && other[1] < one[3];
const boxRound = ([x, y], width, height = width) => [x - width / 2, y - height / 2, x + width / 2, y + height / 2];
