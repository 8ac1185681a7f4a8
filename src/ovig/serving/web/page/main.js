// Asks for the server's status every second, and shows it.

import { showForm } from "./form.js";
import { $, PATIENCE, bars, call, chart, count, el, heading, name, percent, when } from "./parts.js";

const MOST_IN_MATRIX = 10;
// Longer names do not fit above the columns of the matrix, which are then numbered.
const LONGEST_IN_MATRIX = 4;
const MOST_LISTED = 200;
const MOST_POINTS = 48;

function showTiles(status, recent, kind) {
  const tile = (title, figure, note) =>
    el("div", {}, el("dt", {}, title), el("dd", {}, figure, el("small", {}, note)));
  const { waiting, expired } = status;
  const last = `last ${count(recent.rows)} labels`;
  $("tiles").replaceChildren(
    tile("Rows learned", count(status.rows), `answering from ${count(status.rows_in_answers)}`),
    waiting === null
      ? tile("Waiting for a label", "–", "needs --id")
      : tile("Waiting for a label", count(waiting), `${count(expired)} expired`),
    tile("Rows answered", count(status.predicted), "in all"),
    tile(`${kind} error`, percent(recent.error), last),
    tile("Previous-label error", percent(recent.previous_label_error), last),
    tile(`${kind} log loss`, recent.log_loss?.toFixed(3) ?? "–", last),
  );
}

// Fewer and longer stretches, whose rates are less noisy. A short last one joins its neighbour.
function coarse(history) {
  const size = Math.ceil(history.length / MOST_POINTS);
  const groups = [];
  history.forEach((it, i) => {
    const starts = i % size === 0 && (i === 0 || i + size < history.length);
    if (starts) groups.push([]);
    groups.at(-1).push(it);
  });
  const rows = (group) => group.reduce((sum, it) => sum + it.rows, 0);
  const mean = (group, key) => {
    const known = group.filter((it) => it[key] !== null);
    return known.length ? known.reduce((sum, it) => sum + it[key] * it.rows, 0) / rows(known) : null;
  };
  const keys = ["error", "previous_label_error", "log_loss"];
  return groups.map((group) => ({
    ...Object.fromEntries(keys.map((key) => [key, mean(group, key)])),
    rows: rows(group),
    time: group.at(-1).time,
  }));
}

function showCharts({ history, total }, kind) {
  const round = (value) => String(Number(value.toPrecision(3)));
  const points = coarse(history);
  $("error-title").textContent = `${kind} error`;
  $("loss-title").textContent = `${kind} log loss`;
  const errors = `${percent(total.error)}, and the previous label's ${percent(total.previous_label_error)}`;
  const lines = { previous_label_error: "baseline", error: "model" };
  chart($("error"), points, lines, `Error over time: in all ${errors}`, (it) => `${round(100 * it)}%`);
  const loss = `Log loss over time: in all ${total.log_loss?.toFixed(3)}`;
  chart($("loss"), points, { log_loss: "model" }, loss, round);
}

function showClasses({ classes, class_rows }) {
  const sorted = classes.map((label, k) => [label, class_rows[k]]).sort((a, b) => b[1] - a[1]);
  const shown = sorted.slice(0, MOST_LISTED);
  const some = shown.length < sorted.length ? `The largest ${MOST_LISTED} of` : "All";
  $("classes-note").textContent = sorted.length
    ? `${some} ${count(sorted.length)}, by rows learned.`
    : "None yet: send rows to /learn, or teach one below.";
  $("classes").replaceChildren(bars(shown.map(([it, n]) => [it, count(n), n / (shown[0][1] || 1)])));
}

function showConfusion({ confusion, recent }) {
  const pairs = confusion.map(([label, answer, rows]) => [label, answer ?? "(no answer)", rows]);
  const labels = [...new Set(pairs.map(([label]) => label))].sort();
  const answers = [...new Set([...labels, ...pairs.map(([, answer]) => answer)])];
  const last = `the last ${count(recent.rows)} labelled rows`;
  let note = `True labels down and predictions across, in ${last}.`;
  let table;
  if (answers.length <= MOST_IN_MATRIX) {
    const isNumbered = answers.some((it) => String(it).length > LONGEST_IN_MATRIX);
    const number = (label) => answers.indexOf(label) + 1;
    const row = (label) => {
      const own = new Map(pairs.filter((it) => it[0] === label).map((it) => it.slice(1)));
      const all = [...own.values()].reduce((a, b) => a + b, 0) || 1;
      const cell = (answer) => {
        const [rows, right] = [own.get(answer) ?? 0, answer === label];
        return el("td", { share: Math.sqrt(rows / all), class: right ? "right" : "" }, rows ? count(rows) : "");
      };
      return el("tr", {}, heading(isNumbered ? `${number(label)}. ${label}` : label), answers.map(cell));
    };
    const tops = answers.map((it) => heading(isNumbered ? number(it) : it, "col"));
    const head = el("thead", {}, el("tr", {}, el("td"), tops));
    // A numbered prediction needs a line of its own, even if no row had it as its label.
    table = el("table", { class: "matrix" }, head, (isNumbered ? answers : labels).map(row));
  } else {
    note = `The commonest mistakes in ${last}.`;
    const row = ([label, answer, rows]) =>
      el("tr", {}, heading(label), el("td", {}, name(answer)), el("td", {}, count(rows)));
    const head = el("thead", {}, el("tr", {}, ["label", "prediction", "rows"].map((it) => heading(it, "col"))));
    const mistakes = pairs.filter(([label, answer]) => label !== answer).slice(0, MOST_LISTED);
    table = el("table", { class: "words" }, head, mistakes.map(row));
  }
  $("confusion-note").textContent = recent.rows ? note : "No label has come yet.";
  $("confusion").replaceChildren(table);
}

function driftVerdict({ drifted, rows, since, until, learned_rows, before_restart }, listed) {
  const columns = drifted === 1 ? "1 column has" : drifted ? `${count(drifted)} columns have` : "No column has";
  const times = when(since) === when(until) ? `at ${when(until)}` : `from ${when(since)} to ${when(until)}`;
  const covered = `the ${before_restart ? "last" : "latest"} ${count(rows)} rows${before_restart ? " before the restart" : ""}`;
  const more = drifted > listed ? ` The ${listed} largest changes are listed.` : "";
  return `${columns} drifted in ${covered}, which came ${times}, against ${count(learned_rows)} rows learned earlier.${more}`;
}

function showDrift(drift) {
  const row = (column) =>
    el("tr", {}, heading(column.name), el("td", {}, name(Object.values(column.changes).join("; "))));
  const drifted = (drift?.columns ?? []).filter((column) => column.drifted);
  $("drift-note").textContent = drift ? driftVerdict(drift, drifted.length) : "Nothing to compare yet.";
  $("drift").replaceChildren(el("table", { class: "words" }, drifted.map(row)));
}

function show(status) {
  const { served, tested } = status.measures;
  const both = served.total.rows > 0 && tested.total.rows > 0;
  const isTested = both ? $("tested").checked : tested.total.rows > 0;
  const [measures, kind] = isTested ? [tested, "Test-then-train"] : [served, "Served"];
  $("tested").parentElement.hidden = !both;
  $("basis").firstChild.textContent = both
    ? ""
    : `Of ${isTested ? "rows sent to /learn, tested first" : "the answers as they were given"}.`;
  $("model").textContent = status.model + (status.read_only ? ", read-only" : "");
  showTiles(status, measures.recent, kind);
  showCharts(measures, kind);
  showClasses(status);
  showConfusion(measures);
  showDrift(status.drift);
}

let [drawn, drawnFor, asked, answered] = ["", "", 0, 0];

// Pausing holds the figures still. The page goes on asking, to notice a server that hangs or changes.
async function refresh() {
  const [turn, waiting] = [++asked, new AbortController()];
  const timer = setTimeout(() => waiting.abort(), PATIENCE);
  let status, error;
  try {
    status = await call("status", undefined, {}, waiting.signal);
  } catch (caught) {
    error = caught;
  }
  clearTimeout(timer);
  if (turn < answered) return; // A later request has overtaken this one.
  answered = turn;
  let notice = "";
  if (status) {
    $("login").hidden = true;
    document.querySelector("main").hidden = false;
    showForm(status, status.server, refresh);
    // Drawing the same again would undo a selection, and a screen reader's place.
    const view = JSON.stringify([status, $("tested").checked, innerWidth]);
    if (view !== drawn && !($("paused").checked && drawnFor === status.server)) {
      show(status);
      [drawn, drawnFor] = [view, status.server];
    }
    if (status.erasure_on_disk) notice = "Erased rows are still on the disk. The server keeps trying.";
    if (status.saving_fails) notice = "The model's file cannot be saved: see the server's log.";
  } else if (error.status === 401) {
    $("login").hidden = false;
    if (sessionStorage.getItem("token")) notice = "That token is wrong.";
  } else {
    notice = error.status ? error.message : "The server does not answer.";
  }
  if ($("notice").textContent !== notice) $("notice").textContent = notice;
}

$("login").addEventListener("submit", (event) => {
  event.preventDefault();
  sessionStorage.setItem("token", $("token").value.trim());
  refresh();
});
$("tested").addEventListener("change", () => {
  drawnFor = ""; // This is the user's own choice, so it shows even during a pause.
  refresh();
});

async function poll() {
  try {
    if (!drawn || !document.hidden) await refresh();
  } finally {
    setTimeout(poll, 1000);
  }
}
poll();
