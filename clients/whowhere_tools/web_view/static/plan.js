// The scan, tracks and trails from above. The robot faces up, so left here is left in the camera.

import { $, markPeople, trackKey } from "./dom.js";

const TRAIL_S = 4;
const NEAREST_M = 2;
const FARTHEST_M = 40;
// The robot sits below the middle, since more of what it sees lies ahead.
const ROBOT_DOWN = 0.66;

const color = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
const COLORS = Object.fromEntries(
  ["known", "stranger", "undecided", "line", "faint", "scan", "text"].map((name) => [name, color(name)]),
);

export class Plan {
  #stage = $("#plan .stage");
  #pen = $("canvas", this.#stage).getContext("2d");
  #size = { width: 0, height: 0 };
  #reach = 6;
  #trails = new Map();
  #scene = null;
  #onPick;

  constructor(onPick) {
    this.#onPick = onPick;
    new ResizeObserver(([{ contentRect }]) => {
      this.#size = contentRect;
      this.#pen.canvas.width = contentRect.width * devicePixelRatio;
      this.#pen.canvas.height = contentRect.height * devicePixelRatio;
      this.#draw();
    }).observe(this.#stage);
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
        const key = trackKey(scene, person);
        return [key, [...(this.#trails.get(key) ?? []).filter(recent), { x: person.x, y: person.y, at: now }]];
      }),
    );
    this.#draw();
  }

  #placed() {
    return this.#scene?.people.filter((person) => person.x !== null) ?? [];
  }

  #zoom(factor) {
    this.#reach = Math.min(Math.max(this.#reach * factor, NEAREST_M), FARTHEST_M);
    this.#draw();
  }

  #draw() {
    const pen = this.#pen;
    const { width, height } = this.#size;
    const base = this.#scene?.base ?? { x: 0, y: 0, yaw: 0 };
    const scale = Math.min(width, height) / 2 / this.#reach;
    const [left, top] = [width / 2, height * ROBOT_DOWN];
    const [cos, sin] = [Math.cos(base.yaw) * scale, Math.sin(base.yaw) * scale];
    const pixel = (x, y) => [
      left + (x - base.x) * sin - (y - base.y) * cos,
      top - (x - base.x) * cos - (y - base.y) * sin,
    ];
    pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    pen.clearRect(0, 0, width, height);
    this.#drawRings(left, top, scale);
    if (this.#scene && this.#scene.frame !== "image") {
      if (this.#scene.camera) this.#drawView(base, pixel);
      this.#drawScan(pixel);
      this.#drawRobot(left, top);
    }
    for (const person of this.#placed()) this.#drawMotion(person, pixel);
    markPeople($(".marks", this.#stage), this.#scene, this.#placed(), this.#onPick, (mark, person) => {
      const [x, y] = pixel(person.x, person.y);
      mark.style.translate = `${x}px ${y}px`;
      mark.hidden = x < 0 || x > width || y < 0 || y > height;
    });
  }

  #drawRings(left, top, scale) {
    const pen = this.#pen;
    const step = [1, 2, 5, 10].find((metres) => this.#reach / metres <= 4.5);
    Object.assign(pen, { strokeStyle: COLORS.line, fillStyle: COLORS.faint, lineWidth: 1 });
    pen.font = "11px system-ui, sans-serif";
    for (let metres = step; metres * scale < Math.hypot(left, top); metres += step) {
      pen.beginPath();
      pen.arc(left, top, metres * scale, 0, 2 * Math.PI);
      pen.stroke();
      pen.fillText(`${metres} m`, left + 4, top + metres * scale - 5);
    }
  }

  /** What the colour camera covers: only there can people be named. */
  #drawView(base, pixel) {
    const pen = this.#pen;
    const { x, y, yaw, width } = this.#scene.camera;
    const [left, top] = pixel(x, y);
    const middle = base.yaw - yaw - Math.PI / 2;
    const radius = this.#size.height * ROBOT_DOWN;
    pen.fillStyle = pen.createRadialGradient(left, top, 0, left, top, radius);
    pen.fillStyle.addColorStop(0, `${COLORS.scan}24`);
    pen.fillStyle.addColorStop(1, `${COLORS.scan}00`);
    pen.beginPath();
    pen.moveTo(left, top);
    pen.arc(left, top, radius, middle - width / 2, middle + width / 2);
    pen.fill();
  }

  #drawScan(pixel) {
    const { points } = this.#scene;
    this.#pen.fillStyle = COLORS.scan;
    for (let index = 0; index < points.length; index += 2) {
      const [x, y] = pixel(points[index], points[index + 1]);
      this.#pen.fillRect(x - 1, y - 1, 2, 2);
    }
  }

  #drawRobot(left, top) {
    const pen = this.#pen;
    pen.fillStyle = COLORS.text;
    pen.beginPath();
    for (const [x, y] of [[0, -12], [9, 10], [0, 5], [-9, 10]]) pen.lineTo(left + x, top + y);
    pen.fill();
  }

  /** The trail fades with age, and a thin line reaches to where the person will be in a second. */
  #drawMotion(person, pixel) {
    const pen = this.#pen;
    const line = (from, to, lineWidth, globalAlpha) => {
      Object.assign(pen, { lineWidth, globalAlpha, strokeStyle: COLORS[person.identity] });
      pen.beginPath();
      pen.moveTo(...pixel(from.x, from.y));
      pen.lineTo(...pixel(to.x, to.y));
      pen.stroke();
    };
    const trail = this.#trails.get(trackKey(this.#scene, person));
    const now = trail.at(-1).at;
    trail.slice(1).forEach((point, index) => line(trail[index], point, 3, 0.6 * (1 - (now - point.at) / TRAIL_S)));
    line(person, { x: person.x + person.vx, y: person.y + person.vy }, 1.5, 1);
    pen.globalAlpha = 1;
  }
}
