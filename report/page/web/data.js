// Reads what report/page/data.h describes: tables, names and runs of numbers.
"use strict";

/** @typedef {Record<string, any>} Row */

const DIGITS = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
const DIGIT_VALUES = new Uint8Array(128);
[...DIGITS].forEach((digit, value) => (DIGIT_VALUES[digit.charCodeAt(0)] = value));

const data = JSON.parse(byId("data").textContent);
/** @type {(string | null)[]} The first stands for none. */
const NAMES = [null, ...data.names.map(visible)];

class Numbers {
  /** @param {string} text */
  constructor(text, at = 0) {
    this.text = text;
    this.at = at;
  }

  get isOver() {
    return this.at >= this.text.length;
  }

  next() {
    const { text } = this;
    let { at } = this;
    let digit = DIGIT_VALUES[text.charCodeAt(at++)];
    let value = digit & 31;
    for (let scale = 32; digit & 32; scale *= 32) {
      digit = DIGIT_VALUES[text.charCodeAt(at++)];
      value += (digit & 31) * scale;
    }
    this.at = at;
    return value;
  }

  signed() {
    const value = this.next();
    return value % 2 ? -(value + 1) / 2 : value / 2;
  }

  /** For what is stored as one more than it is, so that 0 can be none. */
  id() {
    const value = this.next();
    return value ? value - 1 : null;
  }

  name() {
    return NAMES[this.next()];
  }

  /**
   * Calls `read` until the numbers are used up.
   * @template T
   * @param {(numbers: Numbers) => T} read
   */
  all(read) {
    const items = [];
    while (!this.isOver) items.push(read(this));
    return items;
  }
}

/**
 * @param {any[][]} table
 * @param {string[]} laterKeys Those that the caller will fill in.
 * @returns {any[]}
 */
function unpack([columns, ...rows], laterKeys = []) {
  const isName = columns.map((key) => key[0] === "@");
  const keys = columns.map((key) => key.replace("@", ""));
  // Rows that start as copies of one object share its shape, which keeps them fast.
  const blank = Object.fromEntries(
    [...keys, ...laterKeys].map((key) => [key, /** @type {any} */ (null)]),
  );
  return rows.map((values) => {
    const row = { ...blank };
    for (let i = 0; i < keys.length; i++) row[keys[i]] = isName[i] ? NAMES[values[i]] : values[i];
    return row;
  });
}
