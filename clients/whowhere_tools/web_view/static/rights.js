// Disables the controls that the page's credentials may not use, and says why.

import { $, announce } from "./dom.js";

const REASONS = {
  name: "These credentials may not name people. That needs the right “confirm” or “change”.",
  change: "These credentials may not change the gallery or the areas. That needs the right “change”.",
};
// Until the gateway has said otherwise, everything is offered.
let allowed = { name: true, change: true };

/** Returns why an action of this kind, "name" or "change", is not allowed, or "" if it is. */
export const whyNot = (need) => (allowed[need] ? "" : REASONS[need]);

/** Marks a button as needing a right, and returns it. */
export function needing(need, control) {
  control.dataset.needs = need;
  return Object.assign(control, { disabled: !allowed[need], title: whyNot(need) });
}

export function setAllowed(present) {
  if (present.name === allowed.name && present.change === allowed.change) return;
  allowed = present;
  for (const control of document.querySelectorAll("[data-needs]")) needing(control.dataset.needs, control);
  const limit = allowed.name ? "You may name people, and change nothing else" : "These credentials may only look";
  announce($("#access"), allowed.change ? "" : limit);
  $("#access").title = whyNot("change");
}
