// Draws the matrix. A large one gets its rows as they are scrolled to, which keeps filters quick.

const LARGE = 1500;
const PLACES_AT_ONCE = 250;
const MOST_COLUMNS = 300;
const MOST_NOTES = 10;
const matrix = { cells: [], shown: [], layout: null, more: null };

/** A link to the first of some cells that look alike. */
function markOf(cells) {
  const [cell] = cells;
  const flags = [];
  if (cells.some((each) => each.stale)) flags.push(["stale", "not run last time"]);
  if (cells.some((each) => each.flaky)) flags.push(["unsteady", "has been flaky"]);
  if (cells.some((each) => each.noted)) flags.push(["noted", "has a note"]);
  const what = cells.length > 1 ? plural(cells.length, "cell") : `${cell.id} on ${cell.host}`;
  const state = [cell.appearance.label, ...flags.map(([, words]) => words)].join(", ");
  const { letter, signature } = cells.every((each) => each.signature === cell.signature) ? cell : {};
  const note = [letter, cells.length > 1 && cells.length].filter(Boolean).join(" · ");
  const label = printable([`${state}: ${what}`, signature].filter(Boolean).join("\n"));
  const attributes = {
    class: ["m", cell.appearance.style, ...flags.map(([style]) => style)].join(" "),
    href: cellHash(cell),
    title: label,
    "aria-label": `${cell.appearance.symbol} ${note} ${label}`,
    "data-cell": cell.index,
    "data-count": cells.length,
    "data-letters": [...new Set(cells.map((each) => each.letter))].join(" ") || null,
  };
  return el("a", attributes, cell.appearance.symbol, note && el("small", {}, note));
}

/** Signatures keep marks of their own while there is room for them. */
function marksOf(cells, room) {
  let alike = groupBy(cells, (cell) => `${cell.appearance.label}/${cell.letter}`);
  if (alike.size > room) alike = groupBy(cells, (cell) => cell.appearance.label);
  const groups = [...alike.values()].sort(([a], [b]) => byUrgency(a, b));
  const marks = groups.map(markOf);
  for (const mark of marks) mark.tabIndex = -1;
  return marks;
}

/** Whether some of the cells ran, and all of those on a real GPU. */
function allOnRealGpu(cells) {
  const ran = cells.filter((cell) => !["unavailable", "unsupported", "lost"].includes(cell.appearance.tone));
  return ran.length > 0 && ran.every((cell) => cell.appearance.gpu);
}

function headOf(columns, axes) {
  const rows = axes.map((axis, level) => {
    const spans = groupBy(columns, ([cell]) => placeKey(cell, axes.slice(0, level + 1)));
    const headings = [...spans.values()].map((group) => {
      const part = group[0][0].where[axis];
      const meaning = isVague(part) && meaningOf(group.flat(), axis);
      const attributes = { scope: "col", colspan: group.length, title: part ? meaning : `no ${axis}` };
      const roomy = group.length > 1 || columns.length <= 10;
      const remark = (roomy && meaning) || (axis === "device" && allOnRealGpu(group.flat()) && "real GPU");
      const note = remark && el("small.muted", {}, ` ${remark}`);
      return el(part ? "th" : "th.none", attributes, el("span", {}, part ? part.value || '""' : "–", note));
    });
    const last = level === axes.length - 1;
    const end = last ? el("th.age", { scope: "col" }, "measured") : el("th.age", { "aria-hidden": true });
    const name = el("th.axis", { scope: "row" }, shortAxis(axis));
    return el("tr", { style: `--level:${level}` }, name, headings, end);
  });
  return el("thead", {}, rows);
}

/** The age of the oldest of some cells, or a range if they are more than a day apart. */
function ageOf(cells) {
  const moments = [...new Set(cells.map((cell) => cell.started))].filter(Boolean).sort();
  const [oldest, newest] = [moments[0], moments.at(-1)];
  const apart = new Date(newest) - new Date(oldest) > 24 * 3600 * 1000;
  return [apart && `${age(newest).replace(/^just | ago$/, "")} – `, oldest && timeOf(oldest)];
}

function rowOf(cells, slots, layout) {
  const [first] = cells;
  const labels = layout.rows.filter((axis) => first.where[axis]).map((axis) => {
    const name = shortAxis(axis);
    const meaning = meaningOf(cells, axis);
    const prefix = first.subject.includes(name) && axis !== name ? "" : `${name} `;
    return el("span", {}, prefix, first.where[axis].value, meaning && ` (${meaning})`);
  });
  const placed = groupBy(cells, (cell) => cell.column);
  const places = slots.map(({ column, opensGroup }) => {
    const marks = marksOf(placed.get(column) ?? [], layout.columns.length ? 2 : 6);
    const style = [opensGroup && "first", marks.length > 1 && "folded"].filter(Boolean).join(" ");
    return el("td", { class: style || null }, marks);
  });
  const name = el("th", { scope: "row" }, first.subject, labels.map((label) => [" ", label]));
  return el("tr", {}, name, places, el("td.age", {}, ageOf(cells)));
}

function caseRow(name, width) {
  const link = el("a", { href: caseLink(name) }, name);
  const { title } = lab.cases.get(name);
  const heading = el("div", {}, link, " ", title !== name && el("span", {}, title));
  return el("tr.case", {}, el("th", { scope: "rowgroup", colspan: width }, heading));
}

/** What the letters in the marks of one case stand for. */
function notesRow(cells, width) {
  const groups = [...groupBy(cells.filter((cell) => cell.letter), (cell) => cell.letter).values()];
  const notes = groups.map((group) => group.sort(byUrgency)[0]);
  notes.sort((a, b) => byUrgency(a, b) || parseInt(a.letter, 36) - parseInt(b.letter, 36));
  const items = notes.slice(0, MOST_NOTES).map(({ letter, appearance, signature }) => {
    const text = el("code", {}, signature);
    return el("li", { "data-letter": letter }, el(`b.letter.${appearance.tone}`, {}, letter), text);
  });
  if (notes.length > MOST_NOTES) {
    const rest = plural(notes.length - MOST_NOTES, "more signature");
    items.push(el("li", {}, el("a", { href: caseLink(notes[0].case) }, rest)));
  }
  return el("tr.notes", {}, el("td", { colspan: width }, el("ul", {}, items)));
}

/** Adds rows to the table, and pauses after each batch. */
function* fillTable(table, { columns, rows }, layout) {
  const groups = columns.map(([cell]) => placeKey(cell, layout.columns.slice(0, -1)));
  const slots = columns.map(([{ column }], at) => ({ column, opensGroup: groups[at] !== groups[at - 1] }));
  const width = columns.length + 2;
  let room = matrix.cells.length > LARGE ? PLACES_AT_ONCE : Infinity;
  for (const [name, lines] of groupBy(rows, ([first]) => first.case)) {
    const body = table.appendChild(el("tbody", {}, caseRow(name, width)));
    for (const cells of lines) {
      if (room <= 0) {
        yield;
        room = PLACES_AT_ONCE;
      }
      body.append(rowOf(cells, slots, layout));
      room -= Math.max(width, 8);
    }
    body.append(notesRow(lines.flat(), width));
  }
}

function drawMatrix(layout) {
  const grid = byId("grid");
  if (JSON.stringify(layout) !== JSON.stringify(matrix.layout)) placeCells(matrix.cells, layout);
  const shown = filterCells(matrix.cells, view);
  const arranged = pivot(shown);
  Object.assign(matrix, { shown, layout });
  matrix.more?.disconnect();
  const part = shown.length < matrix.cells.length ? `${numeral(shown.length)} of ` : "";
  byId("shown").textContent = part + plural(matrix.cells.length, "cell");
  if (!shown.length) return grid.replaceChildren(el("p", {}, "No cell fits these filters."));
  if (arranged.columns.length > MOST_COLUMNS) {
    const count = plural(arranged.columns.length, "column");
    return grid.replaceChildren(el("p", {}, `That makes ${count}. Filter, or move an axis to the rows.`));
  }

  const table = el("table.matrix", { style: `--columns:${arranged.columns.length}` }, headOf(arranged.columns, layout.columns));
  const batches = fillTable(table, arranged, layout);
  const more = el("button", { type: "button" }, "Show more rows");
  more.onclick = () => {
    more.hidden = batches.next().done;
    fitMatrix();
    // Observed anew, the button is reported even if it never left the screen.
    matrix.more.disconnect();
    matrix.more.observe(more);
  };
  matrix.more = new IntersectionObserver(([seen]) => seen.isIntersecting && more.onclick());
  grid.replaceChildren(table, more);
  more.onclick();
  table.querySelector("a.m").tabIndex = 0;
}

/** A table that is wider than the page scrolls in a frame of its own, to keep its headers. */
function fitMatrix() {
  const grid = byId("grid");
  grid.classList.toggle("wide", grid.firstElementChild?.offsetWidth > grid.offsetWidth);
}

/** The cells that share a place in the matrix with this one. */
function foldedWith(cell) {
  return matrix.shown.filter((each) => each.row === cell.row && each.column === cell.column);
}

/** The matrix is one stop for the Tab key, and the arrow keys move within it. */
function moveFocus(event) {
  const from = event.target.closest("a.m");
  const step = { ArrowLeft: -1, ArrowUp: -1, ArrowRight: 1, ArrowDown: 1 }[event.key];
  if (!from || !step || event.altKey || event.metaKey) return;
  const grid = from.closest(".grid");
  let marks = [...grid.querySelectorAll("a.m")];
  if (event.key === "ArrowUp" || event.key === "ArrowDown") {
    const { left, right } = from.getBoundingClientRect();
    const overlaps = (box) => box.left < right && box.right > left;
    const inLine = (mark) => mark.closest("tr") !== from.closest("tr") && overlaps(mark.getBoundingClientRect());
    marks = marks.filter((mark) => mark === from || inLine(mark));
  }
  const to = marks[marks.indexOf(from) + step];
  event.preventDefault();
  if (!to) return;
  for (const mark of grid.querySelectorAll('a.m[tabindex="0"]')) mark.tabIndex = -1;
  to.tabIndex = 0;
  to.focus();
}

/** Pointing at a signature lights its cells. */
function lightFailure(event) {
  for (const mark of byId("grid").querySelectorAll(".lit")) mark.classList.remove("lit");
  const note = event.target.closest("li[data-letter]");
  const marks = note?.closest("tbody").querySelectorAll(`a[data-letters~="${note.dataset.letter}"]`);
  for (const mark of marks ?? []) mark.classList.add("lit");
}
