// Draws a new area or changes one. Its corners can be clicked, dragged, moved by keys or typed.

import { toast } from "./dialog.js";
import { $, announce, button, color, keepInStep, make } from "./dom.js";
import { call } from "./link.js";
import { refreshLists } from "./views.js";

const form = $("#editor");
const toCentimetres = (point) => point.map((metres) => Math.round(100 * metres) / 100);

function distanceToEdge([x, y], [x0, y0], [x1, y1]) {
  const [dx, dy] = [x1 - x0, y1 - y0];
  const share = Math.min(Math.max(((x - x0) * dx + (y - y0) * dy) / (dx * dx + dy * dy) || 0, 0), 1);
  return Math.hypot(x - x0 - share * dx, y - y0 - share * dy);
}

export class AreaEditor {
  /** This is the stored name of the area that is being changed, or null. */
  formerName = null;
  #viewport;
  #onChange;
  #floorKey = null;
  /** Each corner is [x, y] in metres. */
  #corners = [];
  #opener = null;

  constructor(viewport, onChange) {
    [this.#viewport, this.#onChange] = [viewport, onChange];
    viewport.onPoint = (point) => this.#floorKey && this.#add(point);
    $("#add-corner").onclick = () => {
      this.#corners.push(toCentimetres(viewport.centre));
      this.#changed();
      $("#corners li:last-child input").select();
    };
    $("#stop-editing").onclick = () => this.close();
    for (const part of [form, $("#floor")]) part.addEventListener("keydown", ({ key }) => key === "Escape" && this.close());
    form.onsubmit = (event) => {
      event.preventDefault();
      this.#save();
    };
  }

  /** Starts to edit an area of a floor, or a new one if `area` is null. */
  open(floorKey, area) {
    [this.#floorKey, this.formerName, this.#opener] = [floorKey, area?.name ?? null, document.activeElement];
    this.#corners = structuredClone(area?.corners ?? []);
    $("#area-name").value = area?.name ?? "";
    announce($(".refusal", form), "");
    this.#changed();
    $("#area-name").focus({ preventScroll: true });
    $("#floor").scrollIntoView({ block: "nearest" });
  }

  close() {
    if (!this.#floorKey) return;
    [this.#floorKey, this.formerName, this.#corners] = [null, null, []];
    this.#changed();
    (this.#opener.isConnected ? this.#opener : $("#new-area")).focus();
  }

  draw(context) {
    const pixels = this.#corners.map(([x, y]) => this.#viewport.pixel(x, y));
    keepInStep($("#handles"), [...pixels.keys()], String, (index) => this.#createHandle(index), (handle, index) => {
      handle.style.translate = pixels[index].map((value) => `${value}px`).join(" ");
    });
    if (!this.#floorKey) return;
    Object.assign(context, { strokeStyle: color("scan"), fillStyle: `${color("scan")}30`, lineWidth: 2 });
    context.beginPath();
    for (const pixel of pixels) context.lineTo(...pixel);
    context.closePath();
    context.fill();
    context.stroke();
    if (!context.canvas.matches(":focus")) return;
    const [x, y] = this.#viewport.pixel(...this.#viewport.centre);
    context.fillStyle = color("text");
    context.fillRect(x - 10, y - 0.5, 20, 1);
    context.fillRect(x - 0.5, y - 10, 1, 20);
  }

  /** A new area's corners follow each other. In a stored area, a new corner splits the nearest edge. */
  #add(point) {
    const corners = this.#corners;
    const distances = corners.map((corner, index) => distanceToEdge(point, corner, corners[(index + 1) % corners.length]));
    const after = this.formerName === null ? corners.length : distances.indexOf(Math.min(...distances));
    corners.splice(after + 1, 0, toCentimetres(point));
    this.#changed();
  }

  #move(index, point) {
    this.#corners[index] = toCentimetres(point);
    this.#changed();
  }

  #remove(index) {
    this.#corners.splice(index, 1);
    this.#changed();
    if (document.activeElement === document.body) $("#add-corner").focus();
  }

  #createHandle(index) {
    const handle = Object.assign(make("button", "handle", String(index + 1)), {
      ariaLabel: `Corner ${index + 1}. Arrow keys move it, and Delete removes it.`,
    });
    handle.onpointerdown = ({ pointerId }) => handle.setPointerCapture(pointerId);
    handle.onpointermove = (event) => handle.hasPointerCapture(event.pointerId) && this.#move(index, this.#viewport.pointOf(event));
    handle.onkeydown = (event) => {
      const step = this.#viewport.stepOf(event);
      if (step) this.#move(index, this.#corners[index].map((value, axis) => value + step[axis]));
      else if (event.key === "Delete" || event.key === "Backspace") this.#remove(index);
      else return;
      event.preventDefault();
    };
    return handle;
  }

  #createRow(index) {
    const fields = ["x", "y"].map((name, axis) => {
      const field = Object.assign(make("input"), { type: "number", step: "any", required: true, ariaLabel: `${name} of corner ${index + 1}` });
      field.oninput = () => {
        if (!Number.isFinite(field.valueAsNumber)) return;
        this.#corners[index][axis] = field.valueAsNumber;
        this.#onChange();
      };
      return field;
    });
    const remove = Object.assign(button("×", () => this.#remove(index)), { ariaLabel: `Remove corner ${index + 1}` });
    return make("li", "", make("span", "note", String(index + 1)), ...fields, remove);
  }

  #changed() {
    form.hidden = !this.#floorKey;
    $("main").classList.toggle("editing", !form.hidden);
    keepInStep($("#corners"), [...this.#corners.keys()], String, (index) => this.#createRow(index), (row, index) => {
      row.querySelectorAll("input").forEach((field, axis) => (field.value = this.#corners[index][axis]));
    });
    this.#onChange();
  }

  async #save() {
    const [name, corners] = [$("#area-name").value, this.#corners];
    // While the call runs, the form can neither be sent twice nor seem cancelled.
    form.inert = true;
    const problem = await call("save_area", { floor: this.#floorKey, name, corners, former_name: this.formerName }).then(
      () => "",
      ({ message }) => message,
    );
    form.inert = false;
    refreshLists();
    if (corners !== this.#corners) return toast(problem || `${name} is saved`, Boolean(problem));
    announce($(".refusal", form), problem);
    if (problem) return $("#save-area").focus();
    this.close();
    toast(`${name} is saved`);
  }
}
