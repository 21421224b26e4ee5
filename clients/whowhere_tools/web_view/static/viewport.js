// Lets the user move and zoom a floor, by mouse, by touch and by keyboard. North is up: x runs right and y runs up.

import { fillParent } from "./dom.js";

// These are in CSS pixels for each metre.
const MIN_SCALE = 0.5;
const MAX_SCALE = 400;
const MARGIN_PX = 24;
// An arrow key moves by this many pixels, and by a fifth of it with Shift.
const KEY_STEP_PX = 20;
// A pointer that moves less than this between press and release has tapped.
const TAP_PX = 6;
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] };

export class Viewport {
  size = { width: 0, height: 0 };
  scale = 40;
  /** This is the point in the middle of the view, in metres. */
  centre = [0, 0];
  wasMoved = false;
  /** This is called with a point in metres when the user taps it, or presses Enter with it in the middle. */
  onPoint = () => {};
  #canvas;
  #onChange;
  #extent;
  #pointers = new Map();
  #travelPx = 0;

  /** `extent` returns the points, in metres, that `fit` brings into view. */
  constructor(canvas, onChange, extent) {
    [this.#canvas, this.#onChange, this.#extent] = [canvas, onChange, extent];
    fillParent(canvas, (size) => {
      this.size = size;
      if (this.wasMoved) onChange();
      else this.fit();
    });
    canvas.onpointerdown = (event) => {
      canvas.setPointerCapture(event.pointerId);
      this.#travelPx = this.#pointers.size || event.button ? Infinity : 0;
      this.#pointers.set(event.pointerId, event);
    };
    canvas.onpointermove = (event) => this.#drag(event);
    canvas.onpointerup = (event) => {
      if (this.#pointers.delete(event.pointerId) && this.#travelPx < TAP_PX) this.onPoint(this.pointOf(event));
    };
    canvas.onpointercancel = (event) => this.#pointers.delete(event.pointerId);
    canvas.parentElement.onwheel = (event) => {
      event.preventDefault();
      this.zoom(event.deltaY < 0 ? 1.15 : 1 / 1.15, this.pointOf(event));
    };
    canvas.onkeydown = (event) => this.#press(event);
  }

  /** Turns metres into pixels. */
  pixel = (x, y) => [
    this.size.width / 2 + (x - this.centre[0]) * this.scale,
    this.size.height / 2 - (y - this.centre[1]) * this.scale,
  ];

  /** Returns the point under a pointer, in metres. */
  pointOf({ clientX, clientY }) {
    const { left, top, width, height } = this.#canvas.getBoundingClientRect();
    return [this.centre[0] + (clientX - left - width / 2) / this.scale, this.centre[1] - (clientY - top - height / 2) / this.scale];
  }

  /** Returns how far a key moves things, in metres, or undefined if it is no arrow. */
  stepOf({ key, shiftKey }) {
    return ARROWS[key]?.map((sign) => (sign * KEY_STEP_PX) / (shiftKey ? 5 : 1) / this.scale);
  }

  fit() {
    const points = this.#extent();
    const [[left, right], [bottom, top]] = [0, 1]
      .map((axis) => points.map((point) => point[axis]))
      .map((values) => [Math.min(...values), Math.max(...values)]);
    const { width, height } = this.size;
    this.#setScale(Math.min((width - 2 * MARGIN_PX) / (right - left), (height - 2 * MARGIN_PX) / (top - bottom)));
    this.centre = [(left + right) / 2, (bottom + top) / 2];
    this.wasMoved = false;
    this.#onChange();
  }

  /** Zooms by a factor, and keeps the point `fixed` where it is on the screen. */
  zoom(factor, fixed = this.centre) {
    const former = this.scale;
    this.#setScale(former * factor);
    this.#moveBy(fixed.map((value, axis) => (value - this.centre[axis]) * (1 - former / this.scale)));
  }

  #setScale(scale) {
    this.scale = Math.min(Math.max(scale, MIN_SCALE), MAX_SCALE);
  }

  #moveBy([dx, dy]) {
    this.centre = [this.centre[0] + dx, this.centre[1] + dy];
    this.wasMoved = true;
    this.#onChange();
  }

  #drag(event) {
    const last = this.#pointers.get(event.pointerId);
    if (!last) return;
    this.#pointers.set(event.pointerId, event);
    const distance = (a, b) => Math.hypot(a.clientX - b.clientX, a.clientY - b.clientY);
    const other = [...this.#pointers.values()].find((each) => each !== event);
    this.#travelPx += distance(event, last);
    if (other) this.zoom(distance(event, other) / distance(last, other) || 1, this.pointOf(other));
    else if (this.#travelPx >= TAP_PX) this.#moveBy([(last.clientX - event.clientX) / this.scale, (event.clientY - last.clientY) / this.scale]);
  }

  #press(event) {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const step = this.stepOf(event);
    if (step) this.#moveBy(step);
    else if (event.key === "+" || event.key === "=") this.zoom(1.25);
    else if (event.key === "-") this.zoom(0.8);
    else if (event.key === "Enter" || event.key === " ") this.onPoint(this.centre);
    else return;
    event.preventDefault();
  }
}
