// Starts whichever parts the page has.

/** A page may be denied storage, as some browsers do on file://. The theme then lasts one page. */
function remembered(use) {
  try {
    return use(localStorage);
  } catch {
    return null;
  }
}

function switchTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  page.dataset.theme = (page.dataset.theme || system) === "dark" ? "light" : "dark";
  remembered((storage) => storage.setItem("compatlab-theme", page.dataset.theme));
}

function onClick(event) {
  const button = event.target.closest("[data-copy]");
  if (button) copy(button);
  const link = event.target.closest('a[href^="#cell="]');
  if (link && !event.ctrlKey && !event.metaKey && !event.shiftKey) {
    event.preventDefault();
    changeView(Object.fromEntries(parseView(link.getAttribute("href"))), { remember: true });
  }
}

function onKey(event) {
  if (event.key === "Escape" && byId("axes")?.open) byId("axes").open = false;
  else if (event.key === "Escape" && view.has("cell")) closeDrawer();
  else if (event.key === "/" && byId("controls") && !event.target.matches("input, textarea, select")) {
    event.preventDefault();
    byId("controls").elements.q.focus();
  }
}

function start() {
  for (const time of document.querySelectorAll("time")) time.replaceWith(timeOf(time.dateTime));
  if (byId("matrix")) startMatrix();
  if (byId("compare")) startCompare();
  if (byId("diagnose")) startDiagnose();
  watchers.push(showDrawer);
  byId("theme").onclick = switchTheme;
  addEventListener("click", onClick);
  addEventListener("keydown", onKey);
  addEventListener("hashchange", () => showView(parseView(location.hash)));
  showView(parseView(location.hash));
  byId(location.hash.slice(1) || null)?.scrollIntoView();
  page.dataset.ready = "";
}

page.classList.add("scripted");
page.dataset.theme = remembered((storage) => storage.getItem("compatlab-theme")) ?? "";
addEventListener("DOMContentLoaded", start);
