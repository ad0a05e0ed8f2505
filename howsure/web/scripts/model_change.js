// The server's model may change while the page is open: at a restart, and in Teach at every refit. Each answer says which
// model gave it. When that is a new one, the document gets a "modelchanged" event.
let servedModel = null;

function noteModel(model) {
  if (model === servedModel) return;
  servedModel = model;
  document.dispatchEvent(new Event("modelchanged"));
}

// An element marked `data-about` describes the model that its `data-model` names.
async function updateDescriptions() {
  for (const part of document.querySelectorAll("[data-about]")) {
    if (!servedModel || part.dataset.model === servedModel) continue;
    const reply = await call(`page/about/${part.dataset.about}`, { method: "GET" }).catch(() => null); // the next click tries again
    if (!reply) return;
    part.innerHTML = reply.html;
    part.dataset.model = reply.model;
    noteModel(reply.model);
  }
}

document.addEventListener("modelchanged", updateDescriptions);
// Gradio builds a tab when it is first opened, from what the page was loaded with.
document.addEventListener("click", () => setTimeout(updateDescriptions, 200));
