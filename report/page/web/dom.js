// Builds elements. A trace's names only ever become text nodes.
"use strict";

/** @typedef {Node | string | false | 0 | null | undefined | any[]} Content */

const NARROW = matchMedia("(max-width: 860px)");

/**
 * @param {string} id
 * @returns {any}
 */
function byId(id) {
  return document.getElementById(id);
}

/**
 * Lists are flattened, and what is false is left out.
 * @param {HTMLElement} parent
 * @param {Content[]} children
 */
function fill(parent, ...children) {
  const fragment = document.createDocumentFragment();
  for (const child of /** @type {any[]} */ (children).flat(Infinity)) {
    if (child) fragment.append(typeof child === "string" ? visible(child) : child);
  }
  parent.replaceChildren(fragment);
  return parent;
}

/**
 * el("td.number", { onclick, style: { width: "5%" } }, "text")
 * @param {string} selector
 * @param {Record<string, any>} attributes
 * @param {Content[]} children
 */
function el(selector, { style = {}, ...attributes } = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.className = classes.join(" ");
  for (const [name, value] of Object.entries(style)) element.style.setProperty(name, value);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") Object.assign(element, { [name]: value });
    else if (value !== null) element.setAttribute(name, visible(String(value)));
  }
  return fill(element, children);
}

/**
 * @param {Content} text
 * @param {() => void} onclick
 */
function link(text, onclick) {
  return el("button.link", { onclick }, text);
}

/** @param {Content[]} children */
function muted(...children) {
  return el("span.muted", {}, children);
}

/**
 * @param {string} selector
 * @param {string} colour
 */
function coloured(selector, colour, style = {}) {
  const hatched = colour === "unknown" ? ".hatched" : "";
  return el(selector + hatched, { style: { "--colour": `var(--${colour})`, ...style } });
}

/**
 * @param {MouseEvent} event
 * @param {Content[]} children
 */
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

/**
 * For drawing: at most once a frame, however often it is called.
 * @param {() => void} draw
 */
function eachFrame(draw) {
  let due = false;
  return () => {
    if (due) return;
    due = true;
    requestAnimationFrame(() => {
      due = false;
      draw();
    });
  };
}
