// Calls to the server. Every failure becomes a sentence that says what to do.
const $ = (selector, within = document) => within.querySelector(selector);
const element = (tag, className, textContent) => Object.assign(document.createElement(tag), { className, textContent });
const route = (path) => `${location.origin}${location.pathname.replace(/\/?$/, "/")}${path}`;
const WAIT_MS = 150_000;
const ADVICE = {
  401: "You are no longer signed in. Reload the page, sign in and try again.",
  408: "The upload took too long. Check your connection and try again.",
  429: "There have been too many wrong passwords. Wait a minute, then reload the page.",
  503: "The server is busy. Try again in a moment.",
};

class Failure extends Error {
  // `final` means that the file itself is at fault, so sending it again will not help.
  constructor(message, final = false, status = 0) { super(message); Object.assign(this, { final, status }); }
}

async function call(path, options, read = (reply) => reply.json()) {
  const stop = new AbortController(), timer = setTimeout(() => stop.abort(), WAIT_MS), abandon = () => stop.abort();
  options.signal?.throwIfAborted();
  options.signal?.addEventListener("abort", abandon);
  try {
    const reply = await fetch(route(path), { method: "POST", ...options, signal: stop.signal });
    if (reply.ok) return await read(reply);
    const { error } = await reply.json().catch(() => ({}));
    if (reply.status === 413 || (reply.status === 422 && error)) throw new Failure(error ?? "the file is too large for this server", true);
    throw new Failure(ADVICE[reply.status] ?? `The server failed (status ${reply.status}). Try again in a moment.`, false, reply.status);
  } catch (error) {
    throw error instanceof Failure ? error : new Failure("The server could not be reached. Check your connection and try again.");
  } finally {
    clearTimeout(timer);
    options.signal?.removeEventListener("abort", abandon);
  }
}

const asJson = (value, signal) => ({ body: JSON.stringify(value), headers: { "Content-Type": "application/json" }, signal });

// A photo is a name and a file. What is sent for it is made once.
async function send(path, photo, signal) {
  const blob = await (photo.sent ??= shrunk(photo.file));
  if (blob.size > MAX_BYTES) throw new Failure(TOO_MANY_BYTES, true);
  await blob.slice(0, 1).arrayBuffer().catch(() => { throw new Failure("the file has been moved, or cannot be opened", true); });
  const body = new FormData();
  body.append("image", blob, "photo");
  return call(path, { body, signal });
}

async function answerHtml(photo, signal, rival) {
  const { html, ticket } = await send(rival ? `page/answer?rival=${rival}` : "page/answer", photo, signal);
  if (html) return html;
  // On ZeroGPU, the answer comes through Gradio's queue.
  const { event_id } = await call("gradio_api/call/page", asJson({ data: [ticket] }, signal));
  const events = await call(`gradio_api/call/page/${event_id}`, { method: "GET", signal }, (reply) => reply.text());
  const result = events.match(/event: complete\r?\ndata: ([^\r\n]*)/);
  if (!result) throw new Failure(ADVICE[503]);
  return JSON.parse(result[1])[0];
}
