// Puts the page together: the list of robots, the chosen robot's scene, and the dialog that names a track.

import { Camera } from "./camera.js";
import { ask } from "./dialog.js";
import { $, announce, caption, counted, keepInStep, make, trackKey, write } from "./dom.js";
import { call, follow } from "./link.js";
import { Plan } from "./plan.js";
import { keepRecordsFresh } from "./records.js";

// A connected robot gets results more often than this, even when it is blind.
const STALE_S = 2.5;

const plan = new Plan(askForName);
const camera = new Camera(askForName);
let chosen = "";
let wasPicked = false;
let shown = null;

const isLive = (thing) => (thing?.age_s ?? Infinity) < STALE_S;

function askForName(track) {
  const { robot, scene } = shown;
  const person = scene.people.find((each) => each.track === track);
  ask({
    question: `Who is ${person.name ? `#${track}` : caption(person)}?`,
    explanation: "Their present outfit is learned from this track. A new name enrols a new person.",
    action: "Name",
    name: person.name ?? "",
    suggest: true,
    portrait: camera.drawPortrait(person, $("#portrait")),
    act: async (name) => {
      const learned = await call("confirm", { robot, stream_id: scene.stream_id, track, name });
      return `#${track} is ${name}: ${learned ? counted(learned, "view") : "no new view"} learned`;
    },
  });
}

function showRobots(robots) {
  // Until the user picks one, follow whichever is running.
  if (!wasPicked && !isLive(robots.find((robot) => robot.name === chosen))) {
    chosen = robots.find(isLive)?.name ?? (chosen || robots[0]?.name || "");
  }
  const create = (robot) => {
    const button = make("button", "", make("bdi", "", robot.name), make("span", "note"));
    button.onclick = () => ([chosen, wasPicked] = [robot.name, true]);
    return button;
  };
  keepInStep($("#robots"), robots, (robot) => robot.name, create, (button, robot) => {
    button.className = !isLive(robot) ? "silent" : robot.people === null ? "degraded" : "ok";
    button.setAttribute("aria-pressed", robot.name === chosen);
    const summary = robot.people === null ? "blind" : counted(robot.people, "person", "people");
    write(button.lastChild, isLive(robot) ? summary : "offline");
  });
}

function describe(person, base) {
  const place =
    person.x === null
      ? []
      : [
          `${Math.hypot(person.x - (base?.x ?? 0), person.y - (base?.y ?? 0)).toFixed(1)} m`,
          `${Math.hypot(person.vx, person.vy).toFixed(1)} m/s`,
        ];
  return [...place, person.seen ? person.sensors.join(", ") : "predicted"].filter(Boolean).join(" · ");
}

function showPeople(scene) {
  const people = scene?.people ?? [];
  const create = ({ track }) => {
    const button = make("button", "main", make("bdi"), make("small"), make("span", "verdict"));
    button.onclick = () => askForName(track);
    return make("li", "", button);
  };
  keepInStep($("#people"), people, (person) => trackKey(scene, person), create, (row, person) => {
    row.className = person.identity;
    write($("bdi", row), caption(person));
    write($("small", row), describe(person, scene.base));
    write($(".verdict", row), person.name ? `${Math.round(100 * person.confidence)} %` : person.identity);
  });
  const strangers = people.filter((person) => person.identity === "stranger").length;
  const count = people.length ? `${people.length} here` : "nobody here";
  write($("#count"), !scene || scene.blind ? "unknown" : strangers ? `${count}, ${counted(strangers, "stranger")}` : count);
}

function showSensors(scene) {
  const services = (scene?.degraded ?? []).map((sensor) => ({ sensor, state: "silent", cause: "service unavailable" }));
  const unlistedFaults = (scene?.faults ?? []).filter(({ sensor }) => !scene.sensors.some((each) => each.sensor === sensor));
  const others = unlistedFaults.map(({ sensor, text }) => ({ sensor, state: "degraded", cause: text }));
  const all = [...(scene?.sensors ?? []), ...others, ...services];
  const create = ({ sensor }) => make("li", "", make("bdi", "", sensor), make("small"));
  keepInStep($("#sensors"), all, ({ kind, sensor }) => `${kind}/${sensor}`, create, (row, { state, age_s, cause }) => {
    row.className = state;
    const silence = age_s === null ? "nothing yet" : `silent for ${Math.round(age_s)} s`;
    write(row.lastChild, cause ?? (state === "silent" ? silence : state));
  });
  $("#health").hidden = !all.length;
}

/** Returns the message that covers the plot when it has nothing to show, or "". */
function plotMessage({ robot, scene }) {
  if (!robot) return "No robot is streaming yet";
  if (!isLive(scene)) return `No results from ${robot}${scene ? ` for ${Math.round(scene.age_s)} s` : ""}`;
  if (scene.blind) return "Blind: no sensor can see people now";
  return scene.frame === "image" ? "People are tracked in pixels: the camera has no calibration" : "";
}

function show(state, picture) {
  // An old scene is not shown, so that nobody takes old positions for present ones.
  const scene = isLive(state.scene) ? state.scene : null;
  shown = { robot: state.robot, scene };
  $("main").classList.toggle("pixels", scene?.frame === "image");
  showRobots(state.robots);
  plan.show(scene);
  camera.show(scene, picture);
  showPeople(scene);
  showSensors(scene);
  write($("#frame"), scene?.frame ? `frame ${scene.frame}` : "");
  announce($("#plan .curtain"), state.error ? "No connection" : plotMessage(state));
  announce($("#alert"), state.error);
  const [status, className] = state.error
    ? ["Disconnected", "silent"]
    : !scene
      ? ["Waiting", "idle"]
      : scene.blind
        ? ["Blind", "degraded"]
        : ["Live", "ok"];
  write($("#status"), status);
  $("#status").className = `pill ${className}`;
}

/** Returns a copy of the state whose ages are greater by this many seconds. */
function aged(state, seconds) {
  const older = (thing) => thing && { ...thing, age_s: (thing.age_s ?? Infinity) + seconds };
  return { ...state, scene: older(state.scene), robots: state.robots.map(older) };
}

// A link can stall without closing, so the page's own clock decides when what it shows is too old.
let staleTimer;

function showUntilStale(state, picture, delay_s) {
  const present = aged(state, delay_s);
  show(present, picture);
  clearTimeout(staleTimer);
  const left_s = isLive(present.scene) ? STALE_S - present.scene.age_s : STALE_S;
  const error = "No news from whowhere. The page goes on when the link does.";
  staleTimer = setTimeout(() => {
    // The server sends a state twice a second even when the robot is silent.
    const isStalled = left_s > 1;
    show({ ...aged(present, left_s + 0.01), error: isStalled ? error : present.error });
    if (!isStalled) staleTimer = setTimeout(() => show({ ...aged(present, STALE_S), error }), 1500);
  }, 1000 * left_s);
}

follow({
  chosen: () => chosen,
  onState: showUntilStale,
  onLost: (isRefused) => {
    clearTimeout(staleTimer);
    const error = isRefused
      ? "This address lacks the right key. Open the whole address that whowhere printed."
      : "whowhere has stopped. When it starts again, open the new address that it prints.";
    show({ robots: [], robot: "", scene: null, error });
  },
});
keepRecordsFresh();
