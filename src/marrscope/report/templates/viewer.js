"use strict";
// A small z-buffer on a 2D canvas: browsers allow only a few WebGL contexts, and a report has many surfaces.
const bytes = (text) => Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));

function draw(surface, view) {
  const { canvas, rows, columns, points, albedo, scale } = surface;
  const side = canvas.width, count = rows * columns, first = 3 * count * view.example;
  const [cy, sy, cp, sp] = [view.yaw, view.pitch].flatMap((a) => [Math.cos(a * Math.PI / 180), Math.sin(a * Math.PI / 180)]);
  const turned = Array.from({ length: count }, (_, i) => {
    const [x, y, z] = [0, 1, 2].map((axis) => points[first + 3 * i + axis] / scale);
    const toward = cy * z - sy * x;
    return [cy * x + sy * z, cp * y - sp * toward, sp * y + cp * toward];
  });
  const at = (row, column) => turned[Math.min(Math.max(row, 0), rows - 1) * columns + Math.min(Math.max(column, 0), columns - 1)];
  const vertices = turned.map(([x, y, z], i) => {
    const row = Math.floor(i / columns), column = i % columns;
    const a = at(row + 1, column).map((v, k) => v - at(row - 1, column)[k]);
    const b = at(row, column + 1).map((v, k) => v - at(row, column - 1)[k]);
    const n = [a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]];
    const lit = Math.max(0, (-0.4 * n[0] + 0.45 * n[1] + 0.8 * n[2]) / (Math.hypot(...n) || 1));
    const colour = [0, 1, 2].map((k) => view.painted ? albedo[first + 3 * i + k] * (0.6 + 0.5 * lit) : 30 + 195 * lit);
    return [side * (0.5 + 0.45 * x), side * (0.5 - 0.45 * y), z, ...colour];
  });
  const image = new ImageData(side, side), nearest = new Float32Array(side * side).fill(-Infinity);
  function triangle(a, b, c) {
    const area = (b[0] - a[0]) * (c[1] - a[1]) - (b[1] - a[1]) * (c[0] - a[0]);
    const span = (k) => [Math.max(0, Math.ceil(Math.min(a[k], b[k], c[k]))), Math.min(side - 1, Math.max(a[k], b[k], c[k]))];
    const [left, right] = span(0), [top, bottom] = span(1);
    for (let y = top; y <= bottom; y++) {
      for (let x = left; x <= right; x++) {
        const s = ((x - a[0]) * (c[1] - a[1]) - (y - a[1]) * (c[0] - a[0])) / area;
        const t = ((b[0] - a[0]) * (y - a[1]) - (b[1] - a[1]) * (x - a[0])) / area;
        const mix = (k) => a[k] + s * (b[k] - a[k]) + t * (c[k] - a[k]), pixel = y * side + x;
        if (s >= -1e-6 && t >= -1e-6 && s + t <= 1 + 1e-6 && mix(2) > nearest[pixel]) {
          nearest[pixel] = mix(2);
          image.data.set([mix(3), mix(4), mix(5), 255], 4 * pixel);
        }
      }
    }
  }
  for (let i = 0; i < count - columns; i++) {
    if (i % columns < columns - 1) {
      triangle(vertices[i], vertices[i + columns], vertices[i + 1]);
      triangle(vertices[i + 1], vertices[i + columns], vertices[i + columns + 1]);
    }
  }
  canvas.getContext("2d").putImageData(image, 0, 0);
}

for (const viewer of document.querySelectorAll(".viewer")) {
  const slider = viewer.querySelector("[type=range]"), paint = viewer.querySelector("[type=checkbox]");
  const buttons = [...viewer.querySelectorAll("button")], view = { example: 0, pitch: 0 };
  const surfaces = [...viewer.querySelectorAll("canvas")].map((canvas) => ({
    canvas,
    rows: Number(canvas.dataset.rows),
    columns: Number(canvas.dataset.columns),
    points: new Int16Array(bytes(canvas.dataset.points).buffer),
    albedo: bytes(canvas.dataset.albedo),
    scale: Number(viewer.dataset.scale),
  }));
  const redraw = () => {
    Object.assign(view, { yaw: Number(slider.value), painted: paint.checked });
    viewer.querySelector("output").textContent = `${slider.value}°`;
    buttons.forEach((button, i) => button.setAttribute("aria-pressed", i === view.example));
    surfaces.forEach((surface) => draw(surface, view));
  };
  slider.oninput = paint.oninput = redraw;
  buttons.forEach((button, i) => { button.onclick = () => { view.example = i; redraw(); }; });
  for (const { canvas } of surfaces) {
    let start = null;
    canvas.onpointerdown = (event) => {
      canvas.setPointerCapture(event.pointerId);
      start = { yaw: view.yaw - event.clientX, pitch: view.pitch - event.clientY };
    };
    canvas.onlostpointercapture = () => { start = null; };
    canvas.onpointermove = (event) => {
      if (start) {
        slider.value = start.yaw + event.clientX;
        view.pitch = Math.min(60, Math.max(-60, start.pitch + event.clientY));
        redraw();
      }
    };
  }
  redraw();
}
