// Light and dark, the two palettes, and canvases that follow them.
"use strict";

/** @typedef {CanvasRenderingContext2D} Pen */

const FONT = '11px system-ui, -apple-system, "Segoe UI", sans-serif';
/** @type {Map<string, any>} */
const colours = new Map();

/**
 * @param {string} name
 * @returns {string}
 */
function colour(name) {
  if (!colours.has(name)) {
    const style = getComputedStyle(document.documentElement);
    colours.set(name, style.getPropertyValue(`--${name}`).trim());
  }
  return colours.get(name);
}

/**
 * A colour part of the way from one to another.
 * @param {string} from
 * @param {string} to
 * @param {number} share
 */
function blend(from, to, share) {
  /** @type {(name: string, at: number) => number} */
  const channel = (name, at) => parseInt(colour(name).slice(at, at + 2), 16);
  const mixed = [1, 3, 5].map((at) => channel(from, at) * (1 - share) + channel(to, at) * share);
  return `rgb(${mixed.map(Math.round).join(",")})`;
}

/**
 * What is not known is hatched, so that it never passes for a state.
 * @param {Pen} context
 */
function hatching(context) {
  if (!colours.has("hatching")) {
    const tile = Object.assign(document.createElement("canvas"), { width: 6, height: 6 });
    const pen = tile.getContext("2d");
    pen.fillStyle = colour("unknown");
    for (let i = 0; i < 6; i++) pen.fillRect(i, 5 - i, 1, 1);
    colours.set("hatching", context.createPattern(tile, "repeat"));
  }
  return colours.get("hatching");
}

/**
 * Clears a canvas, and returns a context that draws in CSS pixels.
 * @param {HTMLCanvasElement} canvas
 */
function beginDrawing(canvas) {
  const { clientWidth: width, clientHeight: height } = canvas;
  const [across, down] = [width, height].map((size) => Math.round(size * devicePixelRatio));
  if (canvas.width !== across || canvas.height !== down)
    Object.assign(canvas, { width: across, height: down });
  const context = canvas.getContext("2d");
  context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  context.clearRect(0, 0, width + 1, height + 1);
  context.textAlign = "left";
  context.lineWidth = 1;
  context.font = FONT;
  context.textBaseline = "middle";
  return { context, width, height };
}

/**
 * Text cut to fit; nothing if only a letter or two would.
 * @param {Pen} context
 * @param {string} text
 * @param {number} x
 * @param {number} y
 * @param {number} width
 */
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

/**
 * Makes a button switch one attribute of the page. Returns what sets it.
 * @param {string} name
 * @param {string} off
 * @param {string} on
 */
function addToggle(name, off, on) {
  const { dataset } = document.documentElement;
  const set = (/** @type {boolean} */ isOn) => {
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
