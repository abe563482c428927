const map = document.getElementById("map");
const view = map.viewBox.baseVal;
const whole = map.getAttribute("viewBox");

function onGround(event) {
  return new DOMPoint(event.clientX, event.clientY).matrixTransform(map.getScreenCTM().inverse());
}

function drawScale() {
  const pxPerMetre = map.getScreenCTM().a;
  const power = 10 ** Math.floor(Math.log10(140 / pxPerMetre));
  const metres = [5, 2, 1].map((factor) => factor * power).find((length) => length * pxPerMetre <= 140);
  const bar = document.getElementById("scale");
  bar.style.width = `${metres * pxPerMetre}px`;
  bar.textContent = `${Number(metres.toPrecision(1))} m`;
}

function zoom(factor, about = { x: view.x + view.width / 2, y: view.y + view.height / 2 }) {
  if (factor < 1 && Math.max(view.width, view.height) < 0.3) return;
  view.x = about.x - (about.x - view.x) * factor;
  view.y = about.y - (about.y - view.y) * factor;
  view.width *= factor;
  view.height *= factor;
  drawScale();
}

let held = null;
map.onpointerdown = (event) => {
  held = onGround(event);
  map.setPointerCapture(event.pointerId);
};
map.onpointerup = map.onpointercancel = () => (held = null);
map.onpointermove = (event) => {
  if (!held) return;
  const point = onGround(event);
  view.x += held.x - point.x;
  view.y += held.y - point.y;
};
map.onwheel = (event) => {
  event.preventDefault();
  zoom(event.deltaY > 0 ? 1.25 : 0.8, onGround(event));
};
document.getElementById("zoom-in").onclick = () => zoom(0.5);
document.getElementById("zoom-out").onclick = () => zoom(2);
document.getElementById("whole").onclick = () => {
  map.setAttribute("viewBox", whole);
  drawScale();
};
for (const box of document.querySelectorAll("[data-layer]")) {
  box.onchange = () => (document.getElementById(box.dataset.layer).style.display = box.checked ? "" : "none");
}
new ResizeObserver(drawScale).observe(map);
matchMedia("print").onchange = drawScale;
