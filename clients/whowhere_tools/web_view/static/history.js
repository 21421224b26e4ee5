// Searches the stored events, or one person's visits. The server filters them, and sends one page at a time.

import { suggestNames } from "./dialog.js";
import { $, announce, button, keepInStep, setOptions, write } from "./dom.js";
import { eventRow, listRows } from "./events.js";
import { call } from "./link.js";
import { goTo, poll } from "./views.js";
import { duration, joined, when } from "./words.js";

const SHOWN = {
  all: ["All events", {}],
  visits: ["Visits", {}],
  strangers: ["Strangers only", { strangers_only: true }],
  identified: ["Identified", { kinds: ["identified"] }],
  unidentified: ["Unidentified", { kinds: ["unidentified"] }],
  passing: ["Appeared or left", { kinds: ["appeared", "left"] }],
  areas: ["Entered or left an area", { kinds: ["entered", "exited"] }],
  lingering: ["Lingering", { kinds: ["lingering"] }],
  robots: ["Robots offline or blind", { kinds: ["robot_online", "robot_offline", "robot_blind", "robot_seeing"] }],
};
const HOUR_MS = 3600e3;

const card = $("#history");
const form = $("form", card);
const fields = form.elements;
const [newer, position, older] = $(".pager", card).children;
// These are the tokens of the pages up to the one that is shown. The first page's is empty.
let tokens = [""];

/** Returns the start and the end of the chosen time, in milliseconds since 1970. Days are the browser's. */
function period() {
  const now = new Date();
  const midnight = (days) => new Date(now.getFullYear(), now.getMonth(), now.getDate() + days).getTime();
  const periods = {
    hour: [now - HOUR_MS],
    today: [midnight(0)],
    yesterday: [midnight(-1), midnight(0)],
    week: [midnight(-6)],
    range: [fields.since, fields.until].map(({ value }) => new Date(value).getTime()),
  };
  const [since, until] = periods[fields.when.value] ?? [];
  return { since_ms: since || null, until_ms: until || null };
}

function visitRow({ name, area, map, robots, start_unix_ns, end_unix_ns }) {
  return {
    key: `${start_unix_ns}/${area}`,
    className: area ? "area" : "known",
    who: area || "Outside the areas",
    deed: `for ${duration((end_unix_ns - start_unix_ns) / 1e9)}, until ${when(end_unix_ns)}`,
    place: joined(name, map, robots.join(", ")),
    unix_ns: start_unix_ns,
  };
}

async function load() {
  const query = { who: fields.who.value.trim(), token: tokens.at(-1), ...period() };
  if (fields.show.value !== "visits") {
    const filters = { area: fields.area.value.trim(), robot: fields.robot.value.trim(), ...SHOWN[fields.show.value][1] };
    return call("events", { ...query, ...filters }).then((page) => ({ ...page, rows: page.events.map(eventRow) }));
  }
  if (!query.who) throw new Error("Type a name to see where that person was.");
  return call("visits", query).then((page) => ({ ...page, rows: page.visits.map(visitRow) }));
}

const refresh = poll(card, 3000, load, (answer, error) => {
  const { rows = [], candidates = [], next_token = "" } = answer ?? {};
  listRows($(".rows", card), rows);
  const remark = candidates.length ? "Several names match. Which one do you mean?" : "Nothing matches";
  announce($(".empty", card), error || (rows.length ? "" : remark));
  keepInStep($("#candidates"), candidates, String, (name) => button(name, () => search({ who: name })), () => {});
  write(position, rows.length ? `Page ${tokens.length}` : "");
  // Events come newest first, and visits in the order in which they happened.
  const isVisits = fields.show.value === "visits";
  write(newer, isVisits ? "Earlier" : "Newer");
  write(older, isVisits ? "Later" : "Older");
  newer.disabled = tokens.length === 1;
  older.disabled = !next_token;
  older.onclick = () => tokens.at(-1) !== next_token && turnTo([...tokens, next_token]);
});

function turnTo(wanted) {
  tokens = wanted;
  $(".rows", card).scrollTop = 0;
  refresh();
}

function search(values = {}) {
  for (const [name, value] of Object.entries(values)) fields[name].value = value;
  for (const label of form.querySelectorAll(".range")) label.hidden = fields.when.value !== "range";
  for (const field of [fields.area, fields.robot]) field.parentElement.hidden = fields.show.value === "visits";
  turnTo([""]);
}

export function showVisitsOf(name) {
  goTo({ view: "history" });
  search({ who: name, show: "visits", when: "today" });
  fields.when.focus();
}

export const offerRobots = (robots) => setOptions(fields.robot.list, robots.map(({ name }) => [name]));

setOptions(fields.show, Object.entries(SHOWN).map(([value, [text]]) => [value, text]));
form.oninput = () => search();
form.onsubmit = (event) => event.preventDefault();
newer.onclick = () => tokens.length > 1 && turnTo(tokens.slice(0, -1));
fields.who.oninput = fields.who.onfocus = () => suggestNames(fields.who);
fields.area.onfocus = async () => {
  const { floors } = await call("floors").catch(() => ({ floors: [] }));
  const names = new Set(floors.flatMap(({ areas }) => areas.map(({ name }) => name)));
  setOptions(fields.area.list, [...names].map((name) => [name]));
};
