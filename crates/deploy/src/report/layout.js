// Places boxes in rows, and routes the edges between them.

const BOX = { width: 168, height: 46 };
const ROW = 68;
const GAP = 14;
const LANE = 4;

/** The row of each box: just below its sources, or just above its first user if it has none. */
function rowsOf(boxes) {
  const rows = [];
  for (const box of boxes) {
    rows.push(box.sources.reduce((row, source) => Math.max(row, rows[source] + 1), 0));
  }
  const firstUse = boxes.map(() => Infinity);
  boxes.forEach((box, at) => {
    for (const source of box.sources) firstUse[source] = Math.min(firstUse[source], rows[at]);
  });
  const sinks = (box, at) => box.role === "operator" && !box.sources.length && isFinite(firstUse[at]);
  return boxes.map((box, at) => (sinks(box, at) ? firstUse[at] - 1 : rows[at]));
}

/** Sets each item's x as near its wish as order and width allow, by pooling those that collide. */
function spread(items) {
  const pools = [];
  for (const item of items.sort((a, b) => a.wish - b.wish)) {
    let pool = { items: [item], width: item.width + GAP, left: item.wish - item.width / 2 };
    while (pools.length && pools.at(-1).left + pools.at(-1).width > pool.left) {
      const before = pools.pop();
      const [some, more] = [before.items.length, pool.items.length];
      before.left = (before.left * some + (pool.left - before.width) * more) / (some + more);
      before.width += pool.width;
      for (const each of pool.items) before.items.push(each);
      pool = before;
    }
    pools.push(pool);
  }
  for (const pool of pools) {
    let left = pool.left;
    for (const item of pool.items) {
      item.x = left + item.width / 2;
      left += item.width + GAP;
    }
  }
}

/**
 * The top centre of each box, and a path for each box's results. A value that skips rows takes one
 * narrow lane through them, which all its users share.
 */
function layOut(boxes) {
  const rows = rowsOf(boxes);
  const lastUse = [...rows];
  const byRow = [];
  boxes.forEach((box, at) => {
    (byRow[rows[at]] ??= []).push(at);
    for (const source of box.sources) lastUse[source] = Math.max(lastUse[source], rows[at]);
  });
  const places = [];
  const paths = boxes.map(() => "");
  let [above, left, right] = [new Map(), 0, 0];
  byRow.forEach((members, row) => {
    const y = row * ROW;
    const items = members.map((at) => {
      const { sources } = boxes[at];
      const sum = sources.reduce((total, source) => total + above.get(source), 0);
      // A pull to the middle keeps a long network from drifting sideways.
      const wish = sources.length ? (0.7 * sum) / sources.length : 0;
      return { at, sources, wish, width: BOX.width };
    });
    for (const [at, x] of above) {
      if (lastUse[at] > row) items.push({ at, sources: [at], wish: 0.95 * x + 1, width: LANE });
    }
    spread(items);
    for (const { at, sources, x, width } of items) {
      const [top, middle] = [y - ROW + BOX.height, y - (ROW - BOX.height) / 2];
      for (const source of sources) {
        const from = above.get(source);
        paths[source] += `M${from} ${top}C${from} ${middle} ${x} ${middle} ${x} ${y}`;
      }
      if (width === LANE) paths[at] += `v${BOX.height}`;
      else places[at] = { x, y };
      [left, right] = [Math.min(left, x - width / 2), Math.max(right, x + width / 2)];
    }
    above = new Map(items.map(({ at, x }) => [at, Math.round(x)]));
  });
  const frame = [left - GAP, -GAP, right - left + 2 * GAP, byRow.length * ROW + GAP];
  return { places, paths, frame };
}
