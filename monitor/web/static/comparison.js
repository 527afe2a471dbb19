// An airing beside its master. The slider is clip time, which each video's segments map to its own.

const MAX_DRIFT_SECONDS = 0.15;
const live = document.getElementById("live");
const listVideos = () => [...live.querySelectorAll("video")];
const getSlider = () => document.getElementById("position");
let playback = null;

// For a clip time that did not air, `rate` is 0 and `time` is the cut that removed it.
function mapTime(video, clipTime) {
  const offset = Number(video.dataset.offset);
  let target = { time: offset, rate: 0 };
  for (const { from, to, aired_from: start, aired_to: end } of JSON.parse(video.dataset.timeMap)) {
    if (clipTime < from) break;
    const rate = (end - start) / (to - from);
    const time = offset + start + rate * (Math.min(clipTime, to) - from);
    target = { time, rate: clipTime <= to ? rate : 0 };
  }
  return target;
}

function showPosition(clipTime) {
  const slider = getSlider();
  const text = `${clipTime.toFixed(2)} s of ${Number(slider.max).toFixed(2)} s`;
  slider.value = clipTime;
  slider.ariaValueText = document.getElementById("seconds").value = text;
  for (const video of listVideos().filter((video) => video.readyState)) {
    const { time, rate } = mapTime(video, clipTime);
    const drift = Math.abs(video.currentTime - time);
    if (!playback || (drift > MAX_DRIFT_SECONDS && !video.seeking)) video.currentTime = time;
    video.playbackRate = Math.min(Math.max(rate, 0.5), 2);
    if (!playback || playback.isWaiting || !rate) video.pause();
    else if (video.paused && !video.ended) video.play().catch(() => {});
    setStatus(video, rate ? "" : "This part did not air here");
  }
}

function setStatus(video, text) {
  video.parentNode.querySelector(".status").textContent = text;
}

function setPlaying(isPlaying) {
  const { valueAsNumber: position, max, step } = getSlider();
  const clipTime = isPlaying && position >= max - step ? 0 : position;
  cancelAnimationFrame(playback?.request);
  playback = isPlaying ? { clipTime, request: requestAnimationFrame(advance) } : null;
  document.getElementById("play").textContent = isPlaying ? "Pause both" : "Play both";
  listVideos().forEach((video, index) => (video.muted = isPlaying && index > 0));
  showPosition(clipTime);
}

function advance(now) {
  const isReady = (video) => video.error || video.ended || (!video.seeking && video.readyState >= video.HAVE_CURRENT_DATA);
  playback.isWaiting = !listVideos().every(isReady);
  if (!playback.isWaiting) playback.clipTime += (now - (playback.now ?? now)) / 1000;
  playback.now = now;
  const end = Number(getSlider().max);
  showPosition(Math.min(playback.clipTime, end));
  if (playback.clipTime >= end) setPlaying(false);
  else playback.request = requestAnimationFrame(advance);
}

function showRegions(video) {
  for (const region of video.parentNode.querySelectorAll(".region")) {
    const { from, to } = region.dataset;
    region.classList.toggle("current", from <= video.currentTime && video.currentTime <= to);
  }
}

function initialiseVideo(video) {
  if (video.videoWidth) document.body.style.setProperty(`--${video.id}-aspect`, video.videoWidth / video.videoHeight);
  showPosition(getSlider().valueAsNumber);
}

const listen = (type, handle) => live.addEventListener(type, ({ target }) => handle(target), { capture: true });
listen("loadedmetadata", initialiseVideo);
listen("timeupdate", showRegions);
listen("play", (video) => {
  setStatus(video, "");
  if (!playback) video.playbackRate = 1;
});
listen("error", (target) => target.matches("video") && setStatus(target, "This file cannot be played"));
listen("input", () => setPlaying(false));
listen("click", (target) => {
  const button = target.closest("button");
  if (button?.dataset.seek) getSlider().value = button.dataset.seek;
  if (button) setPlaying(button.id === "play" && !playback);
});
listVideos().forEach(initialiseVideo);
