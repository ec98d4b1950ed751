// The hits and their matches, and the colours and words for them. A hit is known by its row.

const { hits, wishes } = data;
const hitCount = hits.x.length;
const explainedCount = data.matches[0].present.length;
// A ranking this short has every hit joined to its matches.
const isShort = hitCount <= 30;
const state = { chosen: null, hiddenWishes: new Set() };

// Nobody can tell 16 colours apart for sure, so each wish has a letter too.
const WISH_COLOURS = [
  "#1667d9", "#0c8a4d", "#e0580b", "#0b93a8", "#d1207f", "#8a6a00", "#6d47e0", "#39434f",
  "#c81e1e", "#5c8a0a", "#123a85", "#8c4426", "#a63bc4", "#0b5a52", "#737b87", "#b8606c",
];
wishes.forEach((wish, at) => Object.assign(wish, { colour: WISH_COLOURS[at], letter: String.fromCharCode(65 + at) }));

// From the lowest score to the highest. It darkens steadily, so it reads without colour vision too.
const RAMP = [[250, 222, 130], [247, 163, 84], [226, 92, 88], [158, 42, 122], [58, 18, 100]];
const SHADE_COUNT = 64;
const SHADES = Array.from({ length: SHADE_COUNT }, (_, shade) => {
  const place = (shade / (SHADE_COUNT - 1)) * (RAMP.length - 1);
  const stop = Math.min(Math.floor(place), RAMP.length - 2);
  return RAMP[stop].map((low, channel) => Math.round(low + (RAMP[stop + 1][channel] - low) * (place - stop)));
});
const [highestScore, lowestScore] = [hits.scores[0], hits.scores.at(-1)];
const shades = new Uint8Array(hitCount).map((_, row) => {
  const share = highestScore > lowestScore ? (hits.scores[row] - lowestScore) / (highestScore - lowestScore) : 1;
  return Math.round(share * (SHADE_COUNT - 1));
});
const colourOf = (row) => `rgb(${SHADES[shades[row]]})`;

const routeStarts = startsOf(data.routes.sizes);
const routeNumbers = new Map(Array.from(data.routes.rows, (row, at) => [`${row} ${data.routes.columns[at]}`, at]));

function routeOf(row, column) {
  const at = routeNumbers.get(`${row} ${column}`);
  if (at === undefined) return null;
  const [start, end] = [routeStarts[at], routeStarts[at + 1]];
  return Array.from(data.routes.x.subarray(start, end), (x, step) => [x, data.routes.y[start + step]]);
}

const pointOf = (places, row) => [places.x[row], places.y[row]];
const rankOf = (row) => data.firstRank + row;
const nameOf = (row) => hits.names(row) || hits.ids(row);

function matchesOf(row, wish) {
  return wish.columns
    .filter((column) => data.matches[column].present[row])
    .map((column) => {
      const own = data.matches[column];
      const route = routeOf(row, column);
      // A walk may reach a shape elsewhere than at its nearest point.
      const point = route?.at(-1) ?? pointOf(own, row);
      return { row, wish, point, route, name: own.names(row) || "the point", distance: own.distances[row], score: own.scores[row] };
    });
}

function shownMatchesOf(row) {
  return wishes.filter((wish) => !state.hiddenWishes.has(wish)).flatMap((wish) => matchesOf(row, wish));
}

// Pairs of a name and a value.
function attributesOf(row) {
  const { names, starts, keys, values } = data.attributes;
  const own = row + 1 < starts.length ? keys.subarray(starts[row], starts[row + 1]) : [];
  return Array.from(own, (key, at) => [names[key], values(starts[row] + at)]);
}

const formatCount = (count) => count.toLocaleString("en");
const formatScore = (score) => (score >= 0.001 || score === 0 ? score.toFixed(4) : score.toExponential(1));

function formatDistance({ distance, wish }) {
  if (!data.globe) return String(Number(distance.toPrecision(4)));
  if (wish.inMinutes) return `${(distance / data.metresAMinute).toFixed(1)} min`;
  return distance < 9999 ? `${distance.toFixed(0)} m` : `${(distance / 1000).toFixed(0)} km`;
}

// Users' text reaches the page only through textContent, titles and a canvas.
function add(parent, tag, className = "", text = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { className, textContent: text }));
}

function addRank(parent, tag, row) {
  const element = add(parent, tag, "rank", rankOf(row));
  element.style.background = colourOf(row);
  element.style.color = shades[row] < 0.55 * SHADE_COUNT ? "#1d1420" : "#fff";
  return element;
}
