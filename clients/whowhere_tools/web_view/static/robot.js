// Shows the chosen robot: its plan, its cameras, the people around it and the state of its sensors.

import { Cameras } from "./camera.js";
import { toast } from "./dialog.js";
import { $, announce, keepInStep, make, write } from "./dom.js";
import { call } from "./link.js";
import { listPeople } from "./marks.js";
import { askForName } from "./naming.js";
import { Plan } from "./plan.js";
import { duration, headcount, joined } from "./words.js";

const pick = (person) => askForName(person, cameras.pictureOf(person));
const plan = new Plan(pick);
const cameras = new Cameras(pick);

function describe(person, base) {
  const motion = person.x === null ? [] : [
    `${Math.hypot(person.x - (base?.x ?? 0), person.y - (base?.y ?? 0)).toFixed(1)} m`,
    `${Math.hypot(person.vx, person.vy).toFixed(1)} m/s`,
  ];
  return joined(person.areas.join(", "), ...motion, person.seen ? person.sensors.join(", ") : "predicted");
}

function showSensors(scene) {
  const services = (scene?.degraded ?? []).map((sensor) => ({ sensor, state: "silent", cause: "service unavailable" }));
  const unlistedFaults = (scene?.faults ?? []).filter(({ sensor }) => !scene.sensors.some((each) => each.sensor === sensor));
  const others = unlistedFaults.map(({ sensor, text }) => ({ sensor, state: "degraded", cause: text }));
  const all = [...(scene?.sensors ?? []), ...others, ...services];
  const create = ({ sensor }) => make("li", "", make("bdi", "", sensor), make("small"));
  keepInStep($("#sensors"), all, ({ kind, sensor }) => `${kind}/${sensor}`, create, (row, { state, age_s, cause }) => {
    row.className = state;
    const silence = age_s === null ? "nothing yet" : `silent for ${duration(age_s)}`;
    write(row.lastChild, cause ?? (state === "silent" ? silence : state));
  });
  $("#health").classList.toggle("vacant", !all.length);
}

/** Returns the message that covers the plan when it has nothing to show, or "". */
function planMessage(robot, scene) {
  if (!robot) return "No robot is streaming yet";
  if (!scene && robot.isLive) return "Waiting for a result";
  const silent_s = robot.offline_s ?? robot.age_s;
  if (!scene) return `No results from ${robot.name}${Number.isFinite(silent_s) ? ` for ${duration(silent_s)}` : ""}`;
  if (scene.blind) return "Blind: no sensor can see people now";
  return scene.frame === "image" ? "People are tracked in pixels: the camera has no calibration" : "";
}

/** `robot` is the robot's entry in the top bar. `scene` is null unless it is fresh. */
export function showRobot(robot, scene, pictures, error) {
  $("main").classList.toggle("pixels", scene?.frame === "image");
  plan.show(scene);
  cameras.show(scene, pictures);
  listPeople($("#people"), scene?.people ?? [], pick, (person) => describe(person, scene.base));
  write($("#count"), !scene || scene.blind ? "unknown" : headcount(scene.people));
  showSensors(scene);
  write($("#frame"), scene?.frame ? `frame ${scene.frame}` : "");
  announce($("#plan .curtain"), error ? "No connection" : planMessage(robot, scene));
  $("#unlist").hidden = !robot?.can_be_unlisted || robot.isLive || Boolean(error);
  $("#unlist").onclick = () => call("unlist", { robot: robot.name }).catch(({ message }) => toast(message, true));
}
