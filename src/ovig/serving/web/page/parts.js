// What the page is built of. Names only ever become text nodes, so none can be markup.

// After this many milliseconds without a reply, the page says that the server does not answer.
export const PATIENCE = 5000;

export const $ = (id) => document.getElementById(id);
export const count = (n) => n.toLocaleString("en", { maximumFractionDigits: 1 });
export const percent = (share) => (share === null ? "–" : `${(100 * share).toFixed(1)}%`);

// Returns a Unix time as the time of day, or as the date if it is not today's.
export function when(time) {
  const date = new Date(1000 * time);
  const today = date.toDateString() === new Date().toDateString();
  return today ? date.toLocaleTimeString([], { timeStyle: "short" }) : date.toLocaleDateString();
}

function filled(node, attributes, children) {
  for (const [key, value] of Object.entries(attributes)) {
    if (key === "share") node.style.setProperty("--share", value);
    else node.setAttribute(key, value);
  }
  node.append(...children.flat());
  return node;
}

export const el = (tag, attributes = {}, ...children) =>
  filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

// A long name may wrap after each underscore, and only failing that in the middle of a word.
export const name = (text) =>
  el("bdi", {}, String(text).split(/(?<=_)/).flatMap((part, i) => (i ? [el("wbr"), part] : part)));
export const heading = (text, scope = "row") => el("th", { scope }, name(text));

// Each item is [name, figure, share]. A negative share is drawn in the other colour.
export function bars(items) {
  const row = ([text, figure, share]) => {
    const bar = el("div", { share: Math.abs(share), class: share < 0 ? "against" : "" });
    return el("tr", {}, heading(text), el("td", { class: "bar" }, bar), el("td", {}, figure));
  };
  return el("table", {}, items.map(row));
}

// Returns the reply, with the `server` that sent it. If the server refuses, this throws an Error
// that has the reply's status, and its words for the user.
export async function call(route, body, headers = {}, signal = null) {
  const token = sessionStorage.getItem("token");
  if (token) headers.Authorization = `Bearer ${token}`;
  if (body) headers["Content-Type"] = "application/json";
  const method = body ? "POST" : "GET";
  const reply = await fetch(route, { method, headers, signal, body: JSON.stringify(body) });
  const value = await reply.json();
  if (!reply.ok) throw Object.assign(new Error(value.error), { status: reply.status });
  return { ...value, server: reply.headers.get("Ovig-Server") };
}

// A round step, four of which hold nearly all the values: a new class's first rows lose far more.
function stepFor(values) {
  values.sort((a, b) => a - b);
  const top = Math.min(values.at(-1), 2 * values[Math.floor(0.8 * (values.length - 1))]);
  const least = (top || values.at(-1) || 0.04) / 4;
  const unit = 10 ** Math.floor(Math.log10(least));
  return unit * [1, 2, 2.5, 5, 10].find((factor) => factor * unit >= least * 0.999);
}

// Lines over the labelled rows so far. `lines` has the CSS class for each measure.
export function chart(box, history, lines, words, format) {
  const keys = Object.keys(lines);
  const values = history.flatMap((it) => keys.map((key) => it[key])).filter((it) => it !== null);
  if (!values.length) return box.replaceChildren(el("p", { class: "note" }, "No label has come yet."));
  const [left, right, top, bottom] = [44, box.clientWidth - 6, 8, box.clientHeight - 20];
  const step = stepFor(values);
  const y = (value) => bottom - Math.min(value / (4 * step), 1) * (bottom - top);
  let rows = 0;
  const ends = history.map((it) => (rows += it.rows));
  const x = (row) => left + (row / rows) * (right - left);
  const text = (x, y, anchor, content) => svg("text", { x, y, "text-anchor": anchor }, content);
  const more = (i) => (i === 4 && values.at(-1) > 4.001 * step ? "≥" : "");
  const grid = [0, 1, 2, 3, 4].flatMap((i) => [
    svg("line", { x1: left, x2: right, y1: y(i * step), y2: y(i * step) }),
    text(left - 6, y(i * step) + 4, "end", more(i) + format(i * step)),
  ]);
  const curves = keys.map((key) => {
    const known = history.map((it, i) => [it, ends[i]]).filter(([it]) => it[key] !== null);
    const places = known.map(([it, end], i) => [
      i ? [] : `${x(end - it.rows)},${y(it[key])}`,
      `${x(end === rows ? end : end - it.rows / 2)},${y(it[key])}`,
    ]);
    return svg("polyline", { class: lines[key], points: places.flat(2).join(" ") });
  });
  const axis = [
    text(left, bottom + 16, "start", when(history[0].time)),
    text((left + right) / 2, bottom + 16, "middle", `${count(rows)} labelled rows`),
    text(right, bottom + 16, "end", when(history.at(-1).time)),
  ];
  box.replaceChildren(svg("svg", { role: "img", "aria-label": words }, grid, curves, axis));
}
