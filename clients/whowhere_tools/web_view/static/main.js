// Puts the page together: it hands each state from the server to the views, and clears them when states stop.

import { showFloor, wantedFloor } from "./floor.js";
import "./gallery.js";
import { offerRobots } from "./history.js";
import { follow } from "./link.js";
import { setAllowed } from "./rights.js";
import { showRobot } from "./robot.js";
import "./strangers.js";
import { showTopBar } from "./topbar.js";
import { goTo, place, refreshLists } from "./views.js";

// A connected robot gets results more often than this, even when it is blind. watching.py has the same number.
const STALE_S = 2.5;
const NOTHING = { robots: [], outages: [], scene: null, floor: null };

let chosen = place.robot;
let staleTimer;
let isLost = false;
let showAgain = () => {};

/** Returns the robot that the user picked. Until they pick one, the page follows whichever is running. */
function choose(robots) {
  if (place.robot) return place.robot;
  const present = robots.find(({ name }) => name === chosen);
  return ((present?.isLive ? present : robots.find(({ isLive }) => isLive)) ?? present ?? robots[0])?.name ?? "";
}

/** Shows a state that is `delay_s` old. Old people are left out, so that nobody takes them for present ones. */
function show(state, pictures, delay_s) {
  const ageOf = (thing) => (thing?.age_s ?? Infinity) + delay_s;
  const fresh = (thing) => (ageOf(thing) < STALE_S ? thing : null);
  const robots = state.robots.map((robot) => ({ ...robot, age_s: ageOf(robot), isLive: Boolean(fresh(robot)) }));
  const shownAt = performance.now();
  showAgain = () => show(state, null, delay_s + (performance.now() - shownAt) / 1000);
  chosen = choose(robots);
  showTopBar({ ...state, robots }, chosen);
  offerRobots(robots);
  if (place.view === "floor") showFloor(robots, state.floor, fresh, state.error);
  const scene = state.robot === chosen ? fresh(state.scene) : null;
  showRobot(robots.find(({ name }) => name === chosen), scene, pictures, state.error);
}

/** A link can stall without closing, so the page's own clock decides when what it shows is too old. */
function showUntilStale(state, pictures, delay_s) {
  clearTimeout(staleTimer);
  const error = "No news from whowhere. The page goes on when the link does.";
  show(delay_s < STALE_S ? state : { ...state, error }, pictures, delay_s);
  const ages = [0, state.scene?.age_s, ...state.robots.map(({ age_s }) => age_s)].map((age_s) => (age_s ?? 0) + delay_s);
  const left_s = STALE_S - Math.max(...ages.filter((age_s) => age_s < STALE_S)) + 0.01;
  if (delay_s < STALE_S) staleTimer = setTimeout(() => showUntilStale(state, null, delay_s + left_s), 1000 * left_s);
}

follow({
  wanted: () => ({ robot: chosen, with_scene: place.view === "robot", floor: place.view === "floor" ? wantedFloor() : null }),
  onState: (state, pictures, delay_s) => {
    setAllowed(state.allowed);
    // The chosen robot is missing only if somebody has removed it from the list.
    if (place.robot && place.robot === state.robot && !state.robots.some(({ name }) => name === place.robot)) goTo({ robot: "" });
    for (const person of [state.scene, state.floor].flatMap((part) => part?.people ?? [])) {
      person.is_track_only = state.track_only.some(([stream_id, name]) => stream_id === person.stream_id && name === person.name);
    }
    showUntilStale(state, pictures, delay_s);
    if (isLost) refreshLists();
    isLost = false;
  },
  onLost: (isRefused) => {
    clearTimeout(staleTimer);
    isLost = true;
    const error = isRefused
      ? "This address lacks the right key. Open the whole address that whowhere printed."
      : "whowhere has stopped. Leave this tab as it is, and it goes on when whowhere starts again.";
    show({ ...NOTHING, error }, null, 0);
  },
});
// A click must never act on the robot that was shown before.
addEventListener("placechange", () => showAgain());
refreshLists();
