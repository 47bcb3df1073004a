// Numbers and names as text.
"use strict";

/** @type {[number, string][]} */
const TIME_UNITS = [
  [1e9, "s"],
  [1e6, "ms"],
  [1e3, "µs"],
  [1, "ns"],
];
const SIZE_UNITS = ["B", "KiB", "MiB", "GiB", "TiB"];
const HIDING_CHARACTERS = /[\p{Cc}\p{Bidi_Control}\u200b\u2028\u2029\u2060\ufeff]/gu;

/** @param {number} value */
function threeFigures(value) {
  return value.toFixed(value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2);
}

/** @param {number} ns */
function showTime(ns) {
  const [size, unit] = TIME_UNITS.find(([size]) => ns >= size * 0.9995) ?? TIME_UNITS.at(-1);
  return ns ? `${size === 1 ? Math.round(ns) : threeFigures(ns / size)} ${unit}` : "0";
}

/**
 * For axes, where two figures are enough.
 * @param {number} ns
 */
function showRoundTime(ns) {
  const [size, unit] = TIME_UNITS.find(([size]) => ns >= size) ?? TIME_UNITS.at(-1);
  return ns ? `${Number((ns / size).toPrecision(2))} ${unit}` : "0";
}

/** @param {number} ns */
function showInstant(ns, decimals = 6) {
  return `${(ns / 1e9).toFixed(decimals)} s`;
}

/** @param {number} count */
function showCount(count) {
  return String(count).replace(/\B(?=(\d{3})+$)/g, ",");
}

/** @param {number} bytes */
function showSize(bytes) {
  const power = clamp(Math.floor(Math.log2(bytes) / 10), 0, SIZE_UNITS.length - 1);
  return `${power ? threeFigures(bytes / 1024 ** power) : bytes} ${SIZE_UNITS[power]}`;
}

/** @param {number} share */
function showShare(share) {
  return share > 0 && share < 0.001 ? "<0.1%" : `${(share * 100).toFixed(1)}%`;
}

/**
 * @param {number} count
 * @param {string} noun
 */
function plural(count, noun) {
  return `${showCount(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/** @param {string} text */
function capitalised(text) {
  return text[0].toUpperCase() + text.slice(1);
}

/**
 * Spells out the characters that would hide or reorder their neighbours.
 * @param {string} text
 */
function visible(text) {
  return text.replace(HIDING_CHARACTERS, (character) => {
    const code = character.codePointAt(0);
    const hex = code.toString(16);
    return code < 0x80 ? `\\x${hex.padStart(2, "0")}` : `\\u${hex.padStart(4, "0")}`;
  });
}
