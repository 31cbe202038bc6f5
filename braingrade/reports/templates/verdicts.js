// The verdicts: those of ratings.tsv, and the edits that wait in the browser until it has them.
// An edit remembers what the file said when it was made, so a later change there is a conflict.

const SCANS = REVIEW.scans;
const scansOfPerson = Map.groupBy(SCANS, (scan) => scan.names.at(-1));
for (const scan of SCANS) {
  // A row that names a participant with several scans belongs to none of them.
  scan.ownNames = scan.names.filter((name) => !(scansOfPerson.get(name)?.length > 1));
}

// Local files may share one store, so keys start with the page's path. Each edit has a key of
// its own, so that two tabs cannot overwrite each other's.
const store = {
  prefix: `braingrade ${location.pathname} `,
  unstored: new Map(), // what the browser refused to keep
  get(key) {
    if (this.unstored.has(key)) return this.unstored.get(key);
    try {
      return JSON.parse(localStorage.getItem(this.prefix + key));
    } catch {
      return null;
    }
  },
  set(key, value) {
    try {
      if (value) localStorage.setItem(this.prefix + key, JSON.stringify(value));
      else localStorage.removeItem(this.prefix + key);
      this.unstored.delete(key);
    } catch {
      this.unstored.set(key, value);
    }
  },
};

const same = (a, b) => a.rating === b.rating && a.comment === b.comment;
let file, edits;

function restore() {
  const seen = store.get("file");
  const ofPage = new RatingsFile(REVIEW.rows);
  file = seen?.id === REVIEW.id ? new RatingsFile(seen.rows) : ofPage;
  edits = new Map(SCANS.map((scan) => [scan, store.get(scan.key)]).filter(([, edit]) => edit));
  for (const [scan, edit] of edits) {
    if (same(edit, ofPage.verdictOn(scan.names)) && !isWaiting(scan)) setEdit(scan, null);
  }
}

// A version of the file that is newer than the page.
function adopt(newer) {
  file = newer;
  store.set("file", { id: REVIEW.id, rows: file.rows });
}

function setEdit(scan, edit) {
  if (edit) edits.set(scan, edit);
  else edits.delete(scan);
  store.set(scan.key, edit);
}

const inFile = (scan) => file.verdictOn(scan.names);
const isWaiting = (scan) => edits.has(scan) && !same(edits.get(scan), inFile(scan));
const inConflict = (scan) => isWaiting(scan) && !same(edits.get(scan).was, inFile(scan));
const verdictOf = (scan) => (isWaiting(scan) && !inConflict(scan) ? edits.get(scan) : inFile(scan));
const isRejectedAsPerson = (scan) =>
  file.verdictOn(scan.names.filter((name) => !scan.ownNames.includes(name))).rating === "reject";

function change(scan, changes) {
  const { rating, comment } = { ...verdictOf(scan), ...changes };
  const edit = { rating, comment, was: inFile(scan) };
  setEdit(scan, same(edit, edit.was) ? null : edit);
}

// The file with the edits. Where they conflict it keeps its own, and the edit goes on waiting.
function merged() {
  const result = new RatingsFile(file.rows);
  for (const [scan, edit] of edits) if (verdictOf(scan) === edit) result.set(scan, edit);
  return result;
}

restore();
