// A dot for every hit, in the colour of its score. Better hits lie over worse ones.

// More than this are written straight into the pixels, which is many times quicker.
const MOST_ROUND_DOTS = 3000;
const DOTS_BETWEEN_PAUSES = 40000;

// The best `most` within a frame.
function rowsWithin(frame, most = Infinity) {
  const [west, south, east, north] = boundsOf(frame);
  const { x, y } = hits;
  const rows = [];
  for (let row = 0; row < hitCount && rows.length < most; row++) {
    if (x[row] >= west && x[row] <= east && y[row] >= south && y[row] <= north) rows.push(row);
  }
  return rows;
}

function* paintDots(context, frame) {
  const rows = rowsWithin(frame).reverse();
  const radius = clamp(0.33 * spacingOf(rows, frame), 0.8, 5.5);
  if (rows.length > MOST_ROUND_DOTS) return yield* stampDots(context, frame, rows, radius * sharpness());
  Object.assign(context, { strokeStyle: "#fff", lineWidth: 1 });
  for (const row of rows) {
    context.beginPath();
    context.arc(...toScreen(pointOf(hits, row), frame), radius, 0, 2 * Math.PI);
    Object.assign(context, { fillStyle: colourOf(row) }).fill();
    context.stroke();
  }
}

// In pixels, where there are any.
function spacingOf(rows, frame) {
  const square = 24;
  const [west, south] = boundsOf(frame);
  const [perStep, across] = [frame.scale / square, Math.ceil(frame.width / square) + 1];
  const isUsed = new Uint8Array(across * (Math.ceil(frame.height / square) + 1));
  for (const row of rows) isUsed[Math.floor((hits.y[row] - south) * perStep) * across + Math.floor((hits.x[row] - west) * perStep)] = 1;
  return square * Math.sqrt(isUsed.reduce((sum, used) => sum + used, 0) / rows.length);
}

function* stampDots(context, frame, rows, radius) {
  const { width, height } = context.canvas;
  const image = context.createImageData(width, height);
  const pixels = new Uint32Array(image.data.buffer);
  const colours = SHADES.map(([red, green, blue]) => red | (green << 8) | (blue << 16));
  const reach = Math.ceil(radius);
  // Each pixel of a dot: how far it is from the centre's in the image, and how opaque.
  const [offsets, opacities] = [[], []];
  for (let down = -reach; down <= reach; down++) {
    for (let across = -reach; across <= reach; across++) {
      const opacity = Math.round(255 * Math.min(1, radius + 0.5 - Math.hypot(across, down)));
      if (opacity <= 0) continue;
      offsets.push(down * width + across);
      opacities.push(opacity);
    }
  }
  const [west, , , north] = boundsOf(frame);
  const scale = frame.scale * sharpness();
  let stamped = 0;
  for (const row of rows) {
    if (++stamped % DOTS_BETWEEN_PAUSES === 0) yield;
    const x = Math.floor((hits.x[row] - west) * scale);
    const y = Math.floor((north - hits.y[row]) * scale);
    if (x < reach || x >= width - reach || y < reach || y >= height - reach) continue;
    const colour = colours[shades[row]];
    for (let at = 0; at < offsets.length; at++) {
      const pixel = y * width + x + offsets[at];
      if (opacities[at] >= pixels[pixel] >>> 24) pixels[pixel] = colour | (opacities[at] << 24);
    }
  }
  context.putImageData(image, 0, 0);
}

// The nearest hit within so many pixels, or null.
function rowAt(pixel, reach) {
  const [x, y] = toMap(pixel);
  let [found, least] = [null, (reach / view.scale) ** 2];
  for (let row = 0; row < hitCount; row++) {
    const apart = (hits.x[row] - x) ** 2 + (hits.y[row] - y) ** 2;
    if (apart < least) [found, least] = [row, apart];
  }
  return found;
}
