// Runs the page's only dialog, which asks for a name or a confirmation and then performs an action.

import { $, announce, keepInStep, make, paint, setOptions, write } from "./dom.js";
import { call } from "./link.js";
import { refreshLists } from "./views.js";

const TOAST_MS = 7000;
// A larger portrait is scaled down before it is sent, since a face needs far fewer pixels than a phone takes.
const MAX_PORTRAIT_PIXELS = 1600;
const dialog = $("dialog");
const [answer, accept, refusal, file, portrait] = ["#answer", "#accept", "#refusal", "#file", "#portrait"].map((id) => $(id));
let toastTimer;
// This is the question that the dialog asked last. The answer to an earlier one must not touch the dialog.
let present = null;

$("#cancel").onclick = () => dialog.close();
// The new run may have another gallery, in which the id that a question holds is somebody else's.
addEventListener("serverrestart", () => dialog.close());

export function toast(message, isFailure = false) {
  const element = $("#toast");
  write(element, message);
  element.className = isFailure ? "silent" : "ok";
  // Showing it anew puts it above a dialog that has opened since.
  element.hidePopover();
  element.showPopover();
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => element.hidePopover(), isFailure ? 3 * TOAST_MS : TOAST_MS);
}

/** Offers the gallery's names that match what a field holds. */
export async function suggestNames(field, except) {
  const search = field.value;
  const { people } = await call("people", { search }).catch(() => ({ people: [] }));
  if (search === field.value) setOptions(field.list, people.filter(({ name }) => name !== except).map(({ name }) => [name]));
}

file.onchange = async () => {
  const picture = await createImageBitmap(file.files[0]).catch(() => null);
  const problem = picture || !file.files.length ? "" : "That file is not a picture that this browser can read.";
  file.setCustomValidity(problem);
  announce(refusal, problem);
  portrait.hidden = !picture;
  if (!picture) return;
  const scale = Math.min(MAX_PORTRAIT_PIXELS / Math.max(picture.width, picture.height), 1);
  Object.assign(portrait, { width: Math.ceil(picture.width * scale), height: Math.ceil(picture.height * scale) });
  portrait.getContext("2d").drawImage(picture, 0, 0, portrait.width, portrait.height);
};

function showChoices(choices) {
  const create = ([value]) =>
    make("label", "check", Object.assign(make("input"), { type: "radio", name: "choice", value, required: true }), make("span"));
  keepInStep($("#choices"), Object.entries(choices), ([value]) => value, create, (label, [, text]) => write(label.lastChild, text));
}

function setRunning(isRunning) {
  accept.disabled = answer.readOnly = file.disabled = isRunning;
  $("#running").hidden = !isRunning;
  write($("#cancel"), isRunning ? "Close" : "Cancel");
}

/**
 * Opens the dialog. `name` fills the text field, and without it there is no field.
 * `suggest` offers the gallery's names, apart from `except`. `picture` is a canvas to show, and `upload` asks for one.
 * `choices` takes the name that is being typed, and returns texts by their keys, of which the user must pick one.
 * `act` takes the name and the choice's key, and returns the message that reports its success.
 */
export function ask(asked) {
  const { question, explanation, action, name, suggest, except, danger, picture, upload, choices, act } = asked;
  present = asked;
  $("form", dialog).reset();
  write($("#question"), question);
  write($("#explanation"), explanation);
  write(accept, action);
  announce(refusal, "");
  setRunning(false);
  accept.className = danger ? "danger" : "primary";
  portrait.hidden = !picture;
  if (picture) paint(portrait, picture);
  Object.assign(file, { hidden: !upload, required: Boolean(upload) }).setCustomValidity("");
  Object.assign(answer, { value: name ?? "", hidden: name === undefined, required: name !== undefined });
  setOptions(answer.list, []);
  answer.oninput = () => {
    if (suggest) suggestNames(answer, except);
    showChoices(choices?.(answer.value.trim()) ?? {});
  };
  answer.oninput();
  $("form", dialog).onsubmit = async (event) => {
    event.preventDefault();
    const isStillOpen = () => present === asked && dialog.open;
    announce(refusal, "");
    setRunning(true);
    try {
      const message = await act(answer.value, $("#choices :checked")?.value);
      if (isStillOpen()) dialog.close();
      toast(message);
    } catch (error) {
      if (isStillOpen()) {
        setRunning(false);
        announce(refusal, error.message);
        (answer.hidden ? accept : answer).focus();
      } else toast(`“${question}” failed. ${error.message}`, true);
    }
    refreshLists();
  };
  dialog.showModal();
  if (!upload) answer.select();
}

/** Returns the portrait that the user chose, as JPEG in base64. */
export const uploadedPortrait = () => portrait.toDataURL("image/jpeg", 0.92).split(",")[1];
