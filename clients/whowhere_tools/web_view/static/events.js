// Lists events, and keeps the card of the latest ones fresh.

import { $, announce, keepInStep, make, write, writeWhole } from "./dom.js";
import { call } from "./link.js";
import { poll } from "./views.js";
import { duration, when, where } from "./words.js";

const DEEDS = {
  appeared: () => "appeared",
  identified: () => "identified",
  stranger: () => "is a stranger",
  unidentified: () => "is still unidentified",
  left: ({ is_cut_off }) => (is_cut_off ? "lost from view" : "left"),
  entered: ({ area }) => `entered ${area}`,
  exited: ({ area, duration_s, is_cut_off }) => `${is_cut_off ? "lost from view in" : "left"} ${area} after ${duration(duration_s)}`,
  lingering: ({ area, duration_s }) => `has been in ${area} for ${duration(duration_s)}`,
  robot_online: () => "came online",
  robot_offline: () => "went offline",
  robot_blind: () => "went blind",
  robot_seeing: () => "can see again",
};
const ROBOT_STATES = { robot_online: "idle", robot_seeing: "idle", robot_offline: "silent", robot_blind: "silent" };

/** Lists rows, each of which has a `key`, a `className`, the texts `who`, `deed` and `place`, and `unix_ns`. */
export function listRows(list, rows) {
  const create = () => make("li", "", make("div", "main", make("span", "what", make("bdi"), " ", make("bdi", "deed")), make("time"), make("small")));
  keepInStep(list, rows, ({ key }) => key, create, (row, { className, who, deed, place, unix_ns }) => {
    row.className = className;
    write($("bdi", row), who);
    write($(".deed", row), deed);
    writeWhole($("small", row), place);
    write($("time", row), when(unix_ns));
  });
}

export function eventRow(event) {
  const ofRobot = ROBOT_STATES[event.kind];
  const identity = event.name ? "known" : event.is_stranger ? "stranger" : "undecided";
  return {
    key: event.id,
    className: `${ofRobot ?? identity} event-${event.kind}`,
    who: ofRobot ? event.robot : (event.name ?? (event.label || `#${event.track}`)),
    deed: DEEDS[event.kind]?.(event) ?? "",
    place: ofRobot ? event.map : where(event),
    unix_ns: event.unix_ns,
  };
}

const card = $("#events");
const onlyStrangers = $("#only-strangers");
onlyStrangers.oninput = poll(card, 1000, () => call("events", { strangers_only: onlyStrangers.checked }), (answer, error) => {
  listRows($(".rows", card), answer?.events.map(eventRow) ?? []);
  const remark = onlyStrangers.checked ? "No stranger is on record" : "Nothing has happened yet";
  announce($(".empty", card), error || (answer.events.length ? "" : remark));
});
