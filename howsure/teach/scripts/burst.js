// The camera for one class. All the frames of one hold of its button go into one folder, and so are one subject.
const BURST_MS = 200, BURST_FRAMES = 50;
const burst = { camera: null, home: "", holding: null, stored: [] }; // the hold of each frame that the server has kept

function countBurst() {
  const photos = burst.stored.length, holds = new Set(burst.stored).size;
  setText($("#burst .taken"), holds ? `${photos} ${photos === 1 ? "photo" : "photos"} in ${holds} ${holds === 1 ? "hold" : "holds"}` : "");
}

async function runBurstCamera() {
  $("#burst .shutter").disabled = true;
  if (!(await burst.camera.start())) return;
  Object.assign($("#burst .shutter"), { disabled: false }).focus();
  $("[data-do=switch-burst]").hidden = (await Camera.devices()).length < 2;
}

async function hold() {
  if (burst.holding || !burst.camera.video.videoWidth) return;
  const action = newAction(), { home, stored } = burst, folder = `burst-${new Date().toLocaleString("sv").replace(/\D/g, "")}-${unique()}`;
  burst.holding = action;
  noteStep("change");
  $("#burst .shutter").classList.add("held");
  for (let frame = 1; burst.holding === action && frame <= BURST_FRAMES && burst.camera.video.videoWidth; frame += 1) {
    const paced = pause(BURST_MS), photo = photoOf(burst.camera.frame(Infinity), `camera/${folder}/${frame}.jpg`);
    addAll([photo], () => ({ home }), action).then(([leftOut]) => {
      if (leftOut) notify(`A frame was not stored. ${leftOut.reason}`, $("#burst[open]") ?? $("#teach"));
      else stored.push(action);
      countBurst();
    });
    await paced;
  }
  if (burst.holding === action) $("#burst .shutter").classList.remove("held");
}

function release() {
  burst.holding = null;
  $("#burst .shutter")?.classList.remove("held");
}

Object.assign(ACTIONS, {
  burst(button) {
    const dialog = $("#burst"), { into, name } = button.closest("[data-into]").dataset;
    burst.camera ??= new Camera($("video", dialog), (reason) => {
      dialog.close();
      notify(reason);
    });
    Object.assign(burst, { home: into, stored: [] });
    setText($("h2", dialog), name);
    notify("", dialog);
    countBurst();
    dialog.onclose = () => {
      if (dialog.open) return;
      release();
      burst.camera.stop();
      refresh();
    };
    openDialog(dialog);
    runBurstCamera();
  },
  "switch-burst": () => burst.camera.chooseAnother().then(() => $("#burst").open && runBurstCamera()),
});

const onShutter = ({ target }) => target.closest?.("#burst .shutter:enabled");
document.addEventListener("pointerdown", (event) => onShutter(event) && !event.button && hold());
document.addEventListener("keydown", (event) => onShutter(event) && [" ", "Enter"].includes(event.key) && !event.repeat && hold());
document.addEventListener("contextmenu", (event) => onShutter(event) && event.preventDefault()); // a long touch would open it
for (const end of ["pointerup", "pointercancel", "keyup", "blur"]) addEventListener(end, release);
