// Asks who a person is, and tells the gateway.

import { ask, toast } from "./dialog.js";
import { call } from "./link.js";
import { whyNot } from "./rights.js";
import { caption, counted } from "./words.js";

// The dialog opens after this time even if the gallery has not answered, and then offers no renaming.
const LOOKUP_MS = 3000;

const idOf = (name) =>
  Promise.race([call("person_id", { name }).catch(() => null), new Promise((resolve) => setTimeout(resolve, LOOKUP_MS))]);

function outcome(name, { learned, is_enrolled }) {
  if (learned) return `This is ${name}: ${counted(learned, "view")} learned`;
  if (is_enrolled !== false) return `This is ${name}. No new view was learned.`;
  return `The name ${name} lasts for this track only. Nobody was enrolled, because no camera has had a clear view of them.`;
}

/** Opens the dialog for a person, who has a `robot`, a `stream_id` and a `track`. `picture` is a canvas, or null. */
export async function askForName(person, picture) {
  if (whyNot("name")) return toast(whyNot("name"), true);
  const { robot, stream_id, track, name: former } = person;
  // The id is looked up now, because the name may pass to somebody else while the dialog is open.
  const id = former && !whyNot("change") ? await idOf(former) : null;
  const choices = (name) => ({
    correct: `The name was mistyped. Rename ${former} to ${name}, or merge the two if ${name} is already enrolled.`,
    other: `This is somebody else. ${former} stays in the gallery.`,
  });
  ask({
    question: former ? `Change the name of ${former}?` : `Who is ${caption(person)}?`,
    explanation: "Their present outfit is learned from the camera's pictures. A new name enrols a new person.",
    action: "Name",
    name: former ?? "",
    suggest: true,
    picture,
    choices: (name) => (id && name && name !== former ? choices(name) : {}),
    act: async (name, choice) => {
      if (choice === "correct") return call("correct_name", { person: id, new_name: name }).then(() => `${former} is now ${name}`);
      const answer = await call("confirm", { robot, stream_id, track, name, label: person.label ?? "" });
      return outcome(name, answer);
    },
  });
}
