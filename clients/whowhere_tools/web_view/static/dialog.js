// The one dialog: it asks for a name, or for a yes, and then acts.

import { $, announce, make, write } from "./dom.js";
import { call } from "./link.js";

const TOAST_MS = 5000;
const dialog = $("dialog");
const [answer, accept, refusal] = [$("#answer"), $("#accept"), $("#refusal")];
let toastTimer;

$("#cancel").onclick = () => dialog.close();

async function suggestNames(but) {
  const names = (await call("people").catch(() => [])).map(({ name }) => name).filter((name) => name !== but);
  $("#names").replaceChildren(...names.map((value) => Object.assign(make("option"), { value })));
}

/** `act` takes the name that was typed, and gives the words that report its success. With no `name`, none is asked. */
export function ask({ question, explanation, action, name, suggest, but, danger, portrait, act }) {
  write($("#question"), question);
  write($("#explanation"), explanation);
  write(accept, action);
  announce(refusal, "");
  accept.className = danger ? "danger" : "primary";
  $("#portrait").hidden = !portrait;
  $("#names").replaceChildren();
  if (suggest) suggestNames(but);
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
