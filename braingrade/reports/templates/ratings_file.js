// ratings.tsv as rows of cells. Rows and columns that are not ours stay as they are.

const NO_VERDICT = { rating: "", comment: "" };
const squeezed = (cell) => cell.toLowerCase().replace(/[^a-z0-9]/g, "");
const filled = (cell = "") => (/^(n\/a|na|nan)$/i.test(cell.trim()) ? "" : cell.trim());
const imageName = (source) => source.trim().split(/[\\/]/).pop().replace(/\.(nii|nii\.gz|mgz|mgh)$/i, "");

// One line, which no spreadsheet would run as a formula.
const inert = (text) => filled(text.replace(/[\s\p{Cc}]+/gu, " ")).replace(/^(?=[=+@]|-(?![\d.]+$))/, "'");

function parseTable(text) {
  const rows = [[]];
  const cells = /(?:"((?:[^"]|"")*)"|([^\t\r\n]*))(\t|\r\n|\r|\n|$)/gy;
  for (const [, quoted, plain, end] of text.matchAll(cells)) {
    rows.at(-1).push(quoted?.replaceAll('""', '"') ?? plain);
    if (!end) break;
    if (end !== "\t") rows.push([]);
  }
  return rows.filter((row) => row.some(Boolean));
}

class RatingsFile {
  constructor(rows) {
    this.rows = structuredClone(rows);
    this.header = this.rows.find((row) => row.map(squeezed).includes("rating")) ?? [];
    const names = this.header.map(squeezed);
    const source = REVIEW.sourceColumns.find((name) => names.includes(name));
    if (!source) throw new Error("it is not a table with tabs and the columns source and rating.");
    if (!names.includes("comment")) names.push(this.header[this.header.push("comment") - 1]);
    [this.source, this.rating, this.comment] = [source, "rating", "comment"].map((name) => names.indexOf(name));
    this.byName = new Map();
    this.rows.slice(this.rows.indexOf(this.header) + 1).forEach((row) => this.index(row));
  }

  static async read(file) {
    const text = new TextDecoder("utf-8", { fatal: true }).decode(await file.arrayBuffer());
    return new RatingsFile(text.trim() ? parseTable(text) : [["source", "rating", "comment"]]);
  }

  index(row) {
    const name = imageName(row[this.source] ?? "");
    this.byName.set(name, [...(this.byName.get(name) ?? []), row]);
  }

  rowsNamed(names) {
    return [...new Set(names)].flatMap((name) => this.byName.get(name) ?? []);
  }

  ratingIn(row) {
    return /^(accept|reject)/.exec(filled(row[this.rating]).toLowerCase())?.[0] ?? "";
  }

  // As in braingrade itself, one row that rejects a scan is enough.
  verdictOn(names) {
    const rows = this.rowsNamed(names);
    const row = rows.findLast((each) => this.ratingIn(each) === "reject") ?? rows.at(-1);
    return row ? { rating: this.ratingIn(row), comment: filled(row[this.comment]) } : NO_VERDICT;
  }

  set(scan, { rating, comment }) {
    if (!this.rowsNamed(scan.ownNames).length) {
      this.rows.push(this.header.map((_, column) => (column === this.source ? scan.source : "n/a")));
      this.index(this.rows.at(-1));
    }
    for (const row of this.rowsNamed(scan.ownNames)) {
      while (row.length < this.header.length) row.push("n/a");
      [row[this.rating], row[this.comment]] = [rating || "n/a", comment || "n/a"];
    }
  }

  get text() {
    const quoted = (cell) => (/["\t\r\n]/.test(cell) ? `"${cell.replaceAll('"', '""')}"` : cell);
    return this.rows.map((row) => row.map(quoted).join("\t") + "\n").join("");
  }
}
