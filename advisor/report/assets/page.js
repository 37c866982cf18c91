"use strict";

const content = JSON.parse(document.getElementById("content").textContent);
const $ = (selector, root = document) => root.querySelector(selector);
const $$ = (selector, root = document) => [...root.querySelectorAll(selector)];
// What the reader has chosen, which outlives a reload. A sandboxed frame, as in W&B, has no storage.
const VIEW = `advisor ${location.pathname}`;
const view = { sort: {}, search: "" };
try {
  Object.assign(view, JSON.parse(sessionStorage.getItem(VIEW)));
  addEventListener("pagehide", () => sessionStorage.setItem(VIEW, JSON.stringify({ ...view, ...whereabouts() })));
} catch {}

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// Charts

const PIXELS_PER_CHARACTER = 7.5;
const waiting = new Map();
const drawn = new WeakMap();
let drawing = null;

const themed = (value) => {
  const dark = document.documentElement.dataset.theme === "dark";
  return JSON.parse(JSON.stringify(value), (_, item) => (dark && Object.hasOwn(content.dark, item) ? content.dark[item] : item));
};

function pooledFigure(places) {
  const [layout, ...data] = places.map((place) => content.pool[place]);
  return { layout, data };
}

function show(chart, figure) {
  drawn.set(chart, figure);
  waiting.set(chart, figure);
  chart.previousElementSibling.replaceChildren(...figure.data.filter((trace) => trace.showlegend).map(legendEntry));
  document.body.ariaBusy = "true";
  if (window.Plotly) drawing ??= drawWaiting();
}

// One at a time, nearest to the screen first, so that the page can be used meanwhile.
async function drawWaiting() {
  const distance = (chart) => (chart.closest("dialog") ? -1 : Math.abs(chart.getBoundingClientRect().top));
  do {
    await new Promise((resume) => setTimeout(resume));
    const [chart] = [...waiting.keys()].sort((a, b) => distance(a) - distance(b));
    if (!chart) break;
    const { layout, data } = themed(waiting.get(chart));
    waiting.delete(chart);
    if (!chart.clientWidth) continue;
    thinTicks(layout.xaxis, chart.clientWidth - (data[0]?.colorbar ? 110 : 60));
    // Without dragging, a finger on a chart scrolls the page.
    const size = { width: chart.clientWidth, height: chart.clientHeight };
    const onPage = { ...themed(content.look), ...layout, ...size, dragmode: false, showlegend: false };
    if (chart.clientWidth < 480) onPage.annotations = layout.annotations?.filter((_, place) => place % 2 === 0);
    await Plotly.react(chart, data, onPage, { displayModeBar: false });
  } while (waiting.size);
  drawing = null;
  document.body.ariaBusy = "false";
}

// Plotly draws every tick that it is given, even one over another.
function thinTicks(axis, width) {
  if (!axis.ticktext) return;
  let free = -Infinity;
  axis.ticktext = axis.ticktext.map((text, place) => {
    const value = axis.type === "log" ? Math.log10(axis.tickvals[place]) : axis.tickvals[place];
    const centre = (width * (value - axis.range[0])) / (axis.range[1] - axis.range[0]);
    const half = (PIXELS_PER_CHARACTER * text.length) / 2 + 3;
    if (centre - half < free) return "";
    free = centre + half;
    return text;
  });
}

// Plotly's own legend would take half of a phone's chart.
function legendEntry({ name, mode, marker, fill, fillcolor, fillpattern, line }) {
  const key = element("i");
  if (mode === "markers") {
    // A model's dots are some hollow and some solid.
    key.textContent = content.shapes[Array.isArray(marker.symbol) ? marker.symbol[0].replace("-open", "") : marker.symbol] ?? "\u25cf";
    key.style.color = themed(marker.color);
  } else if (fill) {
    key.className = fillpattern ? "hatched" : "shaded";
    if (!fillpattern) key.style.background = themed(fillcolor);
  } else {
    const style = { dash: "dashed", dot: "dotted" }[line.dash] ?? "solid";
    Object.assign(key.style, { width: "16px", borderTop: `2px ${style} ${themed(line.color)}` });
  }
  // Names are escaped for Plotly, which would read them as markup.
  const plain = name.replace(/&(amp|lt|gt|#3[67]);/g, (_, code) => ({ amp: "&", lt: "<", gt: ">", "#36": "$", "#37": "%" })[code]);
  return element("span", {}, key, plain);
}

function redrawAll() {
  for (const chart of $$(".chart")) if (drawn.has(chart)) show(chart, drawn.get(chart));
}

function discard(root) {
  for (const chart of $$(".chart", root)) {
    waiting.delete(chart);
    window.Plotly?.purge(chart);
  }
}

// The controls

const controls = $$("#data, #compute");

function showAnswer() {
  const key = controls.map((control) => control.value).join("-") || "0-0";
  const [holder, template] = [$("#answer-sections"), $(`#answer-${key}`)];
  if (template) {
    const [headline, sections] = template.content.cloneNode(true).children;
    // A chart that is already drawn changes in place, without a blank moment.
    for (const chart of $$(".chart", sections)) {
      const old = $$(".chart", holder).find((other) => other.dataset.chart === chart.dataset.chart);
      if (old) chart.replaceWith(Object.assign(old, { ariaLabel: chart.ariaLabel }));
    }
    discard(holder);
    $("#answer").replaceChildren(...headline.childNodes);
    holder.replaceChildren(...sections.childNodes);
  }
  for (const chart of $$(".chart", holder)) show(chart, pooledFigure(content.answers[key][chart.dataset.chart]));
  $$("table", holder).forEach(setUpTable);
  $("nav").replaceChildren(...$$("section").map(({ id, dataset }) => element("a", { href: `#${id}` }, dataset.link)));
}

const amountOf = (option) => +option.dataset.amount;

// Choices are kept as amounts, since a watched page gains options and relabels them.
function restoreChoices() {
  const moved = [];
  for (const control of controls.filter(({ id }) => view[id])) {
    const { amount, text } = view[control.id];
    const distance = (option) => (amountOf(option) === +amount ? 0 : Math.min(Math.abs(Math.log(amountOf(option) / amount)), 1e9));
    const [nearest] = [...control.options].sort((a, b) => distance(a) - distance(b));
    nearest.selected = true;
    if (distance(nearest) > 0.01) moved.push(`This report does not offer your choice of ${text}, so it shows ${nearest.text}.`);
  }
  Object.assign($("#moved"), { textContent: moved.join(" "), hidden: !moved.length });
}

for (const control of controls) {
  control.addEventListener("change", () => {
    for (const { id, selectedOptions: [option] } of controls) view[id] = { amount: option.dataset.amount, text: option.text };
    const before = landmarks();
    $("#moved").hidden = true;
    showAnswer();
    returnTo(before);
  });
}

// The reader's place. What is above it changes in height with every answer, so it is held by what is in view.

function marks() {
  const named = (mark) => [`${mark.closest("section").id} ${mark.dataset.chart ?? mark.tagName}`, mark.getBoundingClientRect()];
  return $$("section h2, section .chart, section .scroll").map(named);
}

function landmarks() {
  const edge = $(".bar").getBoundingClientRect().bottom;
  if ($("header").getBoundingClientRect().bottom > innerHeight / 2) return []; // they are reading the headline
  return marks().filter(([, box]) => box.bottom > edge).map(([name, box]) => [name, box.top]);
}

function returnTo(before) {
  const now = new Map(marks());
  const [name, top] = before.find(([name]) => now.has(name)) ?? [];
  if (name) scrollBy(0, now.get(name).top - top);
}

// Tables

// A browser lays out this many rows at once without a pause; scrolling adds the rest.
const ROWS_AT_ONCE = 1000;
const collator = new Intl.Collator(undefined, { numeric: true });

function setUpTable(table) {
  const key = table.dataset.table;
  const { columns, details } = content.tables[key];
  const [body, scroller, isRuns] = [element("tbody"), table.parentElement, key === "runs"];
  const [places, searched] = [[...columns[0].texts.keys()], [...columns, ...details]];
  const className = ({ values }) => (values ? "number" : "words");
  const headings = columns.map((column) =>
    element("th", { scope: "col", className: className(column), onclick: () => sortBy(column.name) }, element("button", {}, column.name)),
  );
  table.append(element("thead", {}, element("tr", {}, ...headings)), body);
  const made = [];
  const search = isRuns && $("#search");
  let listed = [];

  function rowAt(place) {
    const row = element("tr", {}, ...columns.map((column) => element("td", { className: className(column) }, column.texts[place])));
    if (isRuns) {
      row.dataset.run = place;
      row.cells[0].replaceChildren(element("button", { className: "link" }, columns[0].texts[place]));
      row.cells[1].replaceChildren(setBadge(element("span", { className: "badge" }), columns[1].texts[place]));
    }
    return row;
  }

  function extend() {
    const next = listed.slice(body.rows.length, body.rows.length + ROWS_AT_ONCE);
    body.append(...next.map((place) => (made[place] ??= rowAt(place))));
  }

  // A word such as lr=1e-3 or epochs>4 compares a column's value; any other is looked for in every text.
  function finder(word) {
    const [, name, sign, wanted] = word.toLowerCase().match(/^([^=<>]+)(<=|>=|[=<>])(.*)$/) ?? [];
    const column = searched.find((each) => each.name.toLowerCase().replaceAll(" ", "_") === name?.replace(/^config\./, "") || each.name.toLowerCase() === name);
    if (!column) return (place) => searched.some(({ texts }) => texts[place].toLowerCase().includes(word.toLowerCase()));
    const [, digits, suffix] = wanted.match(/^(.*?)([kmbt]?)$/);
    const number = digits ? digits * 1000 ** (suffix ? "kmbt".indexOf(suffix) + 1 : 0) : NaN;
    return (place) => {
      const value = column.values?.[place] ?? NaN;
      const same = column.texts[place].toLowerCase() === wanted || Math.abs(value - number) <= 1e-6 * Math.abs(number);
      return !wanted || (same ? sign.endsWith("=") : sign[0] === "<" ? value < number : sign[0] === ">" && value > number);
    };
  }

  function list() {
    const words = isRuns ? view.search.split(/\s+/).filter(Boolean).map(finder) : [];
    listed = places.filter((place) => words.every((finds) => finds(place)));
    const [name, direction] = view.sort[key] ?? [];
    const column = columns.findIndex((each) => each.name === name);
    headings.forEach((heading, at) => (heading.ariaSort = at === column ? (direction > 0 ? "ascending" : "descending") : null));
    if (column >= 0) {
      const { texts, values } = columns[column];
      const byValue = (a, b) => (values[a] === null) - (values[b] === null) || direction * (values[a] - values[b]);
      listed.sort(values ? byValue : (a, b) => direction * collator.compare(texts[a], texts[b]));
    }
    body.replaceChildren();
    extend();
    if (search) $("#runs output").value = words.length ? `${listed.length} of ${places.length}` : "";
  }

  function sortBy(name) {
    const [current, direction] = view.sort[key] ?? [];
    view.sort[key] = [name, current === name ? -direction : 1];
    list();
  }

  scroller.addEventListener("scroll", () => {
    if (scroller.scrollTop + 3 * scroller.clientHeight > scroller.scrollHeight) extend();
  });
  if (search) {
    Object.assign(search, { value: view.search }).addEventListener("input", (event) => {
      view.search = event.target.value;
      list();
    });
  }
  list();
  while (body.rows.length < Math.min(view.scrolled?.[key]?.rows ?? 0, listed.length)) extend();
}

function setBadge(badge, state) {
  badge.textContent = badge.dataset.state = state;
  return badge;
}

// One run

const dialog = $("dialog");

async function unpack(place) {
  const packed = atob(content.packs[Math.floor(place / content.runsInPack)]);
  const bytes = new Blob([Uint8Array.from(packed, (character) => character.charCodeAt(0))]);
  const runs = await new Response(bytes.stream().pipeThrough(new DecompressionStream("deflate"))).json();
  return runs[place % content.runsInPack];
}

async function openRun(place) {
  document.body.ariaBusy = "true";
  const { sentence, figures } = await unpack(place);
  const { columns: [names, states, ...columns], details } = content.tables.runs;
  view.run = $("h2", dialog).textContent = names.texts[place];
  setBadge($(".badge", dialog), states.texts[place]);
  $("p", dialog).textContent = sentence;
  const fact = ({ name, texts }) => element("div", {}, element("dt", {}, name), element("dd", {}, texts[place]));
  $("dl", dialog).replaceChildren(...[...columns, ...details].filter(({ texts }) => texts[place]).map(fact));
  discard(dialog);
  const charts = figures.map(() => element("div", { className: "chart", role: "img", ariaLabel: `The curve of ${view.run}` }));
  $(".charts", dialog).replaceChildren(...charts.map((chart) => element("div", {}, element("div", { className: "legend" }), chart)));
  dialog.showModal();
  document.body.ariaBusy = String(waiting.size > 0);
  charts.forEach((chart, at) => show(chart, figures[at]));
}

document.addEventListener("click", ({ target }) => {
  const opener = target.closest("[data-run]");
  if (opener) openRun(+opener.dataset.run);
  if (target.matches(".copy")) {
    getSelection().selectAllChildren(target.previousElementSibling);
    target.textContent = document.execCommand("copy") ? "Copied" : "Selected"; // a file's page may lack the Clipboard API
  }
  if (target === dialog) dialog.close(); // a click beside it
});
dialog.addEventListener("close", () => delete view.run);

// Themes

const prefersDark = matchMedia("(prefers-color-scheme: dark)");

function applyTheme() {
  document.documentElement.dataset.theme = view.theme ?? (prefersDark.matches ? "dark" : "light");
  redrawAll();
}

prefersDark.addEventListener("change", applyTheme);
$("#theme").addEventListener("click", () => {
  view.theme = document.documentElement.dataset.theme === "dark" ? "light" : "dark";
  applyTheme();
});

// Watching. `advisor report --watch` rewrites the file after a change, and touches it at every other look.

function moment(milliseconds) {
  const today = new Date(milliseconds).toDateString() === new Date().toDateString();
  return new Date(milliseconds).toLocaleString(undefined, { timeStyle: "medium", dateStyle: today ? undefined : "medium" });
}

function watch([every, patience]) {
  let [touched, heard, probe] = [document.lastModified, Date.parse(document.lastModified), null];
  const tell = () => {
    const stalled = Date.now() - heard > 1000 * patience;
    $("#updated").className = stalled ? "stalled" : "live";
    $("#updated").textContent = stalled
      ? `Stalled: the runs have not been read since ${moment(heard)}. Check advisor report --watch.`
      : `Watching. Last updated ${moment(1000 * content.written)}`;
  };
  addEventListener("message", ({ source, data }) => {
    if (source !== probe?.contentWindow) return;
    if (data.written !== content.written) location.reload();
    if (data.touched !== touched) [touched, heard] = [data.touched, Date.now()];
    tell();
  });
  const look = () => {
    if (probe) tell(); // whatever the last look heard, it has arrived
    probe?.remove();
    const address = Object.assign(new URL(location), { hash: "", search: Date.now() });
    probe = element("iframe", { name: "advisor-probe", hidden: true, src: address });
    document.body.append(probe);
  };
  tell();
  setInterval(look, 1000 * every);
}

function whereabouts() {
  const tables = $$("table").map(({ dataset, tBodies, parentElement: { scrollLeft, scrollTop } }) => [
    dataset.table,
    { scrollLeft, scrollTop, rows: tBodies[0].rows.length },
  ]);
  return { scrollY, landmarks: landmarks(), scrolled: Object.fromEntries(tables), typing: $("#search:focus") !== null };
}

function restorePlace() {
  history.scrollRestoration = "manual";
  if (view.scrollY === undefined || performance.getEntriesByType("navigation")[0]?.type === "navigate") return;
  for (const table of $$("table")) {
    const { scrollLeft, scrollTop } = view.scrolled[table.dataset.table] ?? {};
    table.parentElement.scrollTo(scrollLeft, scrollTop);
  }
  if (view.typing) $("#search")?.focus({ preventScroll: true });
  scrollTo(0, view.scrollY);
  returnTo(view.landmarks);
  const row = content.tables.runs?.columns[0].texts.indexOf(view.run);
  if (row >= 0) openRun(row);
}

// Start. The words and tables come first; Plotly is the page's last script.

applyTheme();
restoreChoices();
showAnswer();
for (const chart of $$("main > section .chart")) show(chart, pooledFigure(content.charts[chart.dataset.chart]));
$$("main > section table").forEach(setUpTable);
$("#updated").textContent = `Written ${moment(1000 * content.written)}`;
if (content.watching) watch(content.watching);
restorePlace();

let width = innerWidth;
addEventListener("resize", () => {
  if (width !== innerWidth) redrawAll();
  width = innerWidth;
});
addEventListener("DOMContentLoaded", () => (drawing ??= drawWaiting()));
