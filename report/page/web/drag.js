// Tells a drag from a click.
"use strict";

const DRAG_PIXELS = 3;

/**
 * @typedef {Stretch & { x: number, shift: boolean }} Press Where a drag began, and the view then.
 */

/**
 * @param {HTMLElement} element
 * @param {(event: PointerEvent, press: Press) => void} move
 * @param {(event: PointerEvent, press: Press, moved: boolean) => void} release
 */
function onDrag(element, move, release) {
  /** @type {Press | null} */
  let press = null;
  let moved = false;
  element.addEventListener("pointerdown", (event) => {
    if (event.button) return;
    press = { x: event.offsetX, shift: event.shiftKey, start: view.start, end: view.end };
    moved = false;
    element.setPointerCapture(event.pointerId);
  });
  element.addEventListener("pointermove", (event) => {
    if (press && (moved ||= Math.abs(event.offsetX - press.x) > DRAG_PIXELS)) move(event, press);
  });
  element.addEventListener("pointerup", (event) => {
    if (press) release(event, press, moved);
    press = null;
  });
  element.addEventListener("pointercancel", () => (press = null));
}

/**
 * @param {number} a
 * @param {number} b
 * @returns {Stretch}
 */
function stretchBetween(a, b) {
  return { start: Math.min(a, b), end: Math.max(a, b) };
}
