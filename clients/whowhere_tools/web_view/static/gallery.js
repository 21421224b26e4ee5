// Shows who is enrolled, a page at a time, and enrols, renames, merges and forgets people.

import { ask, uploadedPortrait } from "./dialog.js";
import { $, announce, button, keepInStep, make, write } from "./dom.js";
import { showVisitsOf } from "./history.js";
import { call } from "./link.js";
import { needing } from "./rights.js";
import { poll } from "./views.js";
import { counted, joined, when, where } from "./words.js";

const card = $("#gallery");
const [previous, position, next] = $(".pager", card).children;
let page = 0;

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
    explanation: "Their outfits, face, sightings and events are erased. It cannot be undone.",
    danger: true,
    act: () => call("forget", { person }).then(() => "Forgotten"),
  }),
};

function create({ person, name }) {
  const changes = Object.entries(CHANGES).map(([action, change]) =>
    needing("change", button(action, () => ask({ action, ...change({ person, name }) }))),
  );
  const actions = make("div", "actions", button("Visits", () => showVisitsOf(name)), ...changes);
  Object.assign(actions, { role: "group", ariaLabel: name });
  return make("li", "known", make("div", "main", make("bdi", "", name), make("small")), actions);
}

function update(row, { outfits, has_face, last_seen }) {
  const seen = last_seen ? `last seen ${joined(when(last_seen.unix_ns), where(last_seen))}` : "not seen yet";
  write($("small", row), joined(has_face && "face", counted(outfits, "outfit"), seen));
}

const refresh = poll(card, 5000, () => call("people", { search: $("#search").value, page }), (answer, error) => {
  const { people = [], first = 0, found = 0, enrolled = 0 } = answer ?? {};
  page = answer?.page ?? page;
  keepInStep($(".rows", card), people, ({ person, name }) => `${person}/${name}`, create, update);
  const remark = enrolled ? "No name matches" : "Nobody is enrolled. Name a person whom a robot sees, or upload a portrait.";
  announce($(".empty", card), error || (found ? "" : remark));
  write(position, found ? `${first + 1} to ${first + people.length} of ${found}` : "");
  previous.disabled = !first;
  next.disabled = first + people.length >= found;
});

function turnTo(wanted) {
  page = wanted;
  $(".rows", card).scrollTop = 0;
  refresh();
}

$("#search").oninput = () => turnTo(0);
previous.onclick = () => turnTo(Math.max(page - 1, 0));
next.onclick = () => turnTo(page + 1);
$("#enroll").onclick = () =>
  ask({
    question: "Enrol from a portrait",
    explanation: "Choose a photo of one face, seen from the front. The gallery keeps a description of the face, and not the photo.",
    action: "Enrol",
    name: "",
    suggest: true,
    upload: true,
    act: (name) => call("enroll", { name, portrait: uploadedPortrait() }).then(() => `${name} is enrolled by face`),
  });
