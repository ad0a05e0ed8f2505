// A click or Enter on a picture shows it large, until the next click or Escape.
const dialog = document.querySelector("dialog");
dialog.onclick = () => dialog.close();
for (const picture of document.querySelectorAll(".gallery img")) {
  picture.tabIndex = 0;
  picture.onclick = () => {
    dialog.querySelector("img").src = picture.src;
    dialog.querySelector("span").textContent = picture.alt;
    dialog.showModal();
  };
  picture.onkeydown = (event) => {
    if (event.key !== "Enter") return;
    event.preventDefault();
    picture.click();
  };
}
