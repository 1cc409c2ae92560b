// Makes elements. Text only ever goes in as text.

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node[name] = value;
    else node.setAttribute(name, value);
  }
  for (const child of children) node.append(child);
  return node;
}

function html(name, attributes = {}, children = []) {
  return fill(document.createElement(name), attributes, children);
}

function svg(name, attributes = {}, children = []) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", name), attributes, children);
}

function refill(id, children) {
  const node = document.getElementById(id);
  node.replaceChildren();
  return fill(node, {}, children);
}

/** A number to three digits, such as "27.4 k", which its unit then follows. */
function scaled(number) {
  const power = Math.min(Math.floor(Math.log10(Math.max(number, 1) * 1.0005) / 3), 6);
  return power ? `${(number / 1000 ** power).toPrecision(3)} ${" kMGTPE"[power]}` : `${number} `;
}

/** The end of a name, which says most. */
function clipped(text, length) {
  return text.length > length ? `…${text.slice(1 - length)}` : text;
}

function drawBox(box, { x, y }, onclick) {
  const isPort = box.role !== "operator";
  const lines = [isPort ? box.role : box.operator, box.name, box.result];
  const texts = lines.map((line, at) => svg("text", { y: 15 + 13 * at }, [clipped(line, at ? 28 : 21)]));
  const outline = svg("rect", { ...BOX, x: -BOX.width / 2, rx: isPort ? 20 : 5 });
  const title = svg("title", {}, [lines.join("\n")]);
  return svg("g", { class: "box", transform: `translate(${x} ${y})`, onclick }, [title, outline, ...texts]);
}

/** Bars of heights from 0 to 1 in several colours, and a cursor. A click picks a bar. */
function drawChart(series, count, pick, kind = "") {
  const bars = (heights) => heights.map((height, at) => (height ? `M${at} 1v${-height}h1V1z` : ""));
  const paths = series.map(([tint, heights]) => svg("path", { d: bars(heights).join(""), style: `fill: ${tint}` }));
  const chart = svg("svg", { class: `chart ${kind}`, viewBox: `0 0 ${count} 1`, preserveAspectRatio: "none" }, [
    ...paths,
    svg("rect", { class: "cursor", x: -count, width: Math.max(1, count / 300), height: 1 }),
  ]);
  chart.onclick = (event) => {
    const { left, width } = chart.getBoundingClientRect();
    pick(Math.min(count - 1, Math.floor(((event.clientX - left) / width) * count)));
  };
  return chart;
}
