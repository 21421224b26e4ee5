// Draws the scan, tracks and trails from above. The robot faces up, so left here is left in the camera.

import { $, color, fillParent } from "./dom.js";
import { markDots, personKey } from "./marks.js";

const TRAIL_S = 4;
// Zooming keeps the distance that half of the plot shows between these two.
const MIN_RANGE_M = 2;
const MAX_RANGE_M = 40;
// The robot is drawn at this share of the plot's height from the top, since most of what it sees lies ahead.
const ROBOT_FROM_TOP = 0.66;

export class Plan {
  #stage = $("#plan .stage");
  #context = $("canvas", this.#stage).getContext("2d");
  #size = { width: 0, height: 0 };
  #rangeM = 6;
  #trails = new Map();
  #scene = null;
  #onPick;

  constructor(onPick) {
    this.#onPick = onPick;
    fillParent(this.#context.canvas, (size) => {
      this.#size = size;
      this.#draw();
    });
    $("#zoom-in").onclick = () => this.#zoom(0.8);
    $("#zoom-out").onclick = () => this.#zoom(1.25);
  }

  show(scene) {
    if (scene?.frame !== this.#scene?.frame) this.#trails.clear();
    this.#scene = scene;
    const now = Number(scene?.stamp_ns) / 1e9;
    const recent = (point) => point.at < now && point.at > now - TRAIL_S;
    this.#trails = new Map(
      this.#placed().map((person) => {
        const key = personKey(person);
        return [key, [...(this.#trails.get(key) ?? []).filter(recent), { x: person.x, y: person.y, at: now }]];
      }),
    );
    this.#draw();
  }

  #placed() {
    return this.#scene?.people.filter((person) => person.x !== null) ?? [];
  }

  #zoom(factor) {
    this.#rangeM = Math.min(Math.max(this.#rangeM * factor, MIN_RANGE_M), MAX_RANGE_M);
    this.#draw();
  }

  #draw() {
    const context = this.#context;
    const { width, height } = this.#size;
    const base = this.#scene?.base ?? { x: 0, y: 0, yaw: 0 };
    const scale = Math.min(width, height) / 2 / this.#rangeM;
    const [left, top] = [width / 2, height * ROBOT_FROM_TOP];
    const [cos, sin] = [Math.cos(base.yaw) * scale, Math.sin(base.yaw) * scale];
    const pixel = (x, y) => [
      left + (x - base.x) * sin - (y - base.y) * cos,
      top - (x - base.x) * cos - (y - base.y) * sin,
    ];
    if (!width) return;
    context.clearRect(0, 0, width, height);
    this.#drawRings(left, top, scale);
    if (this.#scene && this.#scene.frame !== "image") {
      for (const view of this.#scene.fields_of_view) this.#drawFieldOfView(view, base, pixel);
      this.#drawScan(pixel);
      this.#drawRobot(left, top);
    }
    for (const person of this.#placed()) this.#drawMotion(person, pixel);
    markDots(context, $(".marks", this.#stage), this.#size, this.#placed(), pixel, this.#onPick);
  }

  #drawRings(left, top, scale) {
    const context = this.#context;
    const step = [1, 2, 5, 10].find((metres) => this.#rangeM / metres <= 4.5);
    Object.assign(context, { strokeStyle: color("line"), fillStyle: color("faint"), lineWidth: 1 });
    context.font = "11px system-ui, sans-serif";
    for (let metres = step; metres * scale < Math.hypot(left, top); metres += step) {
      context.beginPath();
      context.arc(left, top, metres * scale, 0, 2 * Math.PI);
      context.stroke();
      context.fillText(`${metres} m`, left + 4, top + metres * scale - 5);
    }
  }

  /** Shades a colour camera's field of view. People can be named only there. */
  #drawFieldOfView({ x, y, yaw, width }, base, pixel) {
    const context = this.#context;
    const [left, top] = pixel(x, y);
    const middle = base.yaw - yaw - Math.PI / 2;
    const radius = this.#size.height * ROBOT_FROM_TOP;
    context.fillStyle = context.createRadialGradient(left, top, 0, left, top, radius);
    context.fillStyle.addColorStop(0, `${color("scan")}24`);
    context.fillStyle.addColorStop(1, `${color("scan")}00`);
    context.beginPath();
    context.moveTo(left, top);
    context.arc(left, top, radius, middle - width / 2, middle + width / 2);
    context.fill();
  }

  #drawScan(pixel) {
    const { points } = this.#scene;
    this.#context.fillStyle = color("scan");
    for (let index = 0; index < points.length; index += 2) {
      const [x, y] = pixel(points[index], points[index + 1]);
      this.#context.fillRect(x - 1, y - 1, 2, 2);
    }
  }

  #drawRobot(left, top) {
    const context = this.#context;
    context.fillStyle = color("text");
    context.beginPath();
    for (const [x, y] of [[0, -12], [9, 10], [0, 5], [-9, 10]]) context.lineTo(left + x, top + y);
    context.fill();
  }

  /** Draws a trail that fades with age, and a thin line to where the person will be in one second. */
  #drawMotion(person, pixel) {
    const context = this.#context;
    const line = (from, to, lineWidth, globalAlpha) => {
      Object.assign(context, { lineWidth, globalAlpha, strokeStyle: color(person.identity) });
      context.beginPath();
      context.moveTo(...pixel(from.x, from.y));
      context.lineTo(...pixel(to.x, to.y));
      context.stroke();
    };
    const trail = this.#trails.get(personKey(person));
    const now = trail.at(-1).at;
    trail.slice(1).forEach((point, index) => line(trail[index], point, 3, 0.6 * (1 - (now - point.at) / TRAIL_S)));
    line(person, { x: person.x + person.vx, y: person.y + person.vy }, 1.5, 1);
    context.globalAlpha = 1;
  }
}
