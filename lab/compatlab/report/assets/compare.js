// Two environments side by side.

/** Table rows of two values each, with the differing ones first. */
function pairedRows(title, pairs) {
  const differing = pairs.filter((pair) => pair.differs);
  const alike = pairs.filter((pair) => !pair.differs && pair.sides.every(Boolean));
  const lone = pairs.filter((pair) => !pair.differs && !pair.sides.every(Boolean));
  const compared = differing.length + alike.length;
  const counts = [
    compared ? `${differing.length} of ${compared} differ` : "none in common",
    lone.length && `${lone.length} on one side only`,
  ];
  const note = el("span.muted", {}, ` ${counts.filter(Boolean).join("; ")}`);
  const rows = [...differing, ...alike, ...lone].map((pair) => {
    const sides = pair.sides.map((side) => el("td", {}, side ?? el("span.muted", {}, "–")));
    return el(pair.differs ? "tr.differs" : "tr", {}, el("th", { scope: "row" }, pair.name), sides);
  });
  return el("tbody", {}, el("tr.part", {}, el("th", { scope: "rowgroup", colspan: 3 }, title, note)), rows);
}

function factPairs(both) {
  const names = new Set(both.flatMap((place) => Object.keys(place.facts)));
  return [...names].map((name) => {
    const sides = both.map((place) => place.facts[name]?.join(", "));
    return { name, differs: sides[0] !== sides[1], sides: sides.map((side) => side && el("code", {}, side)) };
  });
}

/** A cell that only one side has is no difference in outcome. */
function resultPairs(both) {
  const nameOf = (cell) => {
    const rest = cell.named.filter((part) => !lab.places.includes(part.axis));
    return [`${cell.case} / ${cell.subject}`, ...rest.map((part) => `${shortAxis(part.axis)} ${part.value}`)].join(" · ");
  };
  const named = both.map((place) => new Map(place.cells.map((at) => [nameOf(lab.cells[at]), lab.cells[at]])));
  const names = new Set(named.flatMap((cells) => [...cells.keys()]));
  return [...names].map((name) => {
    const [a, b] = named.map((cells) => cells.get(name));
    const side = (cell) => cell && [markOf([cell]), " ", el("code", {}, cell.signature)];
    const differs = Boolean(a && b) && (a.look.status !== b.look.status || a.signature !== b.signature);
    return { name, differs, sides: [side(a), side(b)] };
  });
}

async function startCompare() {
  const places = (await load("environments")) ?? [];
  const form = byId("pair");
  for (const select of form.elements) {
    select.append(...places.map((place) => el("option", { value: place.id }, place.name)));
  }
  let drawn = null;
  const draw = () => {
    const a = places.find((place) => place.id === view.get("a")) ?? places[0];
    const b = places.find((place) => place.id === view.get("b")) ?? places.find((place) => place !== a) ?? a;
    if (!a || drawn === a.id + b.id) return;
    drawn = a.id + b.id;
    form.elements.a.value = a.id;
    form.elements.b.value = b.id;
    const link = (place) => el("a", { href: `environments/${place.id}.html` }, place.name);
    const head = el("tr", {}, el("td"), [a, b].map((place) => el("th", { scope: "col" }, link(place))));
    const parts = [pairedRows("Results", resultPairs([a, b])), pairedRows("Measured", factPairs([a, b]))];
    byId("comparison").replaceChildren(el("table.plain", {}, el("thead", {}, head), parts));
  };
  form.addEventListener("input", () => changeView({ a: form.elements.a.value, b: form.elements.b.value }));
  watchers.push(draw);
  draw();
}
