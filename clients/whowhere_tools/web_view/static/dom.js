// Builds and updates elements. Every name reaches the page through these functions, as text and never as HTML.
// The page's content security policy forbids making markup from strings.

export const $ = (selector, within = document) => within.querySelector(selector);

export function make(tag, className = "", ...children) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...children);
  return element;
}

export function write(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/** Shows the text, or hides the element if there is none. */
export function announce(element, text) {
  write(element, text);
  element.hidden = !text;
}

/** Keeps one child for each item. Children stay in place across updates, so they can be clicked and focused. */
export function keepInStep(parent, items, keyOf, create, update) {
  const old = new Map([...parent.children].map((child) => [child.dataset.key, child]));
  const keys = items.map((item) => String(keyOf(item)));
  const wanted = new Set(keys);
  for (const [key, child] of old) if (!wanted.has(key)) child.remove();
  items.forEach((item, index) => {
    const child = old.get(keys[index]) ?? create(item);
    child.dataset.key = keys[index];
    if (parent.children[index] !== child) parent.insertBefore(child, parent.children[index] ?? null);
    update(child, item);
  });
}

export const counted = (count, one, many = `${one}s`) => `${count} ${count === 1 ? one : many}`;

export function caption(person) {
  if (person.identity === "stranger") return person.label ? `stranger (${person.label})` : "stranger";
  return person.name ?? (person.label || `#${person.track}`);
}

export const trackKey = (scene, person) => `${scene.stream_id}/${person.track}`;

/** Keeps a button for each person. `place` moves a button to where its person is. */
export function markPeople(parent, scene, people, onPick, place) {
  const create = (person) => {
    const mark = make("button", "", make("bdi"));
    mark.onclick = () => onPick(person.track);
    return mark;
  };
  keepInStep(parent, people, (person) => trackKey(scene, person), create, (mark, person) => {
    mark.className = `mark ${person.identity}${person.seen ? "" : " unseen"}`;
    write(mark.firstChild, caption(person));
    place(mark, person);
  });
}
