// Ties the filters and the choice of axes to the view, and the view to the matrix.

const ROLES = { columns: "across", rows: "down", folded: "in the cell" };
const PHONE_LETTERS = 18;
const TYPING_PAUSE_MS = 2000;

/** Each axis of some cells, with its values in order. */
function axesOf(cells) {
  const parts = new Set();
  for (const cell of cells) for (const axis in cell.where) parts.add(cell.where[axis]);
  const ordered = groupBy([...parts].sort((a, b) => a.rank - b.rank), (part) => part.axis);
  const names = new Set([...lab.places.filter((axis) => ordered.has(axis)), ...ordered.keys()]);
  return new Map([...names].map((axis) => [axis, [...new Set(ordered.get(axis).map((part) => part.value))]]));
}

/** A phone has room for only a few columns with short headings, so there they start out folded. */
function usualLayout(cells) {
  const { columns, rows } = byId("matrix").dataset;
  if (!onPhone()) return { columns, rows };
  const axes = columns.split(",");
  const headings = [...groupBy(cells, (cell) => placeKey(cell, axes)).values()].map(([cell]) => {
    const words = axes.flatMap((axis) => [cell.where[axis]?.value, cell.where[axis]?.meaning]);
    return Math.max(6, ...words.map((word) => word?.length ?? 0));
  });
  const letters = headings.reduce((sum, length) => sum + length, 0);
  return { columns: letters > PHONE_LETTERS ? "" : columns, rows };
}

function currentLayout(axes, usual) {
  const named = (role) => (view.get(role) ?? usual[role]).split(",");
  const columns = named("columns").filter((axis) => axes.has(axis));
  return { columns, rows: named("rows").filter((axis) => axes.has(axis) && !columns.includes(axis)) };
}

function axesPanel(axes) {
  const option = (value, text) => el("option", { value }, text);
  const rows = [...axes].map(([axis, values]) => {
    const roles = Object.entries(ROLES).map(([role, text]) => option(role, text));
    const role = el("select", { "data-axis": axis, "aria-label": `Place of ${axis}` }, roles);
    const choices = [option("", "all"), values.filter(Boolean).map((value) => option(value, value))];
    const filter = el("select", { name: FILTER + axis, "aria-label": `Filter by ${axis}` }, choices);
    return el("tr", {}, el("th", { scope: "row" }, axis), el("td", {}, role), el("td", {}, filter));
  });
  const head = ["Axis", "Goes", "Shows"].map((text) => el("th", { scope: "col" }, text));
  return el("div.card", {}, el("table.plain", {}, el("thead", {}, el("tr", {}, head)), el("tbody", {}, rows)));
}

function readControl(control) {
  const { axis } = control.dataset;
  if (!axis) {
    const off = control.type === "checkbox" && !control.checked;
    return { [control.name]: off ? null : control.value || null };
  }
  const placed = (role) => {
    const others = matrix.layout[role].filter((each) => each !== axis);
    return (control.value === role ? [...others, axis] : others).join(",");
  };
  return { columns: placed("columns"), rows: placed("rows") };
}

function showControls(form, layout) {
  for (const control of form.elements) {
    const { axis } = control.dataset;
    const wanted = view.get(control.name) ?? "";
    if (axis) control.value = ["columns", "rows"].find((role) => layout[role].includes(axis)) ?? "folded";
    else if (control.type === "checkbox") control.checked = view.has(control.name);
    else if (control.name && control.value !== wanted) control.value = wanted;
  }
  const filters = [...view].filter(([key]) => key.startsWith(FILTER));
  const only = filters.map(([key, value]) => `, ${key.slice(FILTER.length)} is ${value}`).join("");
  const across = layout.columns.map(shortAxis).join(" › ") || "all folded";
  form.querySelector("summary").replaceChildren("Axes: ", el("span.muted", {}, across, only));
}

/** Each use of a control is one step for Back. So is a stretch of typing, up to a pause or Enter. */
function followControls(form) {
  let typed = null;
  form.addEventListener("input", ({ target, timeStamp }) => {
    const typing = target.type === "search";
    const amend = typing && typed?.view === view && timeStamp - typed.timeStamp < TYPING_PAUSE_MS;
    changeView(readControl(target), { amend });
    typed = typing ? { view, timeStamp } : null;
  });
  form.addEventListener("change", () => (typed = null));
}

function startMatrix() {
  const form = byId("controls");
  const onlyCase = [...lab.cases.keys()][byId("matrix").dataset.case];
  matrix.cells = lab.cells.filter((cell) => onlyCase === undefined || cell.case === onlyCase);
  for (const cell of matrix.cells) cell.text = searchText(cell);
  const axes = axesOf(matrix.cells);
  const usual = usualLayout(matrix.cells);

  let drawn = null;
  watchers.push(() => {
    if (drawn === viewHash(viewSettings())) return;
    drawn = viewHash(viewSettings());
    const layout = currentLayout(axes, usual);
    byId("clear").hidden = !viewSettings().length;
    showControls(form, layout);
    drawMatrix(layout);
  });

  byId("axes").append(axesPanel(axes));
  followControls(form);
  form.addEventListener("submit", (event) => event.preventDefault());
  byId("clear").onclick = () => changeView(Object.fromEntries(viewSettings().map(([key]) => [key, null])));
  byId("grid").addEventListener("keydown", moveFocus);
  byId("grid").addEventListener("pointerover", lightFailure);
  addEventListener("resize", fitMatrix);
  addEventListener("click", (event) => {
    if (!byId("axes").contains(event.target)) byId("axes").open = false;
  });
}
