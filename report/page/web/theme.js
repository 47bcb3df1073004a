// Light and dark, the two palettes, and canvases that follow them.
"use strict";

const FONT = '11px system-ui, -apple-system, "Segoe UI", sans-serif';
const colours = new Map();

function colour(name) {
  if (!colours.has(name)) {
    const style = getComputedStyle(document.documentElement);
    colours.set(name, style.getPropertyValue(`--${name}`).trim());
  }
  return colours.get(name);
}

// A colour `share` of the way from one to another.
function blend(from, to, share) {
  const channel = (name, at) => parseInt(colour(name).slice(at, at + 2), 16);
  const mixed = [1, 3, 5].map((at) => channel(from, at) * (1 - share) + channel(to, at) * share);
  return `rgb(${mixed.map(Math.round).join(",")})`;
}

// What is not known is hatched, so that it never passes for a state.
function hatching(context) {
  if (!colours.has("hatching")) {
    const tile = el("canvas", { width: 6, height: 6 });
    const pen = tile.getContext("2d");
    pen.fillStyle = colour("unknown");
    for (let i = 0; i < 6; i++) pen.fillRect(i, 5 - i, 1, 1);
    colours.set("hatching", context.createPattern(tile, "repeat"));
  }
  return colours.get("hatching");
}

// Clears a canvas, sized to its element, and returns a context that draws in CSS pixels.
function beginDrawing(canvas) {
  const { clientWidth: width, clientHeight: height } = canvas;
  canvas.width = Math.round(width * devicePixelRatio);
  canvas.height = Math.round(height * devicePixelRatio);
  const context = canvas.getContext("2d");
  context.scale(devicePixelRatio, devicePixelRatio);
  context.font = FONT;
  context.textBaseline = "middle";
  return { context, width, height };
}

// Text cut to fit; nothing if only a letter or two would.
function drawText(context, text, x, y, width) {
  let shown = text.slice(0, Math.ceil(width / 3));
  const needed = context.measureText(shown).width;
  if (needed > width || shown !== text) {
    shown = shown.slice(0, Math.floor((shown.length * width) / needed));
    while (shown && context.measureText(`${shown}…`).width > width) shown = shown.slice(0, -1);
    if (shown.length < 3) return;
    shown += "…";
  }
  context.fillText(shown, x, y);
}

function refreshLook() {
  colours.clear();
  change({ look: view.look + 1 });
}

// Makes a button switch one attribute of the page. Returns what sets it.
function addToggle(name, off, on) {
  const { dataset } = document.documentElement;
  const set = (isOn) => {
    dataset[name] = isOn ? on : off;
    byId(name).setAttribute("aria-pressed", isOn);
    refreshLook();
  };
  byId(name).onclick = () => set(dataset[name] !== on);
  return set;
}

function startTheme() {
  const dark = matchMedia("(prefers-color-scheme: dark)");
  const setDark = addToggle("theme", "light", "dark");
  addToggle("palette", "usual", "safe")(false);
  setDark(dark.matches);
  dark.onchange = () => setDark(dark.matches);
}
