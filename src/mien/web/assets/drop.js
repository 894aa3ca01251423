// Uploads what is dropped, chosen or photographed, and keeps the files' keys as the component's value.
const part = (selector) => element.querySelector(selector);
const [zone, chooser, list, note, meter, camera] = [".zone", ".chooser", "ul", ".note", "progress", "dialog"].map(part);

function send(file, report) {
  return new Promise((resolve, reject) => {
    if (file.size > props.most_bytes) return reject(`${file.name}: ${props.too_large}`);
    const request = new XMLHttpRequest();
    request.open("POST", `/uploads?${new URLSearchParams({ name: file.name })}`);
    request.responseType = "json";
    request.upload.onprogress = (event) => report(event.loaded / event.total);
    request.onloadend = () =>
      request.response?.key
        ? resolve(request.response.key)
        : reject(request.response?.error ?? `${file.name}: could not be uploaded; reload the page and try again`);
    request.send(file);
  });
}

function publish() {
  props.value = [...list.children].map((row) => row.dataset.key);
  trigger("input");
}

function addRow(key, name) {
  const row = part("template").content.firstElementChild.cloneNode(true);
  row.dataset.key = key;
  row.querySelector("span").textContent = name;
  row.querySelector("button").ariaLabel = `Remove ${name}`;
  row.querySelector("button").onclick = () => {
    row.remove();
    chooser.focus();
    publish();
  };
  chooser.multiple ? list.append(row) : list.replaceChildren(row);
}

// One batch at a time, so that files stay in the order in which they were given.
let uploading = Promise.resolve();
function add(given) {
  const files = [...given].slice(0, chooser.multiple ? undefined : 1);
  uploading = uploading.then(async () => {
    const failures = [];
    meter.hidden = false;
    for (const [done, file] of files.entries()) {
      await send(file, (share) => (meter.value = (done + share) / files.length)).then(
        (key) => addRow(key, file.name),
        (failure) => failures.push(failure),
      );
    }
    meter.hidden = true;
    note.textContent = failures.join("\n");
    if (failures.length < files.length) publish();
  });
}

for (const input of element.querySelectorAll("input")) {
  input.onchange = () => {
    add(input.files);
    input.value = "";
  };
}
zone.ondragover = (event) => event.preventDefault();
zone.ondrop = (event) => {
  event.preventDefault();
  add(event.dataTransfer.files);
};

// The camera gives one still photo, and is switched off as soon as it has.
if (camera) {
  const video = part("video");
  part(".selfie").onclick = async () => {
    // Over plain HTTP a page gets no camera, but a phone will open its own.
    if (!navigator.mediaDevices) return part("[capture]").click();
    try {
      video.srcObject = await navigator.mediaDevices.getUserMedia({ video: { facingMode: "user", width: 1920 } });
      await video.play();
      camera.showModal();
    } catch (error) {
      note.textContent = `the camera cannot be used (${error.message})`;
    }
  };
  camera.onclose = () => video.srcObject.getTracks().forEach((track) => track.stop());
  part(".leave").onclick = () => camera.close();
  part(".shoot").onclick = async () => {
    const canvas = new OffscreenCanvas(video.videoWidth, video.videoHeight);
    canvas.getContext("2d").drawImage(video, 0, 0);
    camera.close();
    add([new File([await canvas.convertToBlob({ type: "image/jpeg", quality: 0.95 })], "selfie.jpg")]);
  };
}
