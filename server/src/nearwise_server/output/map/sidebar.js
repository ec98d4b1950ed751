// The legend, and the list of hits. The chosen hit's row opens, so that no pop-up covers the map.

const ROWS_AT_A_TIME = 100;
// A closed row has no room for more.
const MOST_WISHES_IN_A_ROW = 4;

const listed = [];
// The row of a chosen hit that lies further down than the list has come.
let guest = null;

function addLetter(parent, wish) {
  add(parent, "span", "letter", wish.letter).style.background = wish.colour;
}

function fillHeader(onToggle) {
  document.title = `Nearwise: ${wishes.map((wish) => wish.title).join(", ")}`;
  const [first, last] = [rankOf(0), rankOf(hitCount - 1)].map(formatCount);
  const title = data.firstRank > 1 ? `Ranks ${first} to ${last}` : `Top ${last}`;
  byId("title").textContent = hitCount ? title : "Nothing matched";

  byId("scores").hidden = !(highestScore > lowestScore);
  byId("ramp").style.background = `linear-gradient(to right, ${RAMP.map((colour) => `rgb(${colour})`)})`;
  for (const text of [formatScore(lowestScore ?? 0), "score", formatScore(highestScore ?? 0)]) add(byId("ticks"), "span", "", text);

  for (const wish of wishes) {
    const button = Object.assign(add(byId("wishes"), "button"), { ariaPressed: "true", title: "Show or hide on the map" });
    addLetter(button, wish);
    add(button, "span", "", wish.title);
    if (wish.isWalked) add(button, "span", "detail", "on foot");
    button.onclick = () => {
      const wasHidden = state.hiddenWishes.delete(wish);
      if (!wasHidden) state.hiddenWishes.add(wish);
      button.ariaPressed = String(wasHidden);
      onToggle();
    };
  }

  const note = (text) => add(byId("notes"), "div", "", text);
  const partly = (count, what) => count < hitCount && note(`The first ${formatCount(count)} have their ${what}.`);
  if (data.total > hitCount) note(`The other ${formatCount(data.total - hitCount)} hits are not drawn.`);
  if (!isShort) note("Choose a dot to see what earned its score.");
  if (wishes.some((wish) => wish.isWalked)) partly(data.routedCount, "routes");
  partly(explainedCount, "matches");
  partly(data.attributes.starts.length - 1, "attributes");
}

function fillRow(element, row) {
  const isOpen = row === state.chosen;
  element.replaceChildren();
  element.ariaExpanded = String(isOpen);
  element.dataset.row = row;
  addRank(element, "span", row);
  const body = add(element, "span", "body");
  const heading = add(body, "span", "heading");
  add(heading, "b", "", nameOf(row));
  add(heading, "span", "figure", formatScore(hits.scores[row]));
  const attributes = attributesOf(row);

  function addLine(wish, text, figure) {
    const line = add(body, "span", "match detail");
    addLetter(line, wish);
    add(line, "span", "", text);
    add(line, "span", "figure", figure);
  }

  for (const wish of isOpen || wishes.length <= MOST_WISHES_IN_A_ROW ? wishes : []) {
    const matches = matchesOf(row, wish);
    for (const match of isOpen ? matches : matches.slice(0, 1)) {
      // The first match's score is that of the whole wish.
      const score = isOpen && match === matches[0] ? `, score ${formatScore(match.score)}` : "";
      addLine(wish, match.name, formatDistance(match) + score);
    }
    if (wish.attribute !== null) addLine(wish, wish.attribute, new Map(attributes).get(wish.attribute) ?? "");
    else if (!matches.length && row < explainedCount) addLine(wish, "no place", "");
  }
  for (const [name, value] of isOpen ? [["id", hits.ids(row)], ...attributes] : []) {
    add(body, "span", "detail", `${name}: ${value}`);
  }
  return element;
}

function listMore() {
  const end = Math.min(hitCount, listed.length + ROWS_AT_A_TIME);
  for (let row = listed.length; row < end; row++) listed.push(fillRow(add(byId("ranking"), "button", "row"), row));
  byId("more").hidden = end === hitCount;
}

function showChosen(before) {
  const { chosen } = state;
  guest?.remove();
  if (listed[before]) fillRow(listed[before], before);
  if (chosen === null) return;
  if (!listed[chosen]) byId("ranking").prepend((guest = add(byId("ranking"), "button", "row")));
  fillRow(listed[chosen] ?? guest, chosen).scrollIntoView({ block: "nearest" });
}
