// The page's side of the server: calls, and the socket of live results.

const WRONG_KEY = 4401;
const RETRY_MS = 1000;
// Results come at most ten times a second; a burst must not be drawn faster than this.
const SHORTEST_TURN_MS = 40;
const LONGEST_ANSWER_MS = 500;

const key = new URLSearchParams(location.hash.slice(1)).get("key") ?? "";
addEventListener("hashchange", () => location.reload());

export async function call(name, values = {}) {
  const response = await fetch(`api/${name}`, {
    method: "POST",
    headers: { Authorization: `Bearer ${encodeURIComponent(key)}`, "Content-Type": "application/json" },
    body: JSON.stringify(values),
  }).catch(() => Promise.reject(new Error("whowhere does not answer")));
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

/** Asks for the next state only once the last is drawn, so a slow or hidden tab gathers no backlog. */
export function follow({ chosen, onState, onLost }) {
  const socket = new WebSocket(`ws://${location.host}/live`);
  let picture = null;
  let askedAt = 0;
  const ask = () => {
    askedAt = performance.now();
    if (socket.readyState === WebSocket.OPEN) socket.send(chosen());
  };
  socket.onopen = () => {
    socket.send(key);
    ask();
  };
  socket.onmessage = async ({ data }) => {
    if (data instanceof Blob) {
      picture = createImageBitmap(data).catch(() => null);
      return;
    }
    const decoded = await picture;
    picture = null;
    // The server answers within half a second, so any longer wait was spent on the way.
    const delay_s = Math.max((performance.now() - askedAt - LONGEST_ANSWER_MS) / 1000, 0);
    setTimeout(() => requestAnimationFrame(ask), SHORTEST_TURN_MS);
    if (socket.readyState === WebSocket.OPEN) onState(JSON.parse(data), decoded, delay_s);
  };
  socket.onclose = ({ code }) => {
    onLost(code === WRONG_KEY);
    if (code !== WRONG_KEY) setTimeout(() => follow({ chosen, onState, onLost }), RETRY_MS);
  };
}
