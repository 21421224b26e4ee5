// Switches between the page's views, remembers the user's place in them, and keeps the visible lists fresh.

import { $ } from "./dom.js";

const tabs = [...$("#views").children];
const viewOf = (tab) => tab.id.replace("-tab", "");
const polls = [];

/** Holds the view, the robot and the floor that the user chose. A reload keeps them, and a new tab starts there. */
export const place = {
  view: "robot",
  robot: "",
  floor: "",
  ...JSON.parse(sessionStorage.getItem("place") ?? localStorage.getItem("place")),
};

/** Changes the place, and tells the window with the event "placechange". */
export function goTo(changes) {
  const former = place.view;
  Object.assign(place, changes);
  for (const storage of [sessionStorage, localStorage]) storage.setItem("place", JSON.stringify(place));
  $("main").dataset.view = place.view;
  $("main").setAttribute("aria-labelledby", `${place.view}-tab`);
  for (const tab of tabs) {
    tab.setAttribute("aria-selected", viewOf(tab) === place.view);
    tab.tabIndex = viewOf(tab) === place.view ? 0 : -1;
  }
  for (const card of $("main").children) card.hidden = !card.dataset.views.split(" ").includes(place.view);
  if (place.view !== former) {
    scrollTo(0, 0);
    refreshLists();
  }
  dispatchEvent(new Event("placechange"));
}

/**
 * Calls `load` again and again while a card is visible, and gives `show` its answer, or null and its error.
 * Returns a function that does so at once.
 */
export function poll(card, periodMs, load, show) {
  let timer;
  let newest = 0;
  async function refresh() {
    const request = ++newest;
    clearTimeout(timer);
    if (card.hidden) return;
    if (!document.hidden) {
      const [answer, error] = await load().then((answer) => [answer, ""], ({ message }) => [null, message]);
      // A later refresh has started meanwhile, so this answer is out of date.
      if (request !== newest) return;
      show(answer, error);
    }
    timer = setTimeout(refresh, periodMs);
  }
  polls.push(refresh);
  return refresh;
}

export const refreshLists = () => polls.forEach((refresh) => refresh());

tabs.forEach((tab, index) => {
  tab.onclick = () => goTo({ view: viewOf(tab) });
  tab.onkeydown = ({ key }) => {
    const next = { ArrowLeft: index - 1, ArrowRight: (index + 1) % tabs.length, Home: 0, End: -1 }[key];
    if (next === undefined) return;
    tabs.at(next).focus();
    tabs.at(next).click();
  };
});
goTo({});
