// What lies over the dots: routes, the places that they lead to, and rank numbers.

// So many of the best on the screen are numbered.
const NUMBERED = hitCount <= 1000 ? 30 : 10;
const CROWD_PIXELS = 70;
const BADGE_PIXELS = 26;
const PLACE_PIXELS = 15;
// Where a mark may stand, from its own point outward.
const STEPS_ASIDE = [0, 22, 34, 48, 64, 82, 102, 124, 148].flatMap((away, ring) =>
  Array.from({ length: 1 + 7 * ring }, (_, at) => {
    const angle = (2 * Math.PI * at) / (1 + 7 * ring);
    return [away * Math.sin(angle), -away * Math.cos(angle)];
  }),
);

const badges = new Map();
// The places that are drawn, each with its box on the screen.
let places = [];

function drawMarks() {
  const context = freshContext(byId("marks"), view);
  const { chosen } = state;
  const numbered = rowsToNumber();
  if (chosen !== null && !numbered.includes(chosen) && isOnScreen(toScreen(pointOf(hits, chosen)))) numbered.unshift(chosen);
  const others = isShort ? [...hits.x.keys()].filter((row) => row !== chosen).flatMap(shownMatchesOf) : [];
  const own = chosen === null ? [] : shownMatchesOf(chosen);
  const faint = chosen === null ? 1 : 0.25;

  drawLinks(context, others.filter((match) => !match.wish.isAway), faint);
  drawLinks(context, own, 1);
  places = placed([...own, ...others]);
  placeBadges(context, numbered);
  for (const place of places.toReversed()) drawPlace(context, place, place.row === chosen ? 1 : faint);
}

// In a crowd the best all lie together, and their numbers would hide it. So each spot gets one.
function rowsToNumber() {
  const rows = rowsWithin(view, MOST_ROUND_DOTS);
  if (rows.length < MOST_ROUND_DOTS) return rows.slice(0, NUMBERED);
  const spread = [];
  for (const row of rows) {
    const isApart = (other) => Math.hypot(hits.x[row] - hits.x[other], hits.y[row] - hits.y[other]) * view.scale > CROWD_PIXELS;
    if (spread.length < NUMBERED && spread.every(isApart)) spread.push(row);
  }
  return spread;
}

// A route is solid. A straight line is dashed, so that nobody takes it for one.
function drawLinks(context, matches, opacity) {
  const links = matches.map(({ row, point, route, wish }) => {
    const pixels = (route ?? [pointOf(hits, row), point]).map((each) => toScreen(each));
    return { pixels, isRoute: route !== null, wish };
  });
  context.globalAlpha = opacity;
  for (const { pixels, isRoute } of links) if (isRoute) strokeThrough(context, pixels, "#fff", 6.5);
  // Later wishes are thinner, so that routes along one street all show.
  const walked = wishes.filter((wish) => matches.some((match) => match.wish === wish && match.route));
  for (const wish of wishes) {
    const width = Math.max(1.5, walked.length > 1 ? 4.6 - 1.5 * walked.indexOf(wish) : 3.5);
    for (const { pixels, isRoute } of links.filter((link) => link.wish === wish)) {
      context.setLineDash(isRoute ? [] : wish.isAway ? [0.1, 5] : [5, 5]);
      strokeThrough(context, pixels, wish.colour, isRoute ? width : 2);
    }
  }
  context.setLineDash([]);
}

// The nearest box to a pixel that is on the screen and covers nothing. Undefined if there is none.
function freeBox([x, y], width, height, taken) {
  const nearby = taken.filter((other) => overlap(boxRound([x, y], 400), other));
  for (const [right, down] of STEPS_ASIDE) {
    const box = boxRound([x + right, y + down], width, height);
    if (isOnScreen(box) && isOnScreen(box.slice(2)) && !nearby.some((other) => overlap(box, other))) return box;
  }
}

const centreOf = (box) => [(box[0] + box[2]) / 2, (box[1] + box[3]) / 2];

// Each place once for each wish that it serves, and side by side if it serves several.
function placed(matches) {
  const [seen, wishesAt] = [new Set(), new Map()];
  return matches.flatMap((match) => {
    const [spot, key] = [String(match.point), match.point + match.wish.letter];
    const [x, y] = toScreen(match.point);
    if (seen.has(key) || !isOnScreen([x, y])) return [];
    seen.add(key);
    const before = wishesAt.get(spot) ?? 0;
    wishesAt.set(spot, before + 1);
    return [{ ...match, box: boxRound([x + before * PLACE_PIXELS, y], PLACE_PIXELS) }];
  });
}

function drawPlace(context, { box, wish }, opacity) {
  const [x, y] = centreOf(box);
  context.beginPath();
  context.roundRect(box[0], box[1], PLACE_PIXELS, PLACE_PIXELS, 3);
  Object.assign(context, { globalAlpha: opacity, fillStyle: wish.colour, strokeStyle: "#fff", lineWidth: 3 }).stroke();
  context.fill();
  Object.assign(context, { fillStyle: "#fff", font: "700 10px system-ui, sans-serif", textAlign: "center" });
  context.fillText(wish.letter, x, y + 3.6);
}

// A number steps aside from other numbers and from the controls, and from places if it can.
function placeBadges(context, rows) {
  const origin = map.getBoundingClientRect();
  const taken = [...document.querySelectorAll(".over-map")].map((panel) => {
    const { left, top, right, bottom } = panel.getBoundingClientRect();
    return [left - origin.left, top - origin.top, right - origin.left, bottom - origin.top];
  });
  const stale = new Set(badges.keys());
  for (const row of rows) {
    const pixel = toScreen(pointOf(hits, row));
    const width = Math.max(BADGE_PIXELS, 9 + 8.5 * String(rankOf(row)).length);
    const box =
      freeBox(pixel, width, BADGE_PIXELS, [...taken, ...places.map((place) => place.box)]) ??
      freeBox(pixel, width, BADGE_PIXELS, taken);
    if (!box) continue;
    taken.push(box);
    drawLeader(context, row, pixel, centreOf(box));
    if (!stale.delete(row)) badges.set(row, newBadge(row));
    Object.assign(badges.get(row).style, { translate: `${box[0]}px ${box[1]}px`, width: `${width}px` });
    badges.get(row).classList.toggle("chosen", row === state.chosen);
  }
  for (const row of stale) {
    badges.get(row).remove();
    badges.delete(row);
  }
}

function drawLeader(context, row, from, to) {
  strokeThrough(context, [from, to], "#fff", 3.5);
  strokeThrough(context, [from, to], "#1d2430", 1.3);
  context.beginPath();
  context.arc(...from, 4.5, 0, 2 * Math.PI);
  Object.assign(context, { fillStyle: colourOf(row), strokeStyle: "#fff", lineWidth: 1.5 }).fill();
  context.stroke();
}

// The list has the same hits for the keyboard, in the order of their ranks.
function newBadge(row) {
  const badge = Object.assign(addRank(byId("badges"), "button", row), { tabIndex: -1 });
  badge.dataset.row = row;
  return badge;
}

function placeAt(pixel) {
  return places.find((place) => overlap(boxRound(pixel, 4), place.box));
}
