// Builds and updates elements. Every name reaches the page through these functions, as text and never as HTML.
// The page's content security policy forbids making markup from strings.

export const $ = (selector, within = document) => within.querySelector(selector);

export function make(tag, className = "", ...children) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...children);
  return element;
}

export const button = (text, onclick, className = "") =>
  Object.assign(make("button", className, text), { type: "button", onclick });

export function write(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/** Writes a text that may be cut short, with the whole of it as a tooltip. */
export function writeWhole(element, text) {
  write(element, text);
  if (element.title !== text) element.title = text;
}

/** Shows the text, or hides the element if there is none. */
export function announce(element, text) {
  write(element, text);
  element.hidden = !text;
}

/** Keeps one child for each item. Children stay in place across updates, so they can be clicked and focused. */
export function keepInStep(parent, items, keyOf, create, update) {
  const old = new Map([...parent.children].map((child) => [child.dataset.key, child]));
  const keys = items.map((item) => String(keyOf(item)));
  const wanted = new Set(keys);
  const focused = parent.contains(document.activeElement) ? document.activeElement : null;
  for (const [key, child] of old) if (!wanted.has(key)) child.remove();
  items.forEach((item, index) => {
    const child = old.get(keys[index]) ?? create(item);
    child.dataset.key = keys[index];
    if (parent.children[index] !== child) parent.insertBefore(child, parent.children[index] ?? null);
    update(child, item, index);
  });
  // Moving an element takes the keyboard's focus from it.
  if (focused?.isConnected && focused !== document.activeElement) focused.focus({ preventScroll: true });
}

/** Fills a `select` or a `datalist`. Each option is a value, and the text that stands for it. */
export function setOptions(list, options) {
  const create = ([value]) => Object.assign(make("option"), { value });
  keepInStep(list, options, ([value]) => value, create, (option, [, text = ""]) => write(option, text));
}

/** Draws a picture, or the part [x, y, width, height] of it, onto a canvas of the same size. */
export function paint(canvas, picture, [x, y, width, height] = [0, 0, picture.width, picture.height]) {
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  canvas.getContext("2d").drawImage(picture, x, y, width, height, 0, 0, width, height);
}

/** Returns one of the colours that page.css defines. */
export const color = (name) => (colors[name] ??= getComputedStyle(document.documentElement).getPropertyValue(`--${name}`));
const colors = {};

/** Keeps a canvas as large as its parent. `onResize` gets the size in CSS pixels, and must draw it again. */
export function fillParent(canvas, onResize) {
  new ResizeObserver(([{ contentRect: { width, height } }]) => {
    Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
    canvas.getContext("2d").scale(devicePixelRatio, devicePixelRatio);
    onResize({ width, height });
  }).observe(canvas.parentElement);
}
