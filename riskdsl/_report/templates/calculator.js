const card = JSON.parse(document.getElementById("card-data").textContent);
const inputs = [...document.querySelectorAll("#calculator input")];

function show(id, text) {
  const element = document.getElementById(id);
  if (element) element.textContent = text;
}

function update() {
  const values = inputs.map(input => input.type === "checkbox" ? Number(input.checked) : input.valueAsNumber || 0);
  const score = values.reduce((sum, value, index) => sum + value * Number(inputs[index].dataset.points), 0);
  const risk = 1 / (1 + Math.exp(-(score + card.intercept) / card.scale));
  show("score", String(Number(score.toPrecision(12))));
  show("risk", risk < 0.0005 ? "<0.1%" : risk >= 0.9995 ? ">99.9%" : (100 * risk).toFixed(1) + "%");
  show("decision", score >= card.cut ? "yes" : "no");
  const impossible = card.features.filter(
    feature => !feature.patterns.some(pattern => pattern.every((on, place) => on === values[feature.terms[place]])));
  show("impossible", impossible.map(feature => `No value of ${feature.label} gives these ticks. Tick every line that is true.`).join(" "));
  for (const cell of document.querySelectorAll(".risks [data-score]")) {
    cell.classList.toggle("here", Number(cell.dataset.score) === score);
  }
}

document.getElementById("calculator").addEventListener("input", update);
update();
