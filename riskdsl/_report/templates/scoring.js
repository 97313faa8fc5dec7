// Works a model out for one person, operation by operation as `predict` does. `null` is missing.

// Halves go away from zero, as they do on paper.
const rounded = (x, decimals = 0) => Math.sign(x) * Math.floor(Math.abs(x) * 10 ** decimals + 0.5) / 10 ** decimals;
const held = (x, low, high) => Math.min(Math.max(x, low), high);

// Since 1970, in steps of 2 ** -30 as in `predict`. JavaScript would take 30 February for a day in March.
function daysOf(text) {
  const [, day, clock = "00:00", seconds = ":00"] = text.match(/^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d)(:\d\d)?)?$/) ?? [];
  const moment = new Date(`${day}T${clock}${seconds}Z`);
  const midnight = Date.parse(day) / 86400000;
  const days = midnight + Math.floor((moment / 1000 - 86400 * midnight) * 2 ** 30 / 86400) / 2 ** 30;
  return moment.toJSON()?.startsWith(day) ? days : null;
}

// These are missing if any argument is.
const STRICT = {
  "+": (a, b) => a + b, "-": (a, b) => a - b, "*": (a, b) => a * b, "/": (a, b) => a / b, "^": Math.pow,
  "==": (a, b) => a === b, "!=": (a, b) => a !== b,
  "<": (a, b) => a < b, "<=": (a, b) => a <= b, ">": (a, b) => a > b, ">=": (a, b) => a >= b,
  neg: a => -a, not: a => 1 - a, in: (a, ...levels) => levels.includes(a), round: rounded,
  log: Math.log, exp: Math.exp, sqrt: Math.sqrt, abs: Math.abs, sin: Math.sin, cos: Math.cos,
  min: Math.min, max: Math.max,
};

// One operation, in SQL's three-valued logic.
function operate(operator, values) {
  const [first, ...rest] = values;
  switch (operator) {
    case "and":
    case "or": {
      const decisive = Number(operator === "or");
      return values.includes(decisive) ? decisive : values.includes(null) ? null : 1 - decisive;
    }
    case "between":
      return operate("and", [operate(">=", [first, rest[0]]), operate("<=", [first, rest[1]])]);
    case "missing":
      return Number(first === null);
    case "fill":
      return first ?? rest[0];
    case "unless":
      return rest.includes(first) ? null : first;
    case "true":
      return first === 0 || first === 1 ? first : null;
    default: {
      const result = values.includes(null) ? NaN : Number(STRICT[operator](...values));
      return Number.isFinite(result) ? result : null;
    }
  }
}

function valueOf({ op, args, value = 0 }, cells) {
  if (op === "column") return cells.get(value);
  return args ? operate(op, args.map(each => valueOf(each, cells))) : value;
}

// A value's slot on a shape's axis, and how far it is toward the next.
function locate(value, { form, size, edges, groups, specials, span }) {
  const [missingSlot, unseenSlot] = [size - 2, size - 1];
  if (value === null) return [missingSlot, 0];
  if (specials.includes(value)) return [missingSlot - specials.length + specials.indexOf(value), 0];
  if (form === "levels") {
    const slot = groups.findIndex(group => group.includes(value));
    return [slot < 0 ? unseenSlot : slot, 0];
  }
  if (form === "steps") return [edges.filter(edge => edge <= value).length, 0];
  if (form === "steps_below") return [edges.filter(edge => edge < value).length, 0];
  const x = held(value, ...span);
  const slot = held(edges.filter(edge => edge <= x).length - 1, 0, edges.length - 2);
  return [slot, (x - edges[slot]) / (edges[slot + 1] - edges[slot])];
}

// The table runs over the slots, the last axis fastest.
function effectOf(axes, table, values) {
  if (!axes.length) return table[0];
  const [axis, ...others] = axes;
  const [slot, fraction] = locate(values[axis.feature], axis);
  const width = table.length / axis.size;
  const row = table.slice(slot * width, (slot + 1) * width);
  const effect = effectOf(others, row, values);
  if (!fraction) return effect;
  const rises = row.map((start, index) => table[(slot + 1) * width + index] - start);
  return effect + fraction * effectOf(others, rises, values);
}

// The sort is stable, so of equal losses the earlier comes first, as in `predict`.
function reasonsFor(model, parts, cells) {
  const isTrue = test => valueOf(test, cells) === 1;
  return model.reasons.filter(({ when }) => !when || isTrue(when)).map(({ parts: own, lowest, cases, label }) => ({
    name: cases.find(([when]) => isTrue(when))?.[1] ?? label,
    lost: own.reduce((sum, place) => sum + parts[place].adds, 0) - lowest,
  })).filter(({ lost }) => lost > model.noLoss).sort((a, b) => b.lost - a.lost).slice(0, model.reasonsGiven);
}

// Gives `predict`'s columns and what each term or shape adds, or else the `obstacle`.
function predict(model, cells) {
  const values = model.features.map(feature => valueOf(feature.raw, cells));
  const lacking = model.features.filter(({ unscored }) => unscored && valueOf(unscored, cells) === 1);
  if (lacking.length) return { obstacle: `No score without a value for ${lacking.map(each => each.label).join(", ")}.` };
  const amount = term => held(valueOf(term.expr, cells) ?? 0, -model.largestAmount, model.largestAmount);
  const parts = [
    ...model.terms.map(term => ({ features: [term.feature], adds: term.points * amount(term) })),
    ...model.shapes.map(({ axes, values: table }) => (
      { features: axes.map(axis => axis.feature), adds: effectOf(axes, table, values) })),
  ];
  const score = parts.reduce((sum, part) => sum + part.adds, 0);
  if (model.statedRisks.length && !model.statedRisks.some(([listed]) => listed === score)) {
    return { obstacle: `The table of risks does not list the score ${score}.` };
  }
  const exposure = model.exposure ? valueOf(model.exposure, cells) : 1;
  if (!(exposure > 0 && exposure < model.largestExposure)) {
    return { obstacle: "The exposure must be measured, and above 0." };
  }
  const columns = new Map(model.predictions.map(
    ([name, expr]) => [name, exposure * valueOf(expr, new Map([["score", score]]))]));
  columns.set("score", model.basePoints === null ? score : model.basePoints - score);
  columns.set("decision", Number(score >= model.cut));
  columns.set("band", model.bands.filter(band => band.cut === null || score >= band.cut).pop()?.name);
  const notes = model.notes.filter(note => valueOf(note.when, cells) === 1).map(note => note.text);
  return { columns, parts, values, notes, reasons: reasonsFor(model, parts, cells) };
}
