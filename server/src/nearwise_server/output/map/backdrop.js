// What lies under the hits: the extract's streets and water, the user's tiles, or else a grid.

const LAND = "#f3f1ec";
const UNKNOWN = "#e6e5e2";
const WATER = "#b5d5e8";
// In the order of painting. A line is `metres` wide, but at least `pixels`, and a layer is left out
// once a pixel is longer than `until` metres.
const STYLES = [
  { layer: "park", fill: "#d9e8cb" },
  { layer: "wood", fill: "#c8dfbd" },
  { layer: "water", fill: WATER },
  { layer: "coast", stroke: "#9cc3db", metres: 0, pixels: 1 },
  { layer: "stream", stroke: WATER, metres: 2, pixels: 0.8, until: 15 },
  { layer: "river", stroke: WATER, metres: 8, pixels: 1.3 },
  { layer: "building", fill: "#e3dfd7", stroke: "#d6d1c7", metres: 0.4, pixels: 0, until: 4 },
  { layer: "path", stroke: "#fffc", metres: 1.5, pixels: 0.7, until: 6 },
  { layer: "lane", stroke: "#fff", metres: 3.5, pixels: 0.7, until: 8 },
  { layer: "street", stroke: "#d8d4cb", metres: 8, pixels: 0, casing: 1.4, until: 60 },
  { layer: "road", stroke: "#cfcabf", metres: 10, pixels: 0.8, casing: 1.4 },
  { layer: "highway", stroke: "#c4bdaf", metres: 12, pixels: 1.4, casing: 1.4 },
  { layer: "pedestrian", stroke: "#fff", metres: 6, pixels: 0.8, until: 20 },
  { layer: "street", stroke: "#fff", metres: 8, pixels: 0, until: 20 },
  { layer: "road", stroke: "#fff", metres: 10, pixels: 0.8, until: 100 },
  { layer: "highway", stroke: "#fffdf4", metres: 12, pixels: 1.4 },
  { layer: "tram", stroke: "#cfd0d4", metres: 0.6, pixels: 0.6, until: 6 },
  { layer: "rail", stroke: "#a9adb5", metres: 1.2, pixels: 0.8 },
];
const POINTS_BETWEEN_PAUSES = 6000;
const TILE_PIXELS = 256;
const MAX_TILE_ZOOM = 19;

const layers = data.backdrop?.layers ?? {};
for (const paths of Object.values(layers)) {
  paths.starts = startsOf(paths.sizes);
  paths.boxes = new Int32Array(4 * paths.sizes.length);
  paths.sizes.forEach((_, path) => {
    [paths.x, paths.y].forEach((values, axis) => {
      let [least, most] = [Infinity, -Infinity];
      for (let at = paths.starts[path]; at < paths.starts[path + 1]; at++) {
        least = Math.min(least, values[at]);
        most = Math.max(most, values[at]);
      }
      paths.boxes[4 * path + axis] = least;
      paths.boxes[4 * path + axis + 2] = most;
    });
  });
}

// It pauses often, so that the map can move meanwhile.
function* paintBackdrop(context, frame) {
  if (!data.backdrop) return data.tiles || paintGrid(context, frame);
  const [west, south, east, north] = data.backdrop.box;
  const [[left, top], [right, bottom]] = [toScreen([west, north], frame), toScreen([east, south], frame)];
  Object.assign(context, { fillStyle: UNKNOWN }).fillRect(0, 0, frame.width, frame.height);
  Object.assign(context, { fillStyle: LAND }).fillRect(left, top, right - left, bottom - top);
  const metres = pixelLength(frame);
  for (const style of STYLES) {
    if (layers[style.layer] && metres <= (style.until ?? Infinity)) yield* paintLayer(context, frame, style, metres);
  }
  paintStreetNames(context, frame);
}

function* paintLayer(context, frame, style, metres) {
  const { x, y, starts, boxes, holes } = layers[style.layer];
  const [west, south, east, north] = boundsOf(frame);
  const { scale } = frame;
  const width = style.stroke ? Math.max(style.pixels, Math.min(style.metres / metres, 3 * style.metres)) + (style.casing ?? 0) : 0;
  Object.assign(context, { fillStyle: style.fill, strokeStyle: style.stroke, lineWidth: width });
  // A canvas is slow with one huge path, and with very many tiny ones.
  const batch = style.fill ? 1 : 200;
  let [traced, sincePause] = [0, 0];
  const flush = () => {
    if (style.fill) context.fill("evenodd");
    if (width > 0.25) context.stroke();
    context.beginPath();
    sincePause += traced;
    traced = 0;
  };
  context.beginPath();
  for (let path = 0, box = 0; path < holes.length; path++, box += 4) {
    if (boxes[box] > east || boxes[box + 1] > north || boxes[box + 2] < west || boxes[box + 3] < south) continue;
    if (style.fill && (boxes[box + 2] - boxes[box] + boxes[box + 3] - boxes[box + 1]) * scale < 2) continue;
    if (traced >= batch && !holes[path]) flush();
    if (sincePause > POINTS_BETWEEN_PAUSES) yield (sincePause = 0);
    const [first, last] = [starts[path], starts[path + 1] - 1];
    for (let at = first, lastX = 0, lastY = 0; at <= last; at++) {
      const across = (x[at] - west) * scale;
      const down = (north - y[at]) * scale;
      if (at === first) context.moveTo(across, down);
      else if (at === last || Math.abs(across - lastX) + Math.abs(down - lastY) > 1) context.lineTo(across, down);
      else continue;
      lastX = across;
      lastY = down;
      traced++;
    }
  }
  flush();
  if (sincePause > POINTS_BETWEEN_PAUSES / 4) yield;
}

function paintStreetNames(context, frame) {
  const { names } = data.backdrop;
  const whole = [0, 0, frame.width, frame.height];
  const written = [];
  Object.assign(context, { font: "10.5px system-ui, sans-serif", textAlign: "center", textBaseline: "middle" });
  Object.assign(context, { fillStyle: "#767b84", strokeStyle: "#fff", lineWidth: 2.5 });
  for (let at = 0; at < names.x.length; at += 2) {
    const [east, north] = [names.x[at + 1] - names.x[at], names.y[at + 1] - names.y[at]];
    const room = Math.hypot(east, north) * frame.scale;
    if (room < 70) continue;
    const middle = toScreen([names.x[at] + east / 2, names.y[at] + north / 2], frame);
    if (!overlap(boxRound(middle, 1), whole)) continue;
    const text = names.texts(at / 2);
    const { width } = context.measureText(text);
    const angle = Math.atan(-north / east);
    const box = boxRound(middle, width * Math.cos(angle) + 18, width * Math.abs(Math.sin(angle)) + 18);
    const crowds = (other) => overlap(other.text === text ? boxRound(middle, 500) : box, other.box);
    if (width > room || written.some(crowds)) continue;
    written.push({ text, box });
    context.save();
    context.translate(...middle);
    context.rotate(angle);
    context.strokeText(text, 0, 0);
    context.fillText(text, 0, 0);
    context.restore();
  }
}

// Its squares are as long as the scale bar.
function paintGrid(context, frame) {
  const side = roundLength(110, frame) / pixelLength(frame);
  const [left, top] = toScreen([0, 0], frame);
  for (let x = left % side; x < frame.width; x += side) strokeThrough(context, [[x, 0], [x, frame.height]], "#e2dfd7", 1);
  for (let y = top % side; y < frame.height; y += side) strokeThrough(context, [[0, y], [frame.width, y]], "#e2dfd7", 1);
}

const tileImages = new Map();

function placeTiles() {
  const { lon, northing, radius } = data.globe;
  const world = 2 * Math.PI * radius * data.stepsAUnit;
  const [left, top] = toScreen([-world * (lon / 360 + 0.5), world / 2 - northing * data.stepsAUnit]);
  const zoom = clamp(Math.round(Math.log2((world * view.scale) / TILE_PIXELS)), 0, MAX_TILE_ZOOM);
  const across = 2 ** zoom;
  const size = (world * view.scale) / across;
  const stale = new Set(tileImages.keys());
  for (let column = Math.floor(-left / size); left + column * size < view.width; column++) {
    for (let row = Math.max(0, Math.floor(-top / size)); row < across && top + row * size < view.height; row++) {
      const key = `${zoom}/${column}/${row}`;
      if (!stale.delete(key)) {
        const parts = { z: zoom, x: ((column % across) + across) % across, y: row };
        const src = data.tiles.template.replace(/\{(.)\}/g, (_, name) => parts[name]);
        tileImages.set(key, Object.assign(add(byId("tiles"), "img"), { alt: "", src }));
      }
      const [x, y, side] = [Math.floor(left + column * size), Math.floor(top + row * size), `${Math.ceil(size)}px`];
      Object.assign(tileImages.get(key).style, { translate: `${x}px ${y}px`, width: side, height: side });
    }
  }
  for (const key of stale) {
    tileImages.get(key).remove();
    tileImages.delete(key);
  }
}
