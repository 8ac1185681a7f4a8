// Trying a row: asking for its prediction, teaching its label, and taking that back.
// Each request is marked as a trial, so that it counts in no figure of the real traffic.

import { cells, clearFields, hasField, showFields } from "./fields.js";
import { $, PATIENCE, bars, call, count, el, name, percent } from "./parts.js";

const MOST_SHOWN = 6;
// A phone's drop-down list may cut off a label that is longer than this, so it is repeated below.
const LONG_LABEL = 24;

// Each row that was sent to be learned, by its values and label. An entry keeps its idempotency
// key, so however often the row is sent, the server learns it once.
const lessons = new Map();
// The latest piece of work whose result is to go in each box. Earlier results are dropped.
const latest = { answer: null, taught: null };
let status, server, refresh, labelsShown;

const problem = (...words) => el("p", { class: "problem" }, ...words);
const note = (...words) => el("p", { class: "note" }, ...words);
const newKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");
const post = (route, body, key) =>
  call(route, { trial: true, ...body }, { "Ovig-Server": server, ...(key && { "Idempotency-Key": key }) });

// Shows something in a box, in place of whatever was on its way there.
function put(box, ...content) {
  latest[box] = null;
  $(box).replaceChildren(...content);
  $(box).removeAttribute("aria-busy");
}

// Shows in a box that work is under way, and then what the work returns, unless it is outdated.
async function run(box, doing, work, ifSilent) {
  put(box, el("p", { class: "note working" }, doing));
  $(box).setAttribute("aria-busy", "true");
  const turn = (latest[box] = {});
  const timer = setTimeout(() => {
    if (latest[box] !== turn) return;
    $(box).append(problem("The server has not answered yet. The page is still waiting."));
    $(box).removeAttribute("aria-busy"); // Otherwise a screen reader would not say so.
  }, PATIENCE);
  let content;
  try {
    content = await work();
  } catch (error) {
    if (error.status === 412) await refresh();
    const words = error.status ? error.message.replace(/^rows\[0\][,:] /, "") : ifSilent;
    content = [problem(words), ...(error.retry ? [error.retry] : [])];
    // Another model's form has replaced this one, but the user must still hear of the refusal.
    if (error.status === 412) latest[box] = turn;
  }
  clearTimeout(timer);
  if (latest[box] === turn) put(box, ...content);
}

// `identity` is the server's model file and its run, joined by a dash.
export function showForm(next, identity, again) {
  if (server && identity !== server) {
    const columns = new Set(next.columns.map((column) => column.name));
    const isSameFile = identity.split("-")[0] === server.split("-")[0] && next.model === status.model;
    const isSameModel = isSameFile && status.columns.every((column) => columns.has(column.name));
    if (!isSameModel || next.rows < status.rows) lessons.clear();
    if (!isSameModel) {
      clearFields();
      $("label").value = $("new-label").value = "";
      put("answer", note("The server now has another model, so the form has been renewed."));
      put("taught");
    }
  }
  [status, server, refresh] = [next, identity, again];
  showFields(status);
  $("teach").hidden = $("add").hidden = status.read_only;
  showLabels([...new Set([...status.classes, ...status.allowed_classes].map(String))]);
}

function showLabels(labels) {
  const isOpen = !status.allowed_classes.length;
  if (labelsShown !== JSON.stringify([labels, isOpen])) {
    labelsShown = JSON.stringify([labels, isOpen]);
    // A class that was typed as a new one stays chosen once the model has it.
    const typed = $("label").value === "new" && labels.includes(chosenLabel());
    const chosen = typed ? `=${chosenLabel()}` : $("label").value;
    const options = [new Option("Choose…", ""), ...labels.map((it) => new Option(it, `=${it}`))];
    if (isOpen) options.push(new Option("a new class…", "new"));
    $("label").replaceChildren(...options);
    $("label").value = options.some((option) => option.value === chosen) ? chosen : "";
  }
  showChosenLabel();
}

const chosenLabel = () =>
  $("label").value === "new" ? $("new-label").value.trim() : $("label").value.slice(1);

function showChosenLabel() {
  const isNew = $("label").value === "new";
  $("new-label").required = isNew;
  $("new-label").parentElement.hidden = !isNew;
  $("chosen").textContent = !isNew && chosenLabel().length > LONG_LABEL ? chosenLabel() : "";
}

function shownAnswer({ prediction, probability, probabilities, reasons }) {
  const shares = Object.entries(probabilities).sort((a, b) => b[1] - a[1]).slice(0, MOST_SHOWN);
  if (!shares.length) return [el("p", {}, "No answer yet: the model has to learn first.")];
  const said = prediction === null ? ["No answer is likely enough"] : [name(prediction), `, ${percent(probability)}`];
  const strongest = Math.max(...reasons.map((it) => Math.abs(it.log_odds))) || 1;
  const signed = (value) => (value < 0 ? "−" : "+") + Math.abs(value).toFixed(2);
  const why = bars(reasons.map((it) => [it.column, signed(it.log_odds), it.log_odds / strongest]));
  why.id = "reasons";
  return [
    el("h2", {}, said),
    bars(shares.map(([label, share]) => [label, percent(share), share])),
    ...(reasons.length ? [el("h3", {}, "Reasons, in log-odds"), why] : []),
  ];
}

async function predict() {
  const reply = await post("predict", { rows: [Object.fromEntries(cells())], reasons: MOST_SHOWN });
  const unknown = (reply.unknown_columns ?? []).map((column) =>
    problem("The model has no column ", name(`'${column}'`), ", so the prediction ignores it."));
  const doubts = (reply.warnings ?? []).map((words) => problem(words));
  return [...unknown, ...doubts, ...shownAnswer(reply.answers[0])];
}

// Returns the lesson for a row's filled cells and its label, which is new only if they are.
function lessonFor(filled, label) {
  const values = JSON.stringify([filled.map(([column, value]) => [column, String(value)]).sort(), label]);
  if (!lessons.has(values)) {
    let target = status.target ?? "label";
    while (!status.target && hasField(target)) target = `true ${target}`;
    const rows = [Object.fromEntries([...filled, [target, label]])];
    lessons.set(values, { values, label, rows, key: newKey(), undoKey: newKey() });
  }
  return lessons.get(values);
}

async function teach() {
  // If the reply to an Undo was lost, only sending it again can tell whether the row is still in.
  const row = [cells(), chosenLabel()];
  if (lessonFor(...row).undoing) await undo(lessonFor(...row), lessonFor(...row).undoing);
  const lesson = lessonFor(...row);
  const wasLearned = lesson.isLearned;
  const reply = await post("learn", { rows: lesson.rows }, lesson.key);
  refresh();
  const doubts = (reply.warnings ?? []).map((words) => problem(words));
  if (!reply.learned) {
    lessons.delete(lesson.values); // The ID may be free later, and then this reply must not recur.
    const why = reply.conflicting.length
      ? "this ID already has another label, which stands"
      : reply.repeated ? "this ID already has that label" : "no row is waiting under this ID";
    return [problem(`Not learned: ${why}.`), ...doubts];
  }
  lesson.isLearned = true;
  const rest = wasLearned ? " already. The same row and label count only once." : `: ${count(reply.rows)} in all.`;
  const said = note("Learned as ", name(lesson.label), rest);
  return [said, ...doubts, ...(status.can_unlearn ? [undoButton(lesson)] : [])];
}

// Without `trial`, this is a full erasure, which the user must have chosen.
async function undo(lesson, { trial }) {
  lesson.undoing = { trial };
  let reply;
  try {
    reply = await post("unlearn", { rows: lesson.rows, trial }, lesson.undoKey);
  } catch (error) {
    if (error.status && error.status !== 412) lesson.undoing = null;
    throw Object.assign(error, { retry: undoButton(lesson, trial && error.status !== 409) });
  }
  if (lessons.get(lesson.values) === lesson) lessons.delete(lesson.values);
  refresh();
  return [note(`Undone: ${count(reply.rows)} in all.`), ...(reply.warnings ?? []).map((it) => problem(it))];
}

function undoButton(lesson, trial = true) {
  const title = trial ? "Undo" : "Erase it in full";
  const button = el("button", { type: "button", class: "plain" }, title);
  const ifSilent = `The server does not answer. It is safe to press ${title} again.`;
  button.addEventListener("click", (event) => {
    // The second click of a double click on Undo must not land on its replacement.
    if (event.detail < 2) run("taught", "Undoing…", () => undo(lesson, { trial }), ifSilent);
  });
  return button;
}

$("ask").addEventListener("submit", (event) => {
  event.preventDefault();
  run("answer", "Predicting…", predict, "The server does not answer.");
});

$("teach").addEventListener("submit", (event) => {
  event.preventDefault();
  const ifSilent = "The server does not answer. It is safe to press Teach again: the row will count once.";
  run("taught", "Teaching…", teach, ifSilent);
});

// A prediction must never stand beside values that it was not made for.
$("fields").addEventListener("input", () => {
  if ($("answer").childElementCount) put("answer", note("The row has changed. Press Predict."));
});
$("label").addEventListener("change", showChosenLabel);
// A key that is held down would otherwise send its request many times a second.
$("try").addEventListener("keydown", (event) => {
  if (event.repeat && event.key === "Enter" && event.target.tagName !== "TEXTAREA") event.preventDefault();
});
