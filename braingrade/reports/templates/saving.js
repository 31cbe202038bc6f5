// Getting the verdicts into ratings.tsv. Some browsers let a page write to a folder that the
// user picks: then the file is read again before each save. All of them can download.

const RATINGS = "ratings.tsv";
const AUTOSAVE_MS = 800;
let folder, autosave;
let saving = Promise.resolve();

const unlessAbsent = (error) => (error.name === "NotFoundError" ? null : Promise.reject(error));

// It is the right folder if it holds a review of these scans.
async function pickFolder() {
  const picked = await showDirectoryPicker({ id: "braingrade", mode: "readwrite" });
  const group = await picked.getDirectoryHandle("group").catch(unlessAbsent);
  const page = await group?.getFileHandle("review.html").catch(unlessAbsent);
  const text = page ? await (await page.getFile()).text() : "";
  if (!text.includes(SCANS[0].key)) {
    throw new Error(`${picked.name} is not this review's output folder. Pick the one that holds group.`);
  }
  return picked;
}

async function writeToFolder() {
  const present = await folder.getFileHandle(RATINGS).catch(unlessAbsent);
  adopt(await RatingsFile.read(present ? await present.getFile() : new Blob()));
  const [before, result, sent] = [file, merged(), new Map(edits)];
  if (result.text === before.text) return;
  const stream = await (present ?? (await folder.getFileHandle(RATINGS, { create: true }))).createWritable();
  await stream.write(result.text);
  await stream.close();
  settle(before, result, sent);
}

// Saved edits are done. Those made during the save now follow from the new file.
function settle(before, after, sent) {
  const followed = [...new Set([...sent.keys(), ...edits.keys()])].filter((scan) => !inConflict(scan));
  const wanted = followed.map((scan) => [scan, edits.get(scan) ?? before.verdictOn(scan.names)]);
  adopt(after);
  for (const [scan, { rating, comment }] of wanted) change(scan, { rating, comment });
}

function save() {
  const failed = (error) => say(`${RATINGS} was not saved: ${error.message} Your verdicts are still here.`);
  saving = saving.then(writeToFolder).catch(failed).then(update);
}

element("save").hidden = !window.showDirectoryPicker;
element("save").addEventListener("click", async () => {
  try {
    folder ??= await pickFolder();
  } catch (error) {
    return say(error.name === "AbortError" ? "" : `Nothing was saved: ${error.message}`);
  }
  say("");
  element("save").textContent = `Saving into ${folder.name} as you go`;
  save();
});
addEventListener("verdicts", () => {
  clearTimeout(autosave);
  if (folder) autosave = setTimeout(save, AUTOSAVE_MS);
});

element("download").addEventListener("click", () => {
  const href = URL.createObjectURL(new Blob([merged().text], { type: "text/tab-separated-values" }));
  Object.assign(document.createElement("a"), { href, download: RATINGS }).click();
  say(`Move the download to the top of the output folder, as ${RATINGS}. It holds every row that this page knows of. ` +
    "If that file has changed since the group level ran, load it here first, and download again.");
});

element("load").addEventListener("click", () => element("chosen").click());
element("chosen").addEventListener("change", async ({ target }) => {
  const [chosen] = target.files;
  try {
    const loaded = await RatingsFile.read(chosen);
    const dropped = SCANS.filter((scan) => inFile(scan).rating && !loaded.verdictOn(scan.names).rating);
    if (dropped.length && !confirm(`That file lacks ${dropped.length} verdicts that ${RATINGS} had, such as that on ${dropped[0].stem}. Drop them?`)) return;
    adopt(loaded);
    say(`${chosen.name} is loaded, and your own changes are kept.`);
  } catch (error) {
    say(`${chosen.name} was not loaded: ${error.message}`);
  } finally {
    target.value = "";
    update();
  }
});
