// The slice viewer. reports/viewer.py packs BRAIN. Volumes have x changing fastest, then y.

const VIEW = document.querySelector("#viewer");
const control = (name) => VIEW.querySelector(`[name=${name}]`);
const canvas = VIEW.querySelector("canvas");
// For each slicing axis: the axes that run right and up, and what lies at the left and right.
const PLANES = [[1, 2, "P", "A"], [0, 2, "L", "R"], [0, 1, "L", "R"]];
const CANVAS_PIXELS = 1000;
const WIDENING = 1.5; // of an enlarged view, so that it holds both temporal lobes
const point = BRAIN.start.map((start, axis) => [0, -22, -18][axis] - start);
const slicingAxis = () => Number(control("plane").value);
let volumes, unpacking;

async function inflate(text) {
  const bytes = Uint8Array.from(atob(text), (character) => character.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

async function unpackAnatomy() {
  const image = Object.assign(new Image(), { src: BRAIN.anatomy });
  await image.decode();
  const context = new OffscreenCanvas(image.width, image.height).getContext("2d");
  context.drawImage(image, 0, 0);
  const { data } = context.getImageData(0, 0, image.width, image.height);
  const [width, , height] = BRAIN.shape;
  return ([x, y, z]) => {
    const [row, column] = [Math.floor(y / BRAIN.tiles), y % BRAIN.tiles];
    return data[4 * ((row * height + z) * image.width + column * width + x)];
  };
}

function sampler(voxels, step) {
  const [width, depth] = BRAIN.shape.map((size) => Math.ceil(size / step));
  const coarse = (index) => Math.floor(index / step);
  return ([x, y, z]) => voxels[coarse(x) + width * (coarse(y) + depth * coarse(z))];
}

// Each volume is a function from a voxel to its value.
async function unpack() {
  const label = sampler(await inflate(BRAIN.labels), 1);
  const maps = {};
  for (const [name, { byLabel, voxels }] of Object.entries(BRAIN.layers)) {
    maps[name] = byLabel ? (at) => byLabel[label(at)] : sampler(await inflate(voxels), BRAIN.mapStep);
  }
  return { grey: await unpackAnatomy(), label, maps };
}

// The part of the slice that is shown. When enlarged, it is centred on the point.
function framing() {
  const [right, up] = PLANES[slicingAxis()];
  const [[left, width], [bottom, height]] = [right, up].map((axis) => {
    const wanted = (BRAIN.shape[axis] / Number(control("zoom").value)) * (axis === right ? WIDENING : 1);
    const size = Math.min(Math.round(wanted), BRAIN.shape[axis]);
    return [Math.max(0, Math.min(point[axis] - (size >> 1), BRAIN.shape[axis] - size)), size];
  });
  const voxel = (column, row) => point.with(right, left + column).with(up, bottom + height - 1 - row);
  return { width, height, voxel, scale: Math.round(CANVAS_PIXELS / Math.max(width, height)) };
}

// The colour that `colourOf` gives each voxel, or none, as a picture with a pixel for each.
function paint({ width, height, voxel }, colourOf) {
  const image = new ImageData(width, height);
  for (let at = 0; at < width * height; at++) {
    const colour = colourOf(voxel(at % width, Math.floor(at / width)));
    if (colour) image.data.set([...colour, 255], 4 * at);
  }
  const picture = new OffscreenCanvas(width, height);
  picture.getContext("2d").putImageData(image, 0, 0);
  return picture;
}

// Each outline lies just inside its region, so that neighbours both keep theirs.
function outline(context, { width, height, voxel, scale }, regionOf, colourOf) {
  const region = (column, row) => regionOf(volumes.label(voxel(column, row)));
  const line = scale < 10 ? 1.5 : 2;
  for (let row = 1; row < height - 1; row++) {
    for (let column = 1; column < width - 1; column++) {
      const own = region(column, row);
      if (!own) continue;
      const [x, y] = [column * scale, row * scale];
      context.fillStyle = `rgb(${colourOf(own)})`;
      if (region(column - 1, row) !== own) context.fillRect(x, y, line, scale);
      if (region(column + 1, row) !== own) context.fillRect(x + scale - line, y, line, scale);
      if (region(column, row - 1) !== own) context.fillRect(x, y, scale, line);
      if (region(column, row + 1) !== own) context.fillRect(x, y + scale - line, scale, line);
    }
  }
}

function drawOverlay(context, frame, layer) {
  const ownColour = (label) => BRAIN.palette[label];
  if (layer === "key") {
    outline(context, frame, (label) => BRAIN.outlined.includes(label) && label, ownColour);
  } else if (layer === "labels") {
    outline(context, frame, (label) => label > 1 && label, ownColour);
    outline(context, frame, Boolean, () => BRAIN.cavityColour);
  } else {
    const colours = paint(frame, (at) => BRAIN.scale[volumes.maps[layer](at) - 1]);
    Object.assign(context, { globalAlpha: 0.6, imageSmoothingEnabled: false });
    context.drawImage(colours, 0, 0, canvas.width, canvas.height);
  }
}

function draw() {
  const [axis, frame, layer] = [slicingAxis(), framing(), control("layer").value];
  [canvas.width, canvas.height] = [frame.width * frame.scale, frame.height * frame.scale];
  const context = canvas.getContext("2d");
  const grey = paint(frame, (at) => Array(3).fill(volumes.grey(at)));
  context.drawImage(grey, 0, 0, canvas.width, canvas.height);
  if (control("overlay").checked) drawOverlay(context, frame, layer);
  Object.assign(control("slice"), { max: BRAIN.shape[axis] - 1, value: point[axis] });
  control("where").value = `${"xyz"[axis]} = ${point[axis] + BRAIN.start[axis]}`.replace("-", "−");
  VIEW.querySelectorAll(".stage b").forEach((mark, side) => (mark.textContent = PLANES[axis][2 + side]));
  for (const key of VIEW.querySelectorAll("[data-key]")) key.hidden = key.dataset.key !== layer;
}

function moveTo(index) {
  point[slicingAxis()] = Math.max(0, Math.min(index, BRAIN.shape[slicingAxis()] - 1));
  draw();
}
const step = (slices) => moveTo(point[slicingAxis()] + slices);

function voxelUnder({ offsetX, offsetY }) {
  const { width, height, voxel } = framing();
  const place = (offset, shown, count) => Math.max(0, Math.min(Math.floor((offset / shown) * count), count - 1));
  return voxel(place(offsetX, canvas.clientWidth, width), place(offsetY, canvas.clientHeight, height));
}

function nameStructure(event) {
  control("structure").value = BRAIN.captions[volumes.label(voxelUnder(event))] ?? "";
}

async function openAt({ axis, mm, layer }) {
  volumes = await (unpacking ??= unpack());
  const isHeld = [...control("layer").options].some((option) => option.value === layer);
  control("layer").value = isHeld ? layer : "labels";
  control("plane").value = axis;
  control("zoom").value = layer === "key" ? 2 : 1;
  control("overlay").checked = true;
  if (layer === "key") [point[0], point[2]] = [-BRAIN.start[0], -18 - BRAIN.start[2]];
  moveTo(mm - BRAIN.start[axis]);
  VIEW.showModal();
}

for (const button of document.querySelectorAll("button[data-layer]")) {
  button.addEventListener("click", () => openAt(button.dataset));
}
control("slice").addEventListener("input", (event) => moveTo(Number(event.target.value)));
for (const name of ["plane", "layer", "zoom", "overlay"]) control(name).addEventListener("change", draw);
control("back").addEventListener("click", () => step(-1));
control("forward").addEventListener("click", () => step(1));
control("close").addEventListener("click", () => VIEW.close());
canvas.addEventListener("pointermove", nameStructure);
canvas.addEventListener("click", (event) => {
  nameStructure(event);
  point.splice(0, 3, ...voxelUnder(event));
  draw();
});
canvas.addEventListener("wheel", (event) => {
  event.preventDefault();
  step(-Math.sign(event.deltaY));
}, { passive: false });
VIEW.addEventListener("keydown", (event) => {
  const slices = { ArrowLeft: -1, ArrowDown: -1, ArrowRight: 1, ArrowUp: 1 }[event.key];
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key.toLowerCase() === "o") control("overlay").click();
  if (slices && !event.target.matches("select")) {
    event.preventDefault();
    step(slices);
  }
});
