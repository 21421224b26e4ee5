// Shows the recent strangers, each of whom can be named or dismissed.

import { toast } from "./dialog.js";
import { $, announce, button, keepInStep, make, paint, write, writeWhole } from "./dom.js";
import { call, fetchPicture } from "./link.js";
import { askForName } from "./naming.js";
import { needing } from "./rights.js";
import { poll } from "./views.js";
import { duration, joined } from "./words.js";

const card = $("#strangers");

async function dismiss(ids) {
  await call("dismiss", { ids }).catch(({ message }) => toast(message, true));
  await refresh();
  // The button that had the focus is gone.
  if (document.activeElement === document.body) ($(".cards button:last-child", card) ?? $("#strangers-tab")).focus();
}

function create({ id }) {
  const canvas = Object.assign(make("canvas"), { role: "img", ariaLabel: "The stranger's picture", hidden: true });
  const actions = make("div", "actions", needing("name", button("Name", null, "primary")), button("Dismiss", () => dismiss([id])));
  return make("li", "", make("div", "photo", canvas), make("bdi"), make("span", "verdict"), make("small"), actions);
}

function update(item, stranger) {
  const { id, label, robot, areas, map, gone_s, picture_version } = stranger;
  const canvas = $("canvas", item);
  item.className = gone_s === null ? "stranger" : "idle";
  writeWhole($("bdi", item), label || "stranger");
  write($(".verdict", item), gone_s === null ? "here now" : `last seen ${duration(gone_s)} ago`);
  write($("small", item), joined(areas.join(", "), map, robot));
  $(".primary", item).onclick = () => askForName({ ...stranger, identity: "stranger" }, canvas.hidden ? null : canvas);
  if (!picture_version || canvas.dataset.version === String(picture_version)) return;
  canvas.dataset.version = picture_version;
  fetchPicture("stranger_picture", { id }).then(
    (picture) => {
      paint(canvas, picture);
      canvas.hidden = false;
    },
    () => delete canvas.dataset.version,
  );
}

const refresh = poll(card, 1000, () => call("strangers"), (answer, error) => {
  const strangers = answer?.strangers ?? [];
  // Ids start again after a restart, so the stream is part of the key. A card must not keep another's picture.
  keepInStep($(".cards", card), strangers, ({ stream_id, id }) => `${stream_id}/${id}`, create, update);
  announce($(".empty", card), error || (strangers.length ? "" : "No stranger to review"));
  write($("#kept-for"), answer ? `kept in memory only, for ${duration(answer.kept_s)} after they have gone` : "");
  Object.assign($("#dismiss-all"), { hidden: !strangers.length, onclick: () => dismiss(strangers.map(({ id }) => id)) });
});
