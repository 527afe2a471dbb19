// What htmx's attributes cannot express: connection status, upload limits and the time zone.

import "./vendor/htmx-4.0.2.esm.min.js";

const isRefresh = ({ detail }) => detail.ctx?.sourceElement.id === "live";

function showConnection(isReached) {
  document.body.classList.toggle("stale", !isReached);
  const message = isReached ? "" : "The monitor does not answer. This page is out of date.";
  document.getElementById("connection").textContent = message;
}

// The placeholder behind an image shows if the server has no picture.
function updateImage(image) {
  if (image.matches(".screen img") && image.complete) {
    image.toggleAttribute("data-client-failed", !image.naturalWidth);
  }
}

// The server closes the connection on an oversized upload, before a browser reads the reason.
function validateFileSize(input) {
  const isTooLarge = input.files[0]?.size > Number(input.dataset.maxBytes);
  input.setCustomValidity(isTooLarge ? `This file is larger than ${input.dataset.limit}.` : "");
}

function initialiseZoneForm(form) {
  const { zone, device } = form.elements;
  device.value = Intl.DateTimeFormat().resolvedOptions().timeZone;
  device.append(` (${device.value})`);
  const current = zone.value;
  const names = new Set(["UTC", ...Intl.supportedValuesOf("timeZone"), current]);
  zone.replaceChildren(...[...names].map((name) => new Option(name, name, false, name === current)));
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    const name = event.submitter === device ? device.value : zone.value;
    document.cookie = `monitor-zone=${name}; path=/; max-age=${365 * 86400}; samesite=lax`;
    location.reload();
  });
}

const listen = (type, handle) => document.addEventListener(type, handle, { capture: true });
listen("htmx:before:request", (event) => {
  if (!isRefresh(event)) event.target.querySelector("output").value = "";
  else if (document.hidden) event.preventDefault();
});
listen("htmx:after:request", (event) => {
  if (!isRefresh(event)) return;
  const isPage = event.detail.ctx.response.status < 500;
  showConnection(isPage);
  if (!isPage) event.preventDefault();
});
listen("htmx:error", (event) => {
  if (isRefresh(event)) showConnection(false);
  else event.target.querySelector("output").value = "The monitor does not answer.";
});
listen("change", ({ target }) => target.type === "file" && validateFileSize(target));
for (const type of ["load", "error"]) listen(type, ({ target }) => updateImage(target));
document.querySelectorAll(".screen img").forEach(updateImage);
initialiseZoneForm(document.getElementById("zone-form"));
