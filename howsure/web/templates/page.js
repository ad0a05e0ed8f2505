(() => {
  // Gradio refuses a file by its declared type, and a whole batch for one oversized file. The server judges by
  // content and file by file, so every file passes through here on its way to Gradio's input.
  function prepared(file) {
    const { maxBytes, oversized } = document.querySelector("#heading").dataset;
    return new File([file.size > maxBytes ? oversized : file], file.name, { type: "image/x-unknown" });
  }

  function fill(input, files) {
    const transfer = new DataTransfer();
    for (const file of input.multiple ? files : files.slice(0, 1)) transfer.items.add(prepared(file));
    input.files = transfer.files;
  }

  function upload(files) {
    const target = [...document.querySelectorAll("#photo, #batch")].find((element) => element.offsetParent);
    const input = target?.querySelector("input[type=file]");
    if (!input || !files.length) return false;
    fill(input, files);
    input.dispatchEvent(new Event("change"));
    return true;
  }

  const listen = (name, handler) => document.addEventListener(name, handler, true);

  listen("change", ({ target }) => {
    if (target.matches("input[type=file]")) fill(target, [...target.files]);
    if (target.matches("select.rival")) {
      for (const part of document.querySelectorAll("[data-rival]")) part.hidden = part.dataset.rival !== target.value;
    }
  });
  listen("dragover", (event) => event.preventDefault());
  listen("drop", (event) => {
    event.preventDefault();
    event.stopPropagation();
    event.target.dispatchEvent(new DragEvent("dragleave", { bubbles: true }));
    upload([...event.dataTransfer.files]);
  });
  listen("paste", (event) => upload([...event.clipboardData.files]) && event.preventDefault());
  listen("click", async ({ target }) => {
    const example = target.closest("[data-example]");
    if (example) upload([new File([await (await fetch(example.firstElementChild.src)).blob()], example.dataset.example)]);
  });

  // Gradio patches a new answer into the old one's elements, which would keep the old choice of rival.
  new MutationObserver(() => {
    const shown = document.querySelector(".frame img:not([hidden])");
    if (shown) document.querySelector("select.rival").value = shown.dataset.rival;
  }).observe(document, { subtree: true, attributeFilter: ["src", "hidden", "data-rival"] });

  // A browser cannot show HEIC or TIFF, but it can show the server's reading of them.
  function mendPreview() {
    const preview = document.querySelector("#photo img");
    if (!preview) return;
    const broken = preview.complete && !preview.naturalWidth;
    const reading = document.querySelector("#answer .photo");
    preview.style.content = broken && reading ? `url("${reading.src}")` : "";
    preview.style.visibility = broken && !reading ? "hidden" : "";
  }
  listen("load", mendPreview);
  listen("error", mendPreview);
})();
