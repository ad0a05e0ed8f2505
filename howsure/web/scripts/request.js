// Calls to the server. Every failure becomes a sentence that says what to do.
const WAIT_MS = 150_000;
const HUB = "https://huggingface.co";
const HUB_WAIT_MS = 3000;
const ADVICE = {
  401: "You are no longer signed in. Try again, and give the password.",
  408: "The upload took too long. Check your connection and try again.",
  429: "There have been too many wrong passwords. Wait a minute, then try again.",
  503: "The server is busy. Try again in a moment.",
};

class Failure extends Error {
  // `final` means that the file itself is at fault, so sending it again will not help.
  constructor(message, final = false, status = 0) { super(message); Object.assign(this, { final, status }); }
}

// Posts to a route, and resolves to what `read` makes of the reply. `options` are those of `fetch`, and `waitMs`.
async function call(path, options, read = (reply) => reply.json()) {
  const stop = new AbortController();
  const abandon = () => stop.abort();
  const timer = setTimeout(abandon, options.waitMs ?? WAIT_MS);
  const signInsBefore = signIns; // a slow upload may be refused after the visitor has signed in again
  options.signal?.throwIfAborted();
  options.signal?.addEventListener("abort", abandon);
  try {
    const reply = await fetch(route(path), { method: "POST", ...options, signal: stop.signal });
    if (reply.ok) return await read(reply);
    const { error } = await reply.json().catch(() => ({}));
    if (reply.status === 401 && (signIns > signInsBefore || (await signIn()))) return call(path, options, read);
    if (reply.status === 413 || (reply.status === 422 && error)) throw new Failure(error ?? "the file is too large for this server", true);
    if (reply.status === 409 && error) throw new Failure(error, false, 409); // the server's own sentence
    throw new Failure(ADVICE[reply.status] ?? `The server failed (status ${reply.status}). Try again in a moment.`, false, reply.status);
  } catch (error) {
    throw error instanceof Failure ? error : new Failure("The server could not be reached. Check your connection and try again.");
  } finally {
    clearTimeout(timer);
    options.signal?.removeEventListener("abort", abandon);
  }
}

const asJson = (value, signal, headers) => ({ body: JSON.stringify(value), headers: { ...headers, "Content-Type": "application/json" }, signal });

function upload(path, blob, signal, waitMs) {
  const body = new FormData();
  body.append("image", blob, "photo");
  return call(path, { body, signal, waitMs });
}

// Sends a photo, which is a name and a file, after shrinking it. `sendFile` sends a file as it is.
const send = async (path, photo, signal) => sendFile(path, (await prepared(photo)).blob, signal);

async function sendFile(path, blob, signal) {
  if (blob.size > MAX_BYTES) throw new Failure(TOO_MANY_BYTES, true);
  await blob.slice(0, 1).arrayBuffer().catch(() => { throw new Failure("the file has been moved, or cannot be opened", true); });
  return upload(path, blob, signal);
}

// ZeroGPU charges the visitor whom these headers name, and without them a small anonymous quota. The Hub's page, in whose
// frame a Space is shown, hands them out. Gradio has already asked it whether it can.
function visitorHeaders() {
  if (!window.supports_zerogpu_headers) return {};
  const { port1, port2 } = new MessageChannel();
  const given = new Promise((resolve) => { port1.onmessage = ({ data }) => resolve(data); });
  parent.postMessage("zerogpu-headers", HUB, [port2]);
  return Promise.race([given, pause(HUB_WAIT_MS)]).finally(() => port1.close());
}

// Resolves to a photo's full answer as `html`, and the `model` that gave it.
async function fullAnswer(photo, signal, rival) {
  const query = rival ? `?rival=${rival}` : photo.sparesQuota ? "?gpu=false" : "";
  const { html, ticket, model } = await send(`page/answer${query}`, photo, signal);
  noteModel(model);
  if (html) return { html, model };
  // On ZeroGPU, the answer comes through Gradio's queue.
  const { event_id } = await call("gradio_api/call/page", asJson({ data: [ticket] }, signal, await visitorHeaders()));
  const events = await call(`gradio_api/call/page/${event_id}`, { method: "GET", signal }, (reply) => reply.text());
  const result = events.match(/event: complete\r?\ndata: ([^\r\n]*)/);
  if (!result) throw new Failure(ADVICE[503]);
  return { html: JSON.parse(result[1])[0], model };
}
