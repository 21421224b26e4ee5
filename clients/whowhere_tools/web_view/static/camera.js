// Shows the colour camera's newest picture, with a box around each person in it.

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
    const reason = this.#whyNoPicture(scene, sensor);
    this.#holder.hidden = Boolean(reason);
    announce($("#camera .curtain"), reason);
    // Smaller boxes lie on top, so that each can be clicked. Labels are ordered the other way: a nearer person's is on top.
    const boxHeight = ({ box }) => box[3] - box[1];
    const boxed = reason ? [] : scene.people.filter((person) => person.box).sort((a, b) => boxHeight(b) - boxHeight(a));
    markPeople($(".marks", this.#holder), scene, boxed, this.#onPick, (mark, { box: [x0, y0, x1, y1] }) => {
      const { style } = mark;
      mark.classList.toggle("at-top", y0 < 0.06 * this.#canvas.height);
      const percentOfWidth = (pixels) => `${(100 * pixels) / this.#canvas.width}%`;
      const percentOfHeight = (pixels) => `${(100 * pixels) / this.#canvas.height}%`;
      Object.assign(style, { left: percentOfWidth(x0), top: percentOfHeight(y0), width: percentOfWidth(x1 - x0), height: percentOfHeight(y1 - y0) });
      mark.firstChild.style.zIndex = y1 - y0;
    });
  }

  /** Paints a person's part of the picture onto a canvas. Returns false if the camera does not show them. */
  drawPortrait({ box }, canvas) {
    if (!box || this.#holder.hidden) return false;
    const [x0, y0, x1, y1] = box;
    const width = ((y1 - y0) * canvas.width) / canvas.height;
    const context = canvas.getContext("2d");
    context.clearRect(0, 0, canvas.width, canvas.height);
    context.drawImage(this.#canvas, (x0 + x1 - width) / 2, y0, width, y1 - y0, 0, 0, canvas.width, canvas.height);
    return true;
  }

  /** Returns the reason why there is no picture to show, or "" if there is one. */
  #whyNoPicture(scene, sensor) {
    if (!scene) return "No picture";
    if (!sensor) return "This robot sends no colour frames";
    if (sensor.state === "silent") return "The camera is silent";
    return this.#streamId === scene.stream_id ? "" : "Waiting for a picture";
  }
}
