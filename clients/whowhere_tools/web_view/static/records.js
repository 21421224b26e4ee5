// Shows the events and the gallery, which the identity service keeps.

import { ask } from "./dialog.js";
import { $, announce, counted, keepInStep, make, write } from "./dom.js";
import { call } from "./link.js";

const SHOWN_PEOPLE = 200;

function when(unixNs) {
  const date = new Date(unixNs / 1e6);
  const today = date.toDateString() === new Date().toDateString();
  const time = { hour: "2-digit", minute: "2-digit", hourCycle: "h23" };
  return date.toLocaleString([], today ? { ...time, second: "2-digit" } : { ...time, month: "short", day: "numeric" });
}

const where = ({ robot, x, y, frame }) =>
  x === null ? robot : `${robot} · ${x.toFixed(1)}, ${y.toFixed(1)} in ${frame}`;

// Only a stranger's label is stored, and not that of somebody who is undecided.
const isStranger = (event) => event.kind === "stranger" || Boolean(event.label && !event.name);

const EVENT_WORDS = { appeared: "appeared", identified: "identified", stranger: "unknown", left: "left" };

function showEvents(list, events) {
  const shown = events.filter((event) => !$("#only-strangers").checked || isStranger(event)).reverse();
  const headline = () => make("span", "", make("bdi"), make("span", "deed"), make("time"));
  const create = () => make("li", "", make("div", "main", headline(), make("small")));
  keepInStep(list, shown, (event) => event.id, create, (row, event) => {
    const identity = event.name ? "known" : isStranger(event) ? "stranger" : "undecided";
    row.className = `${identity} event-${event.kind}`;
    write($("bdi", row), event.name ?? (event.label || (isStranger(event) ? "stranger" : `#${event.track}`)));
    write($(".deed", row), EVENT_WORDS[event.kind] ?? "");
    write($("small", row), where(event));
    write($("time", row), when(event.unix_ns));
  });
  return shown.length ? "" : "Nothing has happened yet";
}

const CHANGES = {
  Rename: ({ person, name }) => ({
    question: `Rename ${name}`,
    explanation: "Their outfits, sightings and events stay theirs.",
    name,
    act: (new_name) => call("rename", { person, new_name }).then(() => `${name} is now ${new_name}`),
  }),
  Merge: ({ person, name }) => ({
    question: `Who else is ${name}?`,
    explanation: "That person gets these outfits, sightings and events, and this name goes. It cannot be undone.",
    name: "",
    suggest: true,
    except: name,
    act: (into) => call("merge", { person, into }).then(() => `${name} is merged into ${into}`),
  }),
  Forget: ({ person, name }) => ({
    question: `Forget ${name}?`,
    explanation: "Their outfits, sightings and events are erased. It cannot be undone.",
    danger: true,
    act: () => call("forget", { person }).then(() => "Forgotten"),
  }),
};

function showGallery(list, people) {
  const query = $("#search").value.trim().toLowerCase();
  const found = people.filter(({ name }) => name.toLowerCase().includes(query));
  const create = ({ person, name }) => {
    const buttons = Object.entries(CHANGES).map(([action, change]) =>
      Object.assign(make("button", "", action), { onclick: () => ask({ action, ...change({ person, name }) }) }),
    );
    return make("li", "known", make("div", "main", make("bdi", "", name), make("small"), make("div", "actions", ...buttons)));
  };
  keepInStep(list, found.slice(0, SHOWN_PEOPLE), ({ person, name }) => `${person}/${name}`, create, (row, { outfits, last_seen }) => {
    const seen = last_seen ? `seen ${when(last_seen.unix_ns)} by ${last_seen.robot}` : "not seen yet";
    write($("small", row), `${counted(outfits, "outfit")} · ${seen}`);
  });
  if (found.length > SHOWN_PEOPLE) return `The first ${SHOWN_PEOPLE} of ${found.length}`;
  if (!people.length) return "Nobody is enrolled. Click a person to name them.";
  return found.length ? "" : "No name matches";
}

/** Polls one API call while its tab is visible, and shows the answer. */
class Tab {
  #items = [];
  #error = "";
  #timer;
  #request = 0;

  constructor(id, source, periodMs, show) {
    Object.assign(this, { panel: $(`#${id}`), button: $(`#${id}-tab`), source, periodMs, show });
    $("input", this.panel).oninput = () => this.#draw();
  }

  async refresh() {
    const request = ++this.#request;
    clearTimeout(this.#timer);
    if (this.panel.hidden) return;
    if (!document.hidden) {
      const [items, error] = await call(this.source).then((items) => [items, ""], ({ message }) => [[], message]);
      // A later refresh has started meanwhile, so this answer is out of date.
      if (request !== this.#request) return;
      [this.#items, this.#error] = [items, error];
      this.#draw();
    }
    this.#timer = setTimeout(() => this.refresh(), this.periodMs);
  }

  #draw() {
    const remark = this.show($("ul", this.panel), this.#items);
    announce($(".empty", this.panel), this.#error || remark);
  }
}

export function keepRecordsFresh() {
  const tabs = [new Tab("events", "events", 1000, showEvents), new Tab("gallery", "people", 5000, showGallery)];
  const refresh = () => tabs.forEach((tab) => tab.refresh());
  for (const chosen of tabs) {
    chosen.button.onclick = () => {
      for (const tab of tabs) {
        tab.panel.hidden = tab !== chosen;
        tab.button.setAttribute("aria-selected", tab === chosen);
      }
      refresh();
    };
  }
  $("dialog").addEventListener("close", refresh);
  refresh();
}
