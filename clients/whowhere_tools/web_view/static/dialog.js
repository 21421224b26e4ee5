// Runs the page's only dialog, which asks for a name or a confirmation and then performs an action.

import { $, announce, make, write } from "./dom.js";
import { call } from "./link.js";

const TOAST_MS = 5000;
const dialog = $("dialog");
const [answer, accept, refusal] = [$("#answer"), $("#accept"), $("#refusal")];
let toastTimer;

$("#cancel").onclick = () => dialog.close();

async function suggestNames(except) {
  const names = (await call("people").catch(() => [])).map(({ name }) => name).filter((name) => name !== except);
  $("#names").replaceChildren(...names.map((value) => Object.assign(make("option"), { value })));
}

/**
 * Opens the dialog. `name` fills the text field, and without it there is no field.
 * `suggest` offers the gallery's names, apart from `except`.
 * `act` takes the name that was typed, and returns the message that reports its success.
 */
export function ask({ question, explanation, action, name, suggest, except, danger, portrait, act }) {
  write($("#question"), question);
  write($("#explanation"), explanation);
  write(accept, action);
  announce(refusal, "");
  accept.className = danger ? "danger" : "primary";
  $("#portrait").hidden = !portrait;
  $("#names").replaceChildren();
  if (suggest) suggestNames(except);
  Object.assign(answer, { value: name ?? "", hidden: name === undefined, required: name !== undefined });
  $("form", dialog).onsubmit = async (event) => {
    event.preventDefault();
    accept.disabled = true;
    try {
      announce($("#toast"), await act(answer.value));
      clearTimeout(toastTimer);
      toastTimer = setTimeout(() => announce($("#toast"), ""), TOAST_MS);
      dialog.close();
    } catch (error) {
      announce(refusal, error.message);
    }
    accept.disabled = false;
  };
  dialog.showModal();
  answer.select();
}
