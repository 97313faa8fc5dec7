// Reads the answers, and shows a result only while every one of them is clear.

const model = JSON.parse(document.getElementById("model").textContent);
const form = document.getElementById("calculator");
const pointsSign = model.basePoints === null ? 1 : -1;
const fields = [...form.querySelectorAll("[data-column]")];
// No comma, unit or percent sign: each could mean more than one number.
const NUMBER = /^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?$/;
const MOST_NAMED = 3;
const panel = document.getElementById("result");
const undo = document.getElementById("undo");
// Of the screen that a keyboard leaves. A taller result stays below the questions.
const MOST_COVERED = 0.5;

const plain = (number, digits = Number.isInteger(number) ? 12 : 6) => String(Number(number.toPrecision(digits)));
const signed = (number, digits) => (number > 0 ? "+" : "") + plain(number, digits);
const listing = names => names.slice(0, MOST_NAMED).join(", ")
  + (names.length > MOST_NAMED ? ` and ${names.length - MOST_NAMED} more` : "");

function notMeasured(question) {
  const warning = question.fill === null ? "not measured" : `not measured, so taken as ${question.fill}`;
  return { value: null, warning, isRoutine: true };
}

function typedAnswer(question, text) {
  if (question.is_date) {
    const value = daysOf(text);
    return value === null ? { problem: "Write a date, as in 2020-12-31 or 2020-12-31 23:59." } : { value };
  }
  const value = Number(text);
  if (!NUMBER.test(text) || !Number.isFinite(value)) {
    return { problem: text.includes(",") ? "Write it without a comma, as in 1.5 or 1500." : "This is not a number." };
  }
  if (question.missing_codes.includes(value)) return notMeasured(question);
  const code = question.choices.find(choice => choice.value === value);
  if (code) return { value, warning: `taken as ${code.label}, not as an amount`, isRoutine: true };
  const [low, high] = question.range ?? [-Infinity, Infinity];
  if (value < low || value > high) {
    return { value, warning: `${text} is beyond the training range, ${plain(low, 7)} to ${plain(high, 7)}` };
  }
  if (question.is_whole && !Number.isInteger(value)) {
    return { value, warning: `${text} is not a whole number, as every value in training was` };
  }
  return { value };
}

// A `value`, perhaps with a `warning` that `isRoutine` or not; or a `problem`; or nothing yet.
function answerTo(question, field) {
  const text = field.querySelector("input[type=text]")?.value.trim().replace("\u2212", "-");
  const chosen = field.querySelector("input:checked, select")?.value;
  if (text && chosen) return { problem: "Give a number or a choice, not both." };
  if (text) return typedAnswer(question, text);
  if (chosen) {
    const { value } = question.choices[chosen];
    return value === null ? notMeasured(question) : { value };
  }
  // Only a `fill` says what a blank means.
  return question.fill === null ? { isBlank: true } : { ...notMeasured(question), isBlank: true };
}

function shown(name, value, { columns }) {
  if (name === "band") return value;
  if (name === "decision") return value ? "yes" : "no";
  if (name === "score") return plain(value);
  if (name === "prediction") return Math.abs(value) >= 1e4 ? plain(Math.round(value)) : plain(value, 4);
  const stated = model.statedRisks.find(([score]) => score === columns.get("score"));
  if (stated) return stated[1];
  return value < 0.0005 ? "<0.1%" : value >= 0.9995 ? ">99.9%" : `${(100 * value).toFixed(1)}%`;
}

function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

const addedBy = (parts, index) => parts.reduce((sum, part) => sum + (part.features[0] === index ? part.adds : 0), 0);

function contributions({ parts, values }) {
  const describe = index => {
    const [value, { names, hasLevels }] = [values[index], model.features[index]];
    if (value === null) return "missing";
    return new Map(names).get(value) ?? (hasLevels ? "any other" : plain(value, 7));
  };
  const row = (features, adds) => [
    features.map(index => model.features[index].label).join(" × "), features.map(describe).join(", "), adds];
  if (model.isGam) {
    const ranked = [...parts].sort((a, b) => b.adds - a.adds);
    return [["Intercept", "", plain(model.intercept, 4)], ...ranked.map(part => row(part.features, signed(part.adds, 4)))];
  }
  return [
    ...(model.basePoints === null ? [] : [["Base points", "", plain(model.basePoints)]]),
    ...model.features.map((_, index) => row([index], signed(pointsSign * addedBy(parts, index)))),
  ];
}

// The features that are missing, where the model has not learned what that means for the risk.
const unknownFeatures = values => [...values.keys()].filter(
  index => values[index] === null && !model.features[index].hasLearnedMissing);

function incompleteness({ columns, parts, values }) {
  const unknown = unknownFeatures(values);
  if (!unknown.length) return "";
  const lead = `Incomplete: no value for ${unknown.length} of ${values.length} features.`;
  if (!unknown.every(index => model.features[index].points)) return `${lead} The result may be far off.`;
  const scoreAt = end => unknown.reduce(
    (sum, index) => sum + model.features[index].points[end] - pointsSign * addedBy(parts, index), columns.get("score"));
  const [low, high] = [scoreAt(0), scoreAt(1)].sort((a, b) => a - b);
  return `${lead} The full score may be ${plain(low)}${high > low ? ` to ${plain(high)}` : ""}.`;
}

// A typed value is checked where it is typed. One that is worked out, such as a delay, can be odd though they are not.
const oddValues = ({ values }) => model.features.flatMap(({ label, range, names }, index) => {
  const value = values[index];
  const isOdd = range && value !== null && !new Map(names).has(value) && (value < range[0] || value > range[1]);
  return isOdd ? [`${label} comes to ${plain(value, 7)}, beyond the training range, ${range.map(end => plain(end, 7)).join(" to ")}`] : [];
});

function outcome(answers, isUntouched) {
  const labels = test => model.questions.filter((_, index) => test(answers[index])).map(question => question.label);
  const unreadable = labels(answer => answer.problem);
  const open = labels(answer => answer.value === undefined);
  if (unreadable.length) return { obstacle: `No result: ${listing(unreadable)} cannot be read.` };
  if (isUntouched) return { obstacle: "Answer each question to see the result." };
  if (open.length) return { obstacle: `Still to answer: ${listing(open)}.` };
  const result = predict(model, new Map(model.questions.map((question, index) => [question.column, answers[index].value])));
  const isEmpty = answers.every(answer => answer.value === null) && unknownFeatures(result.values ?? []).length;
  return isEmpty ? { obstacle: "No result: nothing was measured." } : result;
}

// The result sticks to the foot of the screen, and its height changes with each answer.
function keepFocusInSight() {
  panel.classList.toggle("tall", panel.offsetHeight > MOST_COVERED * visualViewport.height);
  if (!document.activeElement.closest("[data-column]")) return;
  const control = (document.activeElement.closest("label") ?? document.activeElement).getBoundingClientRect();
  const { top } = panel.getBoundingClientRect();
  if (!panel.classList.contains("tall") && control.bottom > top && control.top < innerHeight) {
    scrollBy(0, Math.ceil(control.bottom - top + control.height / 2));
  }
}

function update() {
  const answers = model.questions.map((question, index) => answerTo(question, fields[index]));
  const isUntouched = answers.length > 0 && answers.every(answer => answer.isBlank);
  fields.forEach((field, index) => {
    const { problem, warning, isBlank, isRoutine = false } = answers[index];
    field.querySelector(".remark").classList.toggle("routine", isRoutine);
    field.querySelector(".remark").textContent = problem ?? (isBlank ? "" : warning ?? "");
    field.querySelector("input[type=text]")?.setAttribute("aria-invalid", String(Boolean(problem)));
  });
  const result = outcome(answers, isUntouched);
  for (const output of form.querySelectorAll("output")) {
    const value = result.columns?.get(output.id);
    output.textContent = result.obstacle ? "" : shown(output.id, value, result);
    output.dataset.value = value ?? "";
  }
  const band = model.bands.findIndex(({ name }) => name === result.columns?.get("band"));
  document.getElementById("band")?.style.setProperty("--tone", model.tones[band]);
  const note = (text, isRoutine) => Object.assign(element("li", text), { className: isRoutine ? "routine" : "" });
  const warnings = answers.flatMap(
    ({ warning, isRoutine }, index) => warning ? [note(`${model.questions[index].label}: ${warning}`, isRoutine)] : []);
  const lead = model.hasTraining ? "Unlike in training, " : "";
  const notes = result.obstacle ? [] : [...warnings, ...[...oddValues(result), ...result.notes.map(text => lead + text)].map(text => note(text))];
  notes.sort((a, b) => a.matches(".routine") - b.matches(".routine"));
  const incomplete = result.obstacle ? "" : incompleteness(result);
  const rows = result.obstacle ? [] : contributions(result);
  document.getElementById("obstacle").textContent = result.obstacle ?? "";
  document.getElementById("incomplete").textContent = incomplete;
  document.getElementById("notes").replaceChildren(...notes);
  document.getElementById("contributions").replaceChildren(
    ...rows.map(row => element("tr", ...row.map(cell => element("td", cell)))));
  document.getElementById("reasons")?.replaceChildren(
    ...(result.reasons ?? []).map(({ name, lost }) => element("li", `${name}: ${plain(lost, 7)} points lost`)));
  undo.hidden = true;
  form.classList.toggle("answered", !result.obstacle);
  form.classList.toggle("incomplete", Boolean(incomplete));
  keepFocusInSight();
}

form.addEventListener("input", ({ target }) => {
  // A number and a choice exclude each other.
  const field = target.closest("[data-column]");
  if (target.type === "text") field.querySelectorAll("input:checked").forEach(choice => { choice.checked = false; });
  else field.querySelectorAll("input[type=text]").forEach(number => { number.value = ""; });
  update();
});
// A frame later, the browser has done its own scrolling.
form.addEventListener("focusin", () => requestAnimationFrame(keepFocusInSight));
visualViewport.addEventListener("resize", keepFocusInSight);
form.addEventListener("submit", event => event.preventDefault());
document.getElementById("next").addEventListener("click", () => {
  const cleared = [...form.querySelectorAll("input, select")].map(control => [control, control.value, control.checked]);
  form.reset();
  update();
  undo.hidden = false;
  undo.onclick = () => {
    cleared.forEach(([control, value, checked]) => Object.assign(control, { value, checked }));
    update();
  };
  form.scrollIntoView();
  form.querySelector("input, select")?.focus({ preventScroll: true });
});
// After Back or a reload, a browser puts the answers back without an event, before or just after this one.
window.addEventListener("pageshow", () => { update(); setTimeout(update); });
update();
