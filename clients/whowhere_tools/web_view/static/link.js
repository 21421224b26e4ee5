// Talks to the page's server: API calls, and the WebSocket of live results.

// The server closes the socket with this code. app.py has the same number.
const WRONG_KEY = 4401;
const RETRY_MS = 300;
// Results come at most ten times a second. If several arrive at once, they are drawn no faster than this.
const MIN_REDRAW_MS = 40;
const MAX_ANSWER_MS = 500;

let key = new URLSearchParams(location.hash.slice(1)).get("key") ?? "";
// With this, the tab works out the key of a server that has restarted; keys.py explains it. It is kept in memory
// alone, because whatever else is served on this port later could read the browser's storage.
let ticket = "";
addEventListener("hashchange", () => location.reload());

async function post(name, values) {
  const response = await fetch(`api/${name}`, {
    method: "POST",
    headers: { Authorization: `Bearer ${encodeURIComponent(key)}`, "Content-Type": "application/json" },
    body: JSON.stringify(values),
  }).catch(() => Promise.reject(new Error("whowhere does not answer.")));
  if (!response.ok) throw new Error(await response.text());
  return response;
}

/** Calls a method of the server's API, and returns its result. */
export const call = async (name, values = {}) => (await post(name, values)).json();

/** Calls a method that answers with a picture, and returns it decoded. */
export const fetchPicture = async (name, values) => createImageBitmap(await (await post(name, values)).blob());

/** Works out the key of the server's present run, and puts it into the address. Returns whether it is new. */
async function renewKey(run) {
  if (!ticket) return false;
  const encode = (text) => new TextEncoder().encode(text);
  const secret = await crypto.subtle.importKey("raw", encode(ticket), { name: "HMAC", hash: "SHA-256" }, false, ["sign"]);
  const digest = new Uint8Array(await crypto.subtle.sign("HMAC", secret, encode(run)));
  const former = key;
  key = Array.from(digest.slice(0, 16), (byte) => byte.toString(16).padStart(2, "0")).join("");
  history.replaceState(null, "", `#key=${key}`);
  if (key !== former) dispatchEvent(new Event("serverrestart"));
  return key !== former;
}

/** Asks for the next state only once the last is drawn, so a slow or hidden tab gathers no backlog. */
export function follow(handlers) {
  const socket = new WebSocket(`ws://${location.host}/live`);
  let pictures = [];
  let askedAt = 0;
  const ask = () => {
    askedAt = performance.now();
    if (socket.readyState === WebSocket.OPEN) socket.send(JSON.stringify(handlers.wanted()));
  };
  socket.onopen = () => {
    socket.send(key);
    ask();
  };
  socket.onmessage = async ({ data }) => {
    if (data instanceof Blob) {
      pictures.push(createImageBitmap(data).catch(() => null));
      return;
    }
    const state = JSON.parse(data);
    const decoded = await Promise.all(pictures);
    pictures = [];
    ticket = state.ticket;
    // The server answers within half a second, so any longer wait is a delay of the network.
    const delay_s = Math.max((performance.now() - askedAt - MAX_ANSWER_MS) / 1000, 0);
    setTimeout(() => requestAnimationFrame(ask), MIN_REDRAW_MS);
    const byCamera = new Map(state.pictures.map((camera, index) => [camera, decoded[index]]));
    if (socket.readyState === WebSocket.OPEN) handlers.onState(state, byCamera, delay_s);
  };
  socket.onclose = async ({ code, reason }) => {
    const isRefused = code === WRONG_KEY && !(await renewKey(reason));
    handlers.onLost(isRefused);
    if (!isRefused) setTimeout(() => follow(handlers), RETRY_MS);
  };
}
