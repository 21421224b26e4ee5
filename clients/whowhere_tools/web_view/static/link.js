// Talks to the page's server: API calls, and the WebSocket of live results.

// The server closes the socket with this code. app.py has the same number.
const WRONG_KEY = 4401;
const RETRY_MS = 1000;
// Results come at most ten times a second. If several arrive at once, they are drawn no faster than this.
const MIN_REDRAW_MS = 40;
const MAX_ANSWER_MS = 500;

const key = new URLSearchParams(location.hash.slice(1)).get("key") ?? "";
addEventListener("hashchange", () => location.reload());

/** Calls a method of the server's WebApp, and returns its result. */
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
    // The server answers within half a second, so any longer wait is a delay of the network.
    const delay_s = Math.max((performance.now() - askedAt - MAX_ANSWER_MS) / 1000, 0);
    setTimeout(() => requestAnimationFrame(ask), MIN_REDRAW_MS);
    if (socket.readyState === WebSocket.OPEN) onState(JSON.parse(data), decoded, delay_s);
  };
  socket.onclose = ({ code }) => {
    onLost(code === WRONG_KEY);
    if (code !== WRONG_KEY) setTimeout(() => follow({ chosen, onState, onLost }), RETRY_MS);
  };
}
