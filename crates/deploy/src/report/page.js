// Fills the page from its facts, and keeps the graph, the charts and the table in step.

const byId = (id) => document.getElementById(id);
const facts = JSON.parse(byId("facts").textContent);
const FIRST_ROWS = 200;

const bytes = (number) => `${scaled(number)}B`;
const decibels = (number) => (number >= 200 ? "exact" : `${number.toFixed(1)} dB`);
const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

/** What is measured of each layer. `size` is what its bar shows, and sorts it. */
const MEASURES = [
  { key: "constant_bytes", title: "Weights", show: bytes, size: (x) => x, tint: "var(--accent)" },
  { key: "multiply_adds", title: "Multiply-adds", show: scaled, size: (x) => x, tint: "var(--accent)" },
  { key: "memory", title: "Memory", show: bytes, size: (x) => x, tint: "var(--good)" },
  { key: "sqnr", title: "Error", show: decibels, size: (x) => 10 ** (-x / 20), tint: "var(--warn)" },
].filter(({ key }) => key !== "sqnr" || facts.comparison);

const sizeOf = (measure, box) => (box[measure.key] === null ? 0 : measure.size(box[measure.key]));
const shown = (measure, box) => (box[measure.key] === null ? "–" : measure.show(box[measure.key]));
const total = (boxes, key) => boxes.reduce((sum, box) => sum + box[key], 0);
const largest = (measure, boxes) => boxes.reduce((a, b) => (sizeOf(measure, b) > sizeOf(measure, a) ? b : a));

/** The sheet that is shown, and what has been drawn of it. */
let view;

function show(sheet) {
  const boxes = sheet.boxes.map((box, at) => ({ ...box, at }));
  const operators = boxes.filter((box) => box.role === "operator");
  operators.forEach((box, step) => (box.step = step));
  const { places, paths, frame } = layOut(boxes);
  const edges = paths.map((d) => svg("path", { class: "edge", d }));
  const drawn = boxes.map((box) => drawBox(box, places[box.at], () => choose(box, false)));
  refill("canvas", [svg("g", {}, edges), svg("g", {}, drawn)]).setAttribute("viewBox", frame.join(" "));
  view = { sheet, boxes, operators, edges, drawn, frame, rows: new Map(), found: [] };
  byId("details").hidden = true;
  zoom();
  colour();
  search();
  showTotals();
  showCharts();
  showPartitions();
  showTable(facts.comparison ? MEASURES.at(-1) : null, FIRST_ROWS);
  drawn[0]?.scrollIntoView({ block: "nearest", inline: "center" });
}

function showTotals() {
  const { operators, sheet } = view;
  const isPartial = operators.some((box) => box.multiply_adds === null);
  const peak = operators.reduce((most, box) => Math.max(most, box.memory), 0);
  const totals = [
    ["file", bytes(facts.bytes)],
    ["operators", operators.length],
    ["weights", bytes(total(operators, "constant_bytes"))],
    ["multiply-adds", (isPartial ? "≥ " : "") + scaled(total(operators, "multiply_adds"))],
    ["peak memory", (sheet.is_memory_partial ? "≥ " : "") + bytes(peak)],
  ];
  refill("totals", totals.map(([name, value]) => html("div", {}, [html("dt", {}, [name]), html("dd", {}, [value])])));
}

function showCharts() {
  const { operators } = view;
  const charts = MEASURES.filter(() => operators.length).flatMap((measure) => {
    const worst = largest(measure, operators);
    const heights = operators.map((box) => sizeOf(measure, box) / (sizeOf(measure, worst) || 1));
    const title = measure.key === "memory" ? "Memory over time " : `${measure.title} by layer `;
    const caption = sizeOf(measure, worst) ? `most in ${clipped(worst.name, 40)}: ${shown(measure, worst)}` : "none known";
    const chart = drawChart([[measure.tint, heights]], operators.length, (step) => choose(operators[step]));
    return [html("h2", {}, [title, html("small", {}, [caption])]), chart];
  });
  refill("charts", charts);
}

function showPartitions() {
  const { operators } = view;
  const count = new Set(operators.map((box) => box.partition).filter(Boolean)).size;
  const left = operators.filter((box) => box.left_out);
  const heights = (holds) => operators.map((box) => (holds(box) ? 1 : 0));
  const series = [["var(--good)", heights((box) => box.partition)], ["var(--warn)", heights((box) => box.left_out)]];
  refill("partitions-title", [
    `Partitions on ${facts.target} `,
    html("small", {}, [`${counted(count, "partition")}, and ${counted(left.length, "operator")} left out`]),
    drawChart(series, operators.length, (step) => choose(operators[step]), "strip"),
  ]);
  const groups = new Map();
  for (const box of left) {
    const reason = `${box.operator}: ${box.left_out}`;
    groups.set(reason, groups.get(reason) ?? []).get(reason).push(box);
  }
  const item = ([reason, group]) => html("li", { onclick: () => choose(group[0]) }, [`${group.length} ${reason}`]);
  refill("partitions", [...groups].map(item));
}

/** Lists `count` layers, the largest by a measure first, or else in the order in which they run. */
function showTable(order, count) {
  const heading = (title, measure) => {
    const cell = html("th", { onclick: () => showTable(measure, count) }, [title]);
    if (measure === order && (measure || title === "#")) cell.setAttribute("aria-sort", measure ? "descending" : "ascending");
    return cell;
  };
  const headings = ["#", "Layer", "Operator"].map((title) => heading(title, null));
  headings.push(...MEASURES.map((measure) => heading(measure.title, measure)));
  const sorted = [...view.operators].sort((a, b) => (order ? sizeOf(order, b) - sizeOf(order, a) : 0));
  view.rows = new Map(
    sorted.slice(0, count).map((box) => {
      const cells = [box.step, clipped(box.name, 20), box.operator, ...MEASURES.map((measure) => shown(measure, box))];
      const attributes = { title: box.name, onclick: () => choose(box) };
      return [box, html("tr", attributes, cells.map((cell) => html("td", {}, [cell])))];
    }),
  );
  refill("layers", [html("thead", {}, [html("tr", {}, headings)]), html("tbody", {}, view.rows.values())]);
  const more = refill("more", [`Show all ${sorted.length}`]);
  more.hidden = sorted.length <= count;
  more.onclick = () => showTable(order, Infinity);
}

function choose(box, scrolls = true) {
  for (const node of document.querySelectorAll(".chosen")) node.classList.remove("chosen");
  const edges = [box.at, ...box.sources].map((at) => view.edges[at]);
  for (const node of [view.drawn[box.at], view.rows.get(box), ...edges]) node?.classList.add("chosen");
  for (const cursor of document.querySelectorAll(".cursor")) cursor.setAttribute("x", box.step ?? -1e9);
  const place = box.partition ? `partition ${box.partition}` : `left out: ${box.left_out}`;
  const figures = [...MEASURES.map((measure) => [measure.title.toLowerCase(), shown(measure, box)]), [facts.target, place]];
  const rows = [...box.details, ...(box.role === "operator" ? figures : [])];
  refill("details", [
    html("h2", {}, [`${box.operator || box.role} `, html("small", {}, [box.name])]),
    html("dl", {}, rows.flatMap(([name, value]) => [html("dt", {}, [name]), html("dd", {}, [value])])),
  ]).hidden = false;
  if (scrolls) view.drawn[box.at].scrollIntoView({ block: "center", inline: "center" });
}

function colour() {
  const measure = MEASURES[byId("colour").selectedIndex - 1];
  const most = measure && view.operators.length && sizeOf(measure, largest(measure, view.operators));
  for (const box of view.operators) {
    const { style } = view.drawn[box.at];
    style.setProperty("--tint", measure?.tint ?? (box.partition ? "var(--good)" : "var(--warn)"));
    style.setProperty("--share", measure ? sizeOf(measure, box) / (most || 1) : box.partition ? 0.3 : 0.8);
  }
}

function zoom() {
  const [viewport, canvas, factor] = [byId("viewport"), byId("canvas"), byId("zoom").value];
  const middle = (viewport.scrollTop + viewport.clientHeight / 2) / viewport.scrollHeight;
  const wasAtTop = viewport.scrollTop === 0;
  fill(canvas, { width: view.frame[2] * factor, height: view.frame[3] * factor }, []);
  if (!wasAtTop) viewport.scrollTop = middle * viewport.scrollHeight - viewport.clientHeight / 2;
}

function search() {
  const text = byId("search").value.toLowerCase();
  const fits = (box) => text && `${box.operator} ${box.name}`.toLowerCase().includes(text);
  view.found = view.boxes.filter(fits);
  for (const box of view.boxes) view.drawn[box.at].classList.toggle("found", Boolean(fits(box)));
  refill("found", text ? [`${view.found.length} found`] : []);
  if (view.found.length) choose(view.found[0]);
}

function findNext(event) {
  if (event.key === "Enter" && view.found.length) {
    view.found.push(view.found.shift());
    choose(view.found[0]);
  }
}

document.title = `${facts.title} – litesmith report`;
refill("title", [facts.title]);
refill("comparison", [facts.comparison ?? "Give --against SOURCE to see the error of each layer."]);
refill("sheet", facts.sheets.map((sheet) => html("option", {}, [sheet.title])));
refill("colour", ["Partitions", ...MEASURES.map((measure) => measure.title)].map((title) => html("option", {}, [title])));
byId("colour").selectedIndex = facts.comparison ? MEASURES.length : 0;
byId("sheet").onchange = () => show(facts.sheets[byId("sheet").selectedIndex]);
byId("colour").onchange = colour;
byId("zoom").oninput = zoom;
byId("search").oninput = search;
byId("search").onkeydown = findNext;
show(facts.sheets[0]);
