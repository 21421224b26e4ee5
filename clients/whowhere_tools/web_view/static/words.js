// Puts people, places and times into words.

export const counted = (count, one, many = `${one}s`) => `${count} ${count === 1 ? one : many}`;

export const joined = (...parts) => parts.filter(Boolean).join(" · ");

export function caption(person) {
  if (person.identity === "stranger") return person.label ? `stranger (${person.label})` : "stranger";
  return person.name ?? (person.label || `#${person.track}`);
}

export function headcount(people) {
  const strangers = people.filter((person) => person.identity === "stranger").length;
  if (!people.length) return "nobody here";
  return `${people.length} here${strangers ? `, ${counted(strangers, "stranger")}` : ""}`;
}

export function duration(seconds) {
  const [whole, minutes] = [Math.round(seconds), Math.round(seconds / 60)];
  const text = whole < 60 ? `${whole} s` : minutes < 60 ? `${minutes} min` : `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
  // A line must not break between a number and its unit.
  return text.replaceAll(" ", "\u00a0");
}

const CLOCK = { hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23" };
const DAY = { month: "short", day: "numeric" };
const [TODAY, THIS_YEAR, OTHER_YEAR] = [CLOCK, { ...DAY, ...CLOCK }, { year: "numeric", ...DAY, ...CLOCK }].map(
  (parts) => new Intl.DateTimeFormat([], parts),
);

/** Returns a time in the browser's time zone, with as much of the date as differs from today's. */
export function when(unixNs) {
  const [date, now] = [new Date(unixNs / 1e6), new Date()];
  if (date.toDateString() === now.toDateString()) return TODAY.format(date);
  return (date.getFullYear() === now.getFullYear() ? THIS_YEAR : OTHER_YEAR).format(date);
}

/** Returns where a sighting was: its areas or else its position, then its map and its robot. */
export function where({ robot, x, y, frame, map, areas }) {
  const position = x === null ? "" : `${x.toFixed(1)}, ${y.toFixed(1)} m${map ? "" : ` in ${frame}`}`;
  return joined(areas.join(", ") || position, map, robot);
}
