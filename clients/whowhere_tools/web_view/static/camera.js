// Shows the newest picture of each colour camera, with a box around each person in it.

import { $, announce, button, keepInStep, make, paint } from "./dom.js";
import { markBoxes } from "./marks.js";

// A person's picture is at least this wide for its height.
const PORTRAIT_SHAPE = 0.5;

export class Cameras {
  #views = $("#camera .views");
  #onPick;

  constructor(onPick) {
    this.#onPick = onPick;
  }

  /** `pictures` has the new pictures, by their camera's name. */
  show(scene, pictures) {
    const cameras = scene?.sensors.filter(({ kind }) => kind === "color") ?? [];
    announce($("#camera .stage > .curtain"), !scene ? "No picture" : cameras.length ? "" : "This robot sends no colour frames");
    this.#views.style.setProperty("--columns", Math.ceil(Math.sqrt(cameras.length)));
    const create = ({ sensor }) => {
      const canvas = Object.assign(make("canvas"), { role: "img", ariaLabel: `The camera ${sensor}` });
      const picture = Object.assign(make("div", "picture", canvas, make("div", "marks")), { hidden: true });
      const enlarge = button(make("bdi", "", sensor), () => (enlarge.ariaPressed = view.classList.toggle("enlarged")));
      Object.assign(enlarge, { ariaPressed: false, title: "Show only this camera, or all again" });
      const view = make("figure", "", picture, make("p", "curtain"), make("figcaption", "", enlarge));
      return view;
    };
    keepInStep(this.#views, cameras, ({ sensor }) => `${scene.stream_id}/${sensor}`, create, (view, { sensor, state }) => {
      const holder = $(".picture", view);
      const picture = pictures?.get(sensor);
      view.dataset.camera = sensor;
      if (picture) {
        paint($("canvas", view), picture);
        holder.style.setProperty("--shape", picture.width / picture.height);
        picture.close();
      }
      holder.hidden = state === "silent" || (holder.hidden && !picture);
      announce($(".curtain", view), state === "silent" ? "The camera is silent" : holder.hidden ? "Waiting for a picture" : "");
      $("figcaption", view).hidden = cameras.length === 1;
      this.#showBoxes(view, holder.hidden ? [] : scene.people.filter(({ boxes }) => Object.hasOwn(boxes, sensor)), sensor);
    });
  }

  /** Returns a canvas with the largest picture of a person, or null if no camera shows them. */
  pictureOf({ boxes = {} }) {
    const height = ({ dataset }) => boxes[dataset.camera][3] - boxes[dataset.camera][1];
    const shows = (view) => Object.hasOwn(boxes, view.dataset.camera) && !$(".picture", view).hidden && height(view) > 0;
    const [view] = [...this.#views.children].filter(shows).sort((a, b) => height(b) - height(a));
    if (!view) return null;
    const [x0, y0, x1] = boxes[view.dataset.camera];
    const width = Math.ceil(Math.max(x1 - x0, PORTRAIT_SHAPE * height(view)));
    const canvas = make("canvas");
    paint(canvas, $("canvas", view), [(x0 + x1 - width) / 2, y0, width, height(view)]);
    return canvas;
  }

  #showBoxes(view, people, camera) {
    const { width, height } = $("canvas", view);
    const boxOf = ({ boxes }) => boxes[camera].map((pixels, index) => pixels / (index % 2 ? height : width));
    markBoxes($(".marks", view), people, boxOf, this.#onPick);
  }
}
