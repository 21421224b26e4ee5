// Keeps a button for each person, on a plan, in a picture or in a list.

import { $, keepInStep, make, write, writeWhole } from "./dom.js";
import { caption } from "./words.js";

// These sizes are in CSS pixels, and agree with stages.css.
const LABEL_HEIGHT = 19;
const LABEL_PADDING = 12;
const MAX_LABEL_WIDTH = 160;
const DOT_RADIUS = 10;
const EDGE_MARGIN = 22;
// A label is tried at these distances from its dot, in label heights, before it is left out.
const LABEL_ROWS = [0, 1, 2, 3];

const ruler = Object.assign(make("canvas").getContext("2d"), { font: "600 12px system-ui, sans-serif" });

export const personKey = ({ stream_id, track }) => `${stream_id}/${track}`;

/** Keeps a button for each person. `place` moves a button to where its person is. */
function markPeople(parent, people, onPick, place) {
  const create = () => make("button", "", make("bdi"));
  keepInStep(parent, people, personKey, create, (mark, person) => {
    mark.className = `mark ${person.identity}${person.seen ? "" : " unseen"}`;
    mark.onclick = () => onPick(person);
    mark.ariaLabel = mark.title = caption(person);
    write(mark.firstChild, caption(person));
    place(mark, person);
  });
}

export const overlap = (a, b) => a.x < b.x + b.width && b.x < a.x + a.width && a.y < b.y + b.height && b.y < a.y + a.height;

/** Returns the places that a label may take around a dot, nearest first, as offsets of its top left corner. */
function labelOffsets(width) {
  const beside = [[DOT_RADIUS + 2, -LABEL_HEIGHT / 2], [-DOT_RADIUS - 2 - width, -LABEL_HEIGHT / 2]];
  return LABEL_ROWS.flatMap((row) => {
    const gap = DOT_RADIUS + 2 + row * (LABEL_HEIGHT + 1);
    const lefts = [-width / 2, -DOT_RADIUS, DOT_RADIUS - width];
    return [...lefts.flatMap((x) => [[x, -gap - LABEL_HEIGHT], [x, gap]]), ...(row ? [] : beside)];
  });
}

const RANKS = { stranger: 0, known: 1, undecided: 2 };
const byImportance = (a, b) => RANKS[a.person.identity] - RANKS[b.person.identity];

/**
 * Puts a mark's label at the first of its offsets from [x, y] that is inside `size` and clear of the rectangles in
 * `taken`. Returns its rectangle. A label with no room is hidden, and is still a tooltip.
 */
function placeLabel(mark, person, [x, y], offsets, size, taken) {
  const width = Math.min(Math.ceil(ruler.measureText(caption(person)).width) + LABEL_PADDING, MAX_LABEL_WIDTH);
  const places = offsets(width).map(([left, top]) => ({ x: x + left, y: y + top, width, height: LABEL_HEIGHT }));
  const isInside = (box) => box.x >= 0 && box.y >= 0 && box.x + width <= size.width && box.y + box.height <= size.height;
  const found = places.find((box) => isInside(box) && !taken.some((other) => overlap(box, other)));
  mark.firstChild.hidden = !found;
  if (found) mark.firstChild.style.translate = `${found.x - x}px ${found.y - y}px`;
  return found;
}

/** Shows people as boxes on a picture. `boxOf` returns a person's x0, y0, x1 and y1, as shares of the picture. */
export function markBoxes(parent, people, boxOf, onPick) {
  const size = { width: parent.clientWidth, height: parent.clientHeight };
  const boxes = [];
  markPeople(parent, people, onPick, (mark, person) => {
    const [x0, y0, x1, y1] = boxOf(person);
    const [left, top, width, height] = [x0, y0, x1 - x0, y1 - y0].map((share) => `${100 * share}%`);
    // Smaller boxes lie on top, so that each can be clicked.
    Object.assign(mark.style, { left, top, width, height, zIndex: Math.round(1000 * (1 - y1 + y0)) });
    boxes.push({ mark, person, corner: [x0 * size.width, y0 * size.height], width: (x1 - x0) * size.width, height: (y1 - y0) * size.height });
  });
  const taken = [];
  // A label on somebody else's head would seem to name them.
  const heads = boxes.map(({ corner: [x, y], width, height }) => ({ x, y: y - LABEL_HEIGHT / 2, width, height: height / 3 }));
  for (const box of [...boxes].sort(byImportance)) {
    const { mark, person, corner, width, height } = box;
    const otherHeads = heads.filter((_, index) => boxes[index] !== box);
    // Above the box or below it, a label hides nothing of the person.
    const tops = [-LABEL_HEIGHT, height, -2 * LABEL_HEIGHT - 1, ...LABEL_ROWS.map((row) => height - (row + 1) * (LABEL_HEIGHT + 1))];
    const offsets = (labelWidth) => tops.flatMap((top) => [0, 0.5, 1].map((share) => [share * (width - labelWidth), top]));
    const found = placeLabel(mark, person, corner, offsets, size, [...taken, ...otherHeads]);
    if (found) taken.push(found);
  }
}

/**
 * Shows people as dots on a plan of this size. `pixel` turns metres into pixels. Somebody past the edge becomes an
 * arrow at the edge. Labels avoid each other, the dots, and the rectangles in `obstacles`.
 */
export function markDots(context, parent, size, people, pixel, onPick, obstacles = []) {
  const clamp = (value, length) => Math.min(Math.max(value, EDGE_MARGIN), length - EDGE_MARGIN);
  const zoom = $(".zoom", parent.parentElement);
  const corner = { x: zoom.offsetLeft, y: zoom.offsetTop, width: zoom.offsetWidth, height: zoom.offsetHeight };
  const dots = [];
  markPeople(parent, people, onPick, (mark, person) => {
    const [trueX, trueY] = pixel(person.x, person.y);
    const isOutside = trueX < 0 || trueX > size.width || trueY < 0 || trueY > size.height;
    let [x, y] = isOutside ? [clamp(trueX, size.width), clamp(trueY, size.height)] : [trueX, trueY];
    if (isOutside && y > corner.y - EDGE_MARGIN) x = Math.min(x, corner.x - EDGE_MARGIN);
    mark.classList.toggle("outside", isOutside);
    mark.style.translate = `${x}px ${y}px`;
    mark.style.setProperty("--towards", `${Math.atan2(trueY - y, trueX - x)}rad`);
    dots.push({ mark, person, x, y });
  });
  const around = ({ x, y }) => ({ x: x - DOT_RADIUS, y: y - DOT_RADIUS, width: 2 * DOT_RADIUS, height: 2 * DOT_RADIUS });
  const taken = [corner, ...obstacles, ...dots.map(around)];
  for (const { mark, person, x, y } of dots.sort(byImportance)) {
    const found = placeLabel(mark, person, [x, y], labelOffsets, size, taken);
    if (!found) continue;
    taken.push(found);
    // A line ties the label to its dot, since it may lie some way off.
    Object.assign(context, { strokeStyle: "#ffffff70", lineWidth: 1 });
    context.beginPath();
    context.moveTo(x, y);
    context.lineTo(Math.min(Math.max(x, found.x), found.x + found.width), found.y + LABEL_HEIGHT / 2);
    context.stroke();
  }
}

/** Lists people. `describe` returns the second line of a person's row. */
export function listPeople(list, people, onPick, describe) {
  const create = () => make("li", "", make("button", "main", make("bdi"), make("span", "verdict"), make("small")));
  keepInStep(list, people, personKey, create, (row, person) => {
    row.className = person.identity;
    row.firstChild.onclick = () => onPick(person);
    writeWhole($("bdi", row), caption(person));
    writeWhole($("small", row), describe(person));
    const verdict = person.is_track_only ? "this track only" : `${Math.round(100 * person.confidence)} %`;
    write($(".verdict", row), person.name ? verdict : person.identity);
  });
}
