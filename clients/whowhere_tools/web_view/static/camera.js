// The colour camera's newest picture, with a box around each person in it.

import { $, announce, markPeople } from "./dom.js";

export class Camera {
  #holder = $("#camera .picture");
  #canvas = $("canvas", this.#holder);
  #streamId = null;
  #onPick;

  constructor(onPick) {
    this.#onPick = onPick;
  }

  show(scene, picture) {
    if (picture) {
      const { width, height } = picture;
      if (this.#canvas.width !== width || this.#canvas.height !== height) {
        Object.assign(this.#canvas, { width, height });
      }
      this.#holder.style.setProperty("--shape", width / height);
      this.#canvas.getContext("2d").drawImage(picture, 0, 0);
      this.#streamId = scene?.stream_id;
      picture.close();
    }
    const sensor = scene?.sensors.find(({ kind }) => kind === "color");
    const lack = this.#lack(scene, sensor);
    this.#holder.hidden = Boolean(lack);
    announce($("#camera .curtain"), lack);
    // The smaller boxes lie on top, so that each can be clicked; but the nearer people's labels do.
    const tallness = ({ box }) => box[3] - box[1];
    const boxed = lack ? [] : scene.people.filter((person) => person.box).sort((a, b) => tallness(b) - tallness(a));
    markPeople($(".marks", this.#holder), scene, boxed, this.#onPick, (mark, { box: [x0, y0, x1, y1] }) => {
      const { style } = mark;
      mark.classList.toggle("at-top", y0 < 0.06 * this.#canvas.height);
      const across = (pixels) => `${(100 * pixels) / this.#canvas.width}%`;
      const down = (pixels) => `${(100 * pixels) / this.#canvas.height}%`;
      Object.assign(style, { left: across(x0), top: down(y0), width: across(x1 - x0), height: down(y1 - y0) });
      mark.firstChild.style.zIndex = y1 - y0;
    });
  }

  /** Paints a person's part of the picture onto a canvas. False if the camera does not show them. */
  portray({ box }, canvas) {
    if (!box || this.#holder.hidden) return false;
    const [x0, y0, x1, y1] = box;
    const width = ((y1 - y0) * canvas.width) / canvas.height;
    const pen = canvas.getContext("2d");
    pen.clearRect(0, 0, canvas.width, canvas.height);
    pen.drawImage(this.#canvas, (x0 + x1 - width) / 2, y0, width, y1 - y0, 0, 0, canvas.width, canvas.height);
    return true;
  }

  #lack(scene, sensor) {
    if (!scene) return "No picture";
    if (!sensor) return "This robot sends no colour frames";
    if (sensor.state === "silent") return "The camera is silent";
    return this.#streamId === scene.stream_id ? "" : "Waiting for a picture";
  }
}
