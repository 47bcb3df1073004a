// Numbers as text, and text as elements. A trace's names only ever become text nodes.
"use strict";

const UNITS = [
  [1e9, "s"],
  [1e6, "ms"],
  [1e3, "µs"],
  [1, "ns"],
];
const HIDING_CHARACTERS = /[\p{Cc}\p{Bidi_Control}\u200b\u2028\u2029\u2060\ufeff]/gu;

function showTime(ns) {
  const [size, unit] = UNITS.find(([size]) => ns >= size * 0.9995) ?? UNITS.at(-1);
  const value = ns / size;
  const decimals = size === 1 || value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2;
  return ns ? `${value.toFixed(decimals)} ${unit}` : "0";
}

// For axes, where two figures are enough.
function showRoundTime(ns) {
  const [size, unit] = UNITS.find(([size]) => ns >= size) ?? UNITS.at(-1);
  return `${Number((ns / size).toPrecision(2))} ${unit}`;
}

function showInstant(ns, decimals = 6) {
  return `${(ns / 1e9).toFixed(decimals)} s`;
}

function showCount(count) {
  return String(count).replace(/\B(?=(\d{3})+$)/g, ",");
}

function showShare(share) {
  return share > 0 && share < 0.001 ? "<0.1%" : `${(share * 100).toFixed(1)}%`;
}

function plural(count, noun) {
  return `${showCount(count)} ${noun}${count === 1 ? "" : "s"}`;
}

// Spells out the characters that would hide or reorder their neighbours.
function visible(text) {
  return text.replace(HIDING_CHARACTERS, (character) => {
    const code = character.codePointAt(0);
    const hex = code.toString(16);
    return code < 0x80 ? `\\x${hex.padStart(2, "0")}` : `\\u${hex.padStart(4, "0")}`;
  });
}

function clamp(value, low, high) {
  return Math.max(low, Math.min(high, value));
}

function sum(values) {
  return values.reduce((total, value) => total + value, 0);
}

function byId(id) {
  return document.getElementById(id);
}

// Children are elements, strings, or lists of them; null and false are left out.
function fill(parent, ...children) {
  const fragment = document.createDocumentFragment();
  for (const child of children.flat(Infinity)) {
    if (child) fragment.append(typeof child === "string" ? visible(child) : child);
  }
  parent.replaceChildren(fragment);
  return parent;
}

// el("td.number", { onclick, style: { width: "5%" } }, "text")
function el(selector, { style = {}, ...attributes } = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.className = classes.join(" ");
  for (const [name, value] of Object.entries(style)) element.style.setProperty(name, value);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element[name] = value;
    else if (value !== null) element.setAttribute(name, value);
  }
  return fill(element, children);
}

function link(text, onclick) {
  return el("button.link", { onclick }, text);
}

function muted(...children) {
  return el("span.muted", {}, children);
}

function coloured(selector, colour, style = {}) {
  const hatched = colour === "unknown" ? ".hatched" : "";
  return el(selector + hatched, { style: { "--colour": `var(--${colour})`, ...style } });
}

function swatch(colour) {
  return coloured("span.swatch", colour);
}

function showTooltip(event, ...children) {
  const tooltip = fill(byId("tooltip"), children);
  tooltip.hidden = false;
  tooltip.style.left = "0";
  const { width, height } = tooltip.getBoundingClientRect();
  const fitsBelow = event.clientY + 18 + height < innerHeight;
  tooltip.style.left = `${clamp(event.clientX + 12, 0, innerWidth - width - 20)}px`;
  tooltip.style.top = `${fitsBelow ? event.clientY + 18 : event.clientY - height - 10}px`;
}

function hideTooltip() {
  byId("tooltip").hidden = true;
}
