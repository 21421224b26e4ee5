// Shows one floor: its map, its areas, and the robots and people on it.

import { AreaEditor } from "./area_editor.js";
import { ask } from "./dialog.js";
import { $, announce, button, color, keepInStep, make, setOptions, write, writeWhole } from "./dom.js";
import { call, fetchPicture } from "./link.js";
import { listPeople, markDots, overlap } from "./marks.js";
import { askForName } from "./naming.js";
import { needing } from "./rights.js";
import { Viewport } from "./viewport.js";
import { goTo, place, poll } from "./views.js";
import { headcount, joined } from "./words.js";

// A floor with no map starts by showing this much around each robot.
const ROBOT_SURROUNDINGS_M = 6;
// The server's maps are grey: 0 is occupied, 205 is unknown and 254 is free. These are their colours as RGBA.
const [OCCUPIED, UNKNOWN, FREE] = [[150, 164, 188, 255], [0, 0, 0, 0], [31, 38, 51, 255]];

const canvas = $("#floor canvas");
const context = canvas.getContext("2d");
const viewport = new Viewport(canvas, draw, extent);
const editor = new AreaEditor(viewport, draw);
let floors = [];
let floor = null;
let live = { robots: [], people: [] };
let mapPicture = { digest: null, canvas: null };

export const wantedFloor = () => floor?.key ?? null;

/** Returns the corners of the map's explored part, in metres. A saved map often has a wide unknown border. */
function mapCorners({ origin: [x, y, yaw], width, height, resolution }) {
  const [left, top, right, bottom] = mapPicture.explored ?? [0, 0, width, height];
  const [cos, sin] = [Math.cos(yaw) * resolution, Math.sin(yaw) * resolution];
  return [left, right].flatMap((u) => [height - top, height - bottom].map((v) => [x + u * cos - v * sin, y + u * sin + v * cos]));
}

/** Returns the points, in metres, that a view of the whole floor must hold. */
function extent() {
  const around = ({ x, y }) => [-1, 1].map((side) => [x + side * ROBOT_SURROUNDINGS_M, y + side * ROBOT_SURROUNDINGS_M]);
  const ground = floor?.map ? mapCorners(floor.map) : (live.robots.length ? live.robots : [{ x: 0, y: 0 }]).flatMap(around);
  return [...ground, ...(floor?.areas ?? []).flatMap(({ corners }) => corners)];
}

async function loadMap({ name, digest }) {
  const loading = (mapPicture = { digest, canvas: null });
  const picture = await fetchPicture("map_picture", { name }).catch(() => null);
  // Without its digest, the map is asked for again.
  if (!picture) return (loading.digest = null);
  const tinted = Object.assign(make("canvas"), { width: picture.width, height: picture.height }).getContext("2d");
  tinted.drawImage(picture, 0, 0);
  const cells = tinted.getImageData(0, 0, picture.width, picture.height);
  const tints = new Uint32Array(Uint8Array.from([OCCUPIED, UNKNOWN, FREE].flat()).buffer);
  const whole = new Uint32Array(cells.data.buffer);
  const { width, height } = picture;
  let [left, top, right, bottom] = [width, height, 0, 0];
  for (let row = 0; row < height; row++) {
    for (let column = 0; column < width; column++) {
      const grey = cells.data[4 * (row * width + column)];
      const kind = grey < 100 ? 0 : grey < 230 ? 1 : 2;
      whole[row * width + column] = tints[kind];
      if (kind === 1) continue;
      left = Math.min(left, column);
      right = Math.max(right, column + 1);
      top = Math.min(top, row);
      bottom = row + 1;
    }
  }
  tinted.putImageData(cells, 0, 0);
  Object.assign(loading, { canvas: tinted.canvas, explored: right ? [left, top, right, bottom] : null });
  if (viewport.wasMoved) draw();
  else viewport.fit();
}

function drawMap({ origin: [x, y, yaw], height, resolution }) {
  context.save();
  context.translate(...viewport.pixel(x, y));
  context.rotate(-yaw);
  context.scale(resolution * viewport.scale, resolution * viewport.scale);
  context.imageSmoothingEnabled = resolution * viewport.scale < 1.5;
  context.drawImage(mapPicture.canvas, 0, -height);
  context.restore();
}

function drawGrid() {
  const { width, height } = viewport.size;
  const step = [0.5, 1, 2, 5, 10, 20, 50, 100].find((metres) => metres * viewport.scale >= 50) ?? 200;
  const [left, top] = viewport.pixel(0, 0);
  const gap = step * viewport.scale;
  context.fillStyle = "#ffffff0a";
  for (let x = left % gap; x < width; x += gap) context.fillRect(x, 0, 1, height);
  for (let y = top % gap; y < height; y += gap) context.fillRect(0, y, width, 1);
  context.fillStyle = color("muted");
  context.fillRect(14, height - 14, gap, 2);
  context.fillText(`${step} m`, 14, height - 20);
}

/** Writes a text on the floor, and returns the rectangle that it takes. */
function drawText(text, x, y, style) {
  const { width } = context.measureText(text);
  Object.assign(context, { fillStyle: style, strokeStyle: color("stage"), lineWidth: 3, lineJoin: "round" });
  context.strokeText(text, x, y + 12);
  context.fillText(text, x, y + 12);
  return { x, y, width, height: 16 };
}

const peopleIn = (area) => live.people.filter(({ areas }) => areas.includes(area.name));
const hasStranger = (area) => peopleIn(area).some(({ identity }) => identity === "stranger");

function drawArea(area) {
  const tint = color(hasStranger(area) ? "stranger" : "area");
  const corners = area.corners.map(([x, y]) => viewport.pixel(x, y));
  Object.assign(context, { strokeStyle: tint, fillStyle: `${tint}22`, lineWidth: 1.5 });
  context.beginPath();
  for (const corner of corners) context.lineTo(...corner);
  context.closePath();
  context.fill();
  context.stroke();
  const [x, y] = corners.reduce((best, corner) => (corner[0] + corner[1] < best[0] + best[1] ? corner : best));
  return drawText(area.name, x + 6, y + 4, tint);
}

/** Draws a robot, and adds what it covers to `taken`. Its name goes above it if the room below is taken. */
function drawRobot({ name, x, y, yaw }, taken) {
  const [left, top] = viewport.pixel(x, y);
  context.save();
  context.translate(left, top);
  context.rotate(-yaw);
  context.fillStyle = color("text");
  context.beginPath();
  for (const corner of [[12, 0], [-10, 9], [-5, 0], [-10, -9]]) context.lineTo(...corner);
  context.fill();
  context.restore();
  const { width } = context.measureText(name);
  const below = { x: left - width / 2, y: top + 13, width, height: 16 };
  const labelTop = taken.some((other) => overlap(below, other)) ? top - 29 : below.y;
  taken.push(drawText(name, below.x, labelTop, color("text")), { x: left - 12, y: top - 12, width: 24, height: 24 });
}

function draw() {
  const { size } = viewport;
  if (!size.width) return;
  context.clearRect(0, 0, size.width, size.height);
  context.font = "600 12px system-ui, sans-serif";
  if (floor?.map && mapPicture.canvas) drawMap(floor.map);
  drawGrid();
  const areas = (floor?.areas ?? []).filter(({ name }) => name !== editor.formerName);
  const obstacles = areas.map(drawArea);
  for (const robot of live.robots) drawRobot(robot, obstacles);
  markDots(context, $("#floor .dots"), size, live.people, viewport.pixel, askForName, obstacles);
  editor.draw(context);
}

function showAreas() {
  const remove = ({ name }) =>
    ask({
      question: `Delete the area ${name}?`,
      explanation: "It raises no more events, and alerts that name it stop. Its history stays.",
      action: "Delete",
      danger: true,
      act: () => call("delete_area", { name }).then(() => `${name} is deleted`),
    });
  const create = ({ name }) => {
    const actions = make("div", "actions", needing("change", button("Edit")), needing("change", button("Delete")));
    Object.assign(actions, { role: "group", ariaLabel: name });
    return make("li", "", make("div", "main", make("bdi"), make("small")), actions);
  };
  keepInStep($("#areas .rows"), floor?.areas ?? [], ({ name }) => name, create, (row, area) => {
    const [edit, erase] = $(".actions", row).children;
    row.className = hasStranger(area) ? "stranger" : "area";
    writeWhole($("bdi", row), area.name);
    write($("small", row), live.robots.length ? headcount(peopleIn(area)).replace("nobody here", "nobody seen") : "not watched");
    edit.onclick = () => editor.open(floor.key, area);
    erase.onclick = () => remove(area);
  });
}

function chooseFloor() {
  const former = floor;
  const byKey = (key) => floors.find((each) => each.key === key);
  floor = byKey(place.floor) ?? byKey(former?.key) ?? floors.find(({ is_in_use }) => is_in_use) ?? floors[0] ?? null;
  $("#floors").value = floor?.key ?? "";
  $("#floors").hidden = $("#new-area").hidden = !floor;
  if (floor?.map && floor.map.digest !== mapPicture.digest) loadMap(floor.map);
  if (floor?.key !== former?.key) {
    live = { robots: [], people: [] };
    editor.close();
  }
  if (floor?.key !== former?.key || floor?.map?.digest !== former?.map?.digest) viewport.fit();
  showAreas();
  draw();
}

/** `state` is the server's state of one floor. `fresh` says whether a part of it is new enough to show. */
export function showFloor(robots, state, fresh, error) {
  const hadRobots = live.robots.length > 0;
  const isOfThisFloor = state && state.key === floor?.key;
  live = { robots: isOfThisFloor ? state.robots.filter(fresh) : [], people: isOfThisFloor ? state.people.filter(fresh) : [] };
  if (!hadRobots && live.robots.length && !floor.map && !viewport.wasMoved) viewport.fit();
  const describe = ({ areas, seen_by }) => joined(areas.join(", "), `seen by ${seen_by.join(", ")}`);
  listPeople($("#present .rows"), live.people, askForName, describe);
  write($("#floor-count"), live.robots.some(({ is_blind }) => !is_blind) ? headcount(live.people) : "unknown: no robot is watching");
  const unplaced = robots.filter((robot) => robot.isLive && !robot.is_on_map).map(({ name }) => name);
  writeWhole($("#unplaced"), floor?.is_map && unplaced.length ? `Not on any map: ${unplaced.join(", ")}` : "");
  announce($("#floor .curtain"), error ? "No connection" : floor ? "" : "There is no map, and no robot that gives positions in metres");
  showAreas();
  draw();
}

poll($("#floor"), 2000, () => call("floors"), (answer, error) => {
  // While the server is away, the floors stay, and so does an area that is being drawn.
  floors = answer && !(answer.error && floors.length) ? answer.floors : floors;
  setOptions($("#floors"), floors.map(({ key, title }) => [key, title]));
  chooseFloor();
  const remark = floor?.areas.length ? "" : "This floor has no areas yet";
  announce($("#areas .empty"), error || answer.error || remark);
});

$("#floors").onchange = () => {
  goTo({ floor: $("#floors").value });
  chooseFloor();
};
$("#new-area").onclick = () => editor.open(floor.key, null);
$("#floor-in").onclick = () => viewport.zoom(1.25);
$("#floor-out").onclick = () => viewport.zoom(0.8);
$("#floor-fit").onclick = () => viewport.fit();
