// The list of scans. Only one page of it is drawn, so that a large cohort stays quick.

const PAGE_SIZE = 25;
const VERDICT_WORDS = { accept: "✓ accepted", reject: "✕ rejected", "": "" };
const FILTERS = {
  all: () => true,
  unrated: (scan) => !verdictOf(scan).rating,
  reject: (scan) => verdictOf(scan).rating === "reject",
  conflict: inConflict,
};
const element = (id) => document.getElementById(id);
const pageOf = (scan) => `../${encodeURIComponent(scan.stem)}.html`;
const undoable = [];
const drawn = new Map(); // each scan of the present page, with its row
let listed = SCANS;
let current = 0;

function say(text) {
  Object.assign(element("message"), { textContent: text, hidden: !text });
}

function drawPicture(row, scan) {
  const [image, note] = row.querySelector(".picture").children;
  const lacking = (text) => {
    image.remove();
    Object.assign(note, { textContent: text, hidden: false });
  };
  if (!scan.picture) return lacking("No picture: the scan has no image, or its page is older than thumbnails (see --reports-only).");
  image.addEventListener("error", () => lacking("No picture: this page must stay within the output folder."));
  Object.assign(image, { alt: `Slices of ${scan.stem}`, src: scan.picture });
}

function newRow(scan, index) {
  const row = element("row").content.firstElementChild.cloneNode(true);
  const facts = [`Quality check: ${STATUS_WORDS[scan.status]}`];
  if (scan.score !== null) facts.push(`score ${Math.round(scan.score)} of 100`);
  if (scan.age !== null) facts.push(`age ${Math.round(scan.age)}`);
  Object.assign(row.querySelector("a"), { textContent: scan.stem, href: pageOf(scan) });
  row.querySelector(".facts").textContent = facts.join(" · ");
  row.querySelector(".reasons").textContent = scan.reasons.join("; ");
  drawPicture(row, scan);
  for (const type of ["pointerdown", "focusin"]) row.addEventListener(type, () => mark(index));
  row.addEventListener("click", ({ target }) => target.matches("button") && act(target.value, index));
  const input = row.querySelector("input");
  input.addEventListener("input", () => amend(scan, { comment: inert(input.value) }));
  return row;
}

function updateRow(row, scan) {
  const [{ rating, comment }, stored, edit] = [verdictOf(scan), inFile(scan), edits.get(scan)];
  const replaced = stored.rating && stored.rating !== rating ? ` (was ${stored.rating}ed)` : "";
  const words = (verdict) => `${verdict.rating || "no rating"}${verdict.comment && ` (“${verdict.comment}”)`}`;
  row.dataset.rating = rating;
  row.querySelector(".verdict").textContent = VERDICT_WORDS[rating] + replaced;
  row.querySelector(".comment").textContent = comment;
  for (const button of row.querySelectorAll(".controls button")) button.ariaPressed = button.value === rating;
  const input = row.querySelector("input");
  if (inert(input.value) !== comment) input.value = comment;
  const conflict = row.querySelector(".conflict");
  conflict.hidden = !inConflict(scan);
  input.disabled = !conflict.hidden;
  if (!conflict.hidden) conflict.firstChild.textContent = `ratings.tsv now says ${words(stored)}, and you chose ${words(edit)}.`;
}

function update() {
  drawn.forEach(updateRow);
  const count = (test) => SCANS.filter(test).length;
  const [waiting, conflicts] = [count(isWaiting), count(inConflict)];
  const place = store.unstored.size ? "This browser cannot keep them: save before you leave." : "This browser keeps them.";
  element("progress").textContent = [
    `${SCANS.length - count(FILTERS.unrated)} of ${SCANS.length} rated, ${count(FILTERS.reject)} rejected.`,
    waiting ? `Changes not known to be in ratings.tsv: ${waiting}. ${place}` : "No change waits to be saved.",
    conflicts ? `⚠ In conflict with ratings.tsv, which holds until you choose: ${conflicts}.` : "",
  ].join(" ");
}

function mark(index) {
  current = index;
  drawn.forEach((row, scan) => row.classList.toggle("current", scan === listed[index]));
}

function goTo(index, redraw = false) {
  index = Math.max(0, Math.min(index, listed.length - 1));
  if (redraw || !drawn.has(listed[index])) {
    const first = index - (index % PAGE_SIZE);
    drawn.clear();
    listed.slice(first, first + PAGE_SIZE).forEach((scan, n) => drawn.set(scan, newRow(scan, first + n)));
    element("scans").replaceChildren(...drawn.values());
    element("range").value = listed.length ? `${first + 1} to ${first + drawn.size} of ${listed.length}` : "None";
    update();
  }
  mark(index);
  drawn.get(listed[index])?.focus({ preventScroll: true });
  drawn.get(listed[index])?.scrollIntoView({ block: "nearest" });
}

function changed() {
  update();
  dispatchEvent(new Event("verdicts"));
}

function amend(scan, changes) {
  change(scan, changes);
  changed();
}

// After a verdict the cursor skips what is rated, so a run of keys overrides no earlier verdict.
function rate(rating, index) {
  const scan = listed[index];
  if (inConflict(scan)) return say("First choose between your verdict and the file's.");
  if (isRejectedAsPerson(scan)) return say(`ratings.tsv rejects all of ${scan.names.at(-1)}. Change that row in the file.`);
  undoable.push([scan, verdictOf(scan).rating]);
  amend(scan, { rating });
  const unrated = listed.flatMap((each, n) => (FILTERS.unrated(each) ? [n] : []));
  if (unrated.length) return goTo(unrated.find((n) => n > index) ?? unrated[0]);
  mark(-1);
  say("Every scan in this list is rated.");
}

function undo() {
  if (!undoable.length) return;
  const [scan, rating] = undoable.pop();
  if (!inConflict(scan)) amend(scan, { rating });
  if (listed.includes(scan)) goTo(listed.indexOf(scan));
}

function act(action, index) {
  const scan = listed[index];
  if (!scan) return;
  say("");
  if (action in VERDICT_WORDS) return rate(action, index);
  setEdit(scan, action === "mine" ? { ...edits.get(scan), was: inFile(scan) } : null);
  changed();
}

const KEYS = {
  a: () => act("accept", current),
  r: () => act("reject", current),
  u: undo,
  c: () => drawn.get(listed[current])?.querySelector("input").focus(),
  o: () => drawn.get(listed[current])?.querySelector("a").click(),
  s: () => element(element("save").hidden ? "download" : "save").click(),
  arrowdown: () => goTo(current + 1),
  arrowup: () => goTo(current - 1),
};

addEventListener("keydown", (event) => {
  const key = event.key.toLowerCase();
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  if (event.target.matches("input, select")) {
    if (["enter", "escape"].includes(key) && event.target.closest("article")) goTo(current);
  } else if (Object.hasOwn(KEYS, key)) {
    event.preventDefault();
    if (!event.repeat || key.startsWith("arrow")) KEYS[key]();
  }
});
element("filter").addEventListener("change", ({ target }) => {
  listed = SCANS.filter(FILTERS[target.value]);
  target.blur();
  goTo(0, true);
});
for (const [id, pages] of [["earlier", -1], ["later", 1]]) {
  element(id).addEventListener("click", () => goTo(listed.indexOf([...drawn.keys()][0]) + pages * PAGE_SIZE));
}
addEventListener("storage", ({ key }) => {
  if (key !== null && !key.startsWith(store.prefix)) return;
  restore();
  update();
});
addEventListener("beforeunload", (event) => {
  if (store.unstored.size && SCANS.some(isWaiting)) event.preventDefault();
});

// A scan's page cannot know the others, so its links come here: #after=STEM, and so on.
function followLink() {
  const [wanted, stem] = location.hash.slice(1).split("=").map(decodeURIComponent);
  const index = SCANS.findIndex((scan) => scan.stem === stem);
  if (index < 0) {
    if (stem) say(`${stem} is newer than this page. Run the group level again.`);
    return goTo(SCANS.findIndex(FILTERS.unrated), true);
  }
  const neighbour = SCANS[index + { before: -1, after: 1 }[wanted]];
  const target = wanted === "person" ? SCANS[index].overTime : neighbour && pageOf(neighbour);
  if (target) return location.replace(target);
  const lacking = { before: "is the first scan", after: "is the last scan", person: "has no page over time, which needs several sessions and a run of the group level without --analysis" };
  if (Object.hasOwn(lacking, wanted)) say(`${stem} ${lacking[wanted]}.`);
  history.replaceState(null, "", location.pathname);
  goTo(index, true);
}

element("filter").value = "all";
followLink();
