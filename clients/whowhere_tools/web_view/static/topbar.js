// Shows the robots, and everything that needs attention at any of them, above every view.

import { $, announce, keepInStep, make, write, writeWhole } from "./dom.js";
import { goTo, place } from "./views.js";
import { counted } from "./words.js";

// Notices are listed in this order, and the first one gives the status its colour.
const SEVERITIES = ["stranger", "silent", "degraded"];
const MAX_NOTICES = 4;
let showsAllNotices = false;

function noticesOf({ name, isLive, is_replay, people, strangers, troubles }) {
  const notice = (severity, text) => ({ severity, text, robot: name });
  if (!isLive) return is_replay ? [] : [notice("silent", `${name} is offline`)];
  return [
    ...(strangers ? [notice("stranger", `${counted(strangers, "stranger")} at ${name}`)] : []),
    ...(people === null ? [notice("silent", `${name} is blind`)] : []),
    ...troubles.map((trouble) => notice("degraded", `${name}: ${trouble}`)),
  ];
}

const bySeverity = (notices) => notices.sort((a, b) => SEVERITIES.indexOf(a.severity) - SEVERITIES.indexOf(b.severity));

function showRobots(robots, chosen) {
  const create = ({ name }) =>
    Object.assign(make("button", "", make("bdi", "", name), make("span", "note")), {
      title: name,
      onclick: () => goTo({ view: "robot", robot: name }),
    });
  keepInStep($("#robots"), robots, ({ name }) => name, create, (button, robot) => {
    button.className = bySeverity(noticesOf(robot))[0]?.severity ?? (robot.isLive ? "ok" : "idle");
    button.setAttribute("aria-pressed", place.view === "robot" && robot.name === chosen);
    const summary = robot.people === null ? "blind" : counted(robot.people, "person", "people");
    write(button.lastChild, robot.isLive ? summary : robot.is_replay ? "ended" : "offline");
  });
}

function showNotices(notices) {
  const extra = notices.length - MAX_NOTICES;
  const toggle = { severity: "idle", text: showsAllNotices ? "Show fewer" : `and ${extra} more`, isToggle: true };
  const shown = extra > 0 ? [...notices.slice(0, showsAllNotices ? undefined : MAX_NOTICES), toggle] : notices;
  const create = () => make("li", "", make("button", "", make("bdi")));
  // Rows go by their position, because a notice's text may change with each result.
  keepInStep($("#attention"), [...shown.keys()], String, create, (row, index) => {
    const { severity, text, robot, isToggle } = shown[index];
    row.className = severity;
    writeWhole($("bdi", row), text);
    row.firstChild.onclick = () => (isToggle ? (showsAllNotices = !showsAllNotices) : robot && goTo({ view: "robot", robot }));
  });
}

export function showTopBar({ robots, outages, error, to_review }, chosen) {
  const ofServices = outages.map((text) => ({ severity: "silent", text }));
  const notices = error ? [] : bySeverity([...ofServices, ...robots.flatMap(noticesOf)]);
  showRobots(robots, chosen);
  showNotices(notices);
  announce($("#alert"), error);
  announce($("#to-review"), to_review ? String(to_review) : "");
  const [status, className] = error
    ? ["Disconnected", "silent"]
    : notices.length
      ? [notices[0].severity === "stranger" ? "Stranger" : "Needs attention", notices[0].severity]
      : robots.some(({ isLive }) => isLive)
        ? ["Live", "ok"]
        : ["Waiting", "idle"];
  write($("#status"), status);
  $("#status").className = `pill ${className}`;
}
