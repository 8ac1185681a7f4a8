// The form's fields: one for each of the model's columns, and any that the user has added.

import { $, count, el, name } from "./parts.js";

const NUMBER = /^-?(0|[1-9]\d*)(\.\d+)?(e[-+]?\d+)?$/i;
const HINTS = { date: "2024-12-31", flag: "true or false", string: "text", number: "number" };
// A category that is longer than this gets a field as wide as the form.
const LONG_CHOICE = 18;

// Each column's name leads to its `box` on the page, its `input`, and what the server said of it.
const fields = new Map();
let lists = 0;

export const hasField = (column) => fields.has(column);

// Builds a field, or builds it anew if its kind has changed. Whatever was typed is kept.
function setField(column, isAdded = false) {
  const old = fields.get(column.name);
  const isSame = old && old.isAdded === isAdded && old.column.text === column.text;
  const field = isSame ? old : newField(column, isAdded);
  if (!isSame) {
    field.input.value = old?.input.value ?? "";
    const hadFocus = old && document.activeElement === old.input;
    if (old) old.box.replaceWith(field.box);
    else $("fields").append(field.box);
    if (hadFocus) field.input.focus();
    fields.set(column.name, field);
  }
  const choices = column.choices ?? [];
  if (JSON.stringify(choices) !== JSON.stringify(field.column?.choices ?? [])) {
    field.list.replaceChildren(...choices.map((choice) => new Option(choice, choice)));
  }
  field.column = column;
  field.input.placeholder = choices.length ? "choose or type" : (HINTS[column.kind] ?? "");
  field.box.classList.toggle("wide", column.text || choices.some((it) => it.length > LONG_CHOICE));
}

function newField(column, isAdded) {
  const list = el("datalist", { id: `choices-${lists++}` });
  const input = column.text
    ? el("textarea", { rows: 3 })
    : el("input", { autocomplete: "off", autocapitalize: "off", list: list.id });
  const box = el("div", {}, el("label", {}, name(column.name), input), list);
  if (isAdded) {
    const remove = el("button", { type: "button", class: "plain" }, "Remove");
    remove.addEventListener("click", () => removeField(column.name));
    const words = "The model has no such column. Predict ignores it, and Teach adds it.";
    box.append(el("p", { class: "problem note" }, words), remove);
  }
  return { box, input, list, isAdded };
}

function removeField(column) {
  fields.get(column).box.remove();
  fields.delete(column);
  $("fields").dispatchEvent(new Event("input"));
}

export function clearFields() {
  [...fields.keys()].forEach(removeField);
}

export function showFields(status) {
  const columns = [...(status.id ? [{ name: status.id, kind: "id" }] : []), ...status.columns];
  const own = new Set(columns.map((column) => column.name));
  for (const [column, field] of fields) if (!own.has(column) && !field.isAdded) removeField(column);
  for (const column of columns) setField(column);
  const more = ` So do the ${count(status.more_columns)} columns that are not shown.`;
  $("fields-note").textContent = status.columns.length
    ? `An empty field counts as a missing value.${status.more_columns ? more : ""} Rows that you try here are left out of the errors and the drift above.`
    : "The model has no column yet. Add some, and teach it a row.";
}

// Returns the [column, value] of each field that is filled in.
export function cells() {
  const typed = [...fields].filter(([, field]) => field.input.value.trim());
  return typed.map(([key, { input, column }]) => {
    const isText = column.kind === "string" || column.kind === "id";
    const isNumber = !isText && NUMBER.test(input.value.trim()) && isFinite(input.value);
    return [key, isNumber ? Number(input.value) : input.value];
  });
}

$("add").addEventListener("submit", (event) => {
  event.preventDefault();
  const typed = $("column").value.trim();
  if (!typed) return;
  // The server also takes "Body Mass" and "body_mass" for one column.
  const plain = (text) => text.toLowerCase().replace(/[\s_]/g, "");
  const column = [...fields.keys()].find((it) => plain(it) === plain(typed)) ?? typed;
  if (!fields.has(column)) setField({ name: column }, true);
  $("column").value = "";
  fields.get(column).input.focus();
});
