// Places a graph in columns, so that every edge leads to the right and few cross.

const SWEEPS = 4;

function depths(count, children, parents) {
  const depth = Array(count).fill(0);
  const waiting = parents.map((each) => each.length);
  const order = depth.map((_, vertex) => vertex).filter((vertex) => !waiting[vertex]);
  for (const vertex of order) {
    for (const child of children[vertex]) {
      depth[child] = Math.max(depth[child], depth[vertex] + 1);
      if (--waiting[child] === 0) order.push(child);
    }
  }
  // What has no parent stands just before its first child, not at the far left.
  for (const vertex of order.filter((vertex) => !parents[vertex].length && children[vertex].length)) {
    depth[vertex] = children[vertex].reduce((least, child) => Math.min(least, depth[child]), Infinity) - 1;
  }
  return depth;
}

/** Moves a column's vertices towards the mean row of their neighbours, a row apart. */
function settle(column, neighbours, row) {
  const wish = (vertex) =>
    neighbours[vertex].length
      ? neighbours[vertex].reduce((sum, other) => sum + row[other], 0) / neighbours[vertex].length
      : row[vertex];
  const wishes = column
    .map((vertex) => [wish(vertex), vertex])
    .sort((a, b) => a[0] - b[0] || row[a[1]] - row[b[1]]);
  // Those that would overlap merge into a block, which is centred on their wishes.
  const blocks = [];
  for (const [wanted, vertex] of wishes) {
    let block = { top: wanted, members: [vertex] };
    while (blocks.length && blocks.at(-1).top + blocks.at(-1).members.length > block.top) {
      const above = blocks.pop();
      const [m, n] = [above.members.length, block.members.length];
      above.top = (above.top * m + (block.top - m) * n) / (m + n);
      for (const member of block.members) above.members.push(member);
      block = above;
    }
    blocks.push(block);
  }
  for (const { top, members } of blocks) members.forEach((vertex, index) => (row[vertex] = top + index));
}

/**
 * Vertices are numbers below `count`, and edges are [from, to]. An edge that skips columns gets a waypoint in
 * each, while there are fewer than `mostWaypoints`, so that it does not run behind a node.
 * Returns `column` and `row` by vertex, and `paths`: the vertices and waypoints along each edge.
 */
export function arrange(count, edges, mostWaypoints) {
  const lists = (length) => Array.from({ length }, () => []);
  const connect = (paths, length) => {
    const [children, parents] = [lists(length), lists(length)];
    for (const path of paths) {
      path.slice(1).forEach((to, index) => (children[path[index]].push(to), parents[to].push(path[index])));
    }
    return [children, parents];
  };
  const column = depths(count, ...connect(edges, count));
  const paths = edges.map(([from, to]) => {
    const skipped = column[to] - column[from] - 1;
    const length = column.length - count + skipped > mostWaypoints ? 0 : skipped;
    return [from, ...Array.from({ length }, (_, index) => column.push(column[from] + index + 1) - 1), to];
  });
  const [children, parents] = connect(paths, column.length);
  const columns = lists(column.reduce((most, each) => Math.max(most, each + 1), 0));
  const row = column.map((each, vertex) => columns[each].push(vertex) - 1);
  for (let sweep = 0; sweep < SWEEPS; sweep++) {
    if (sweep) columns.toReversed().forEach((each) => settle(each, children, row));
    columns.forEach((each) => settle(each, parents, row));
  }
  const top = row.reduce((least, each) => Math.min(least, each), Infinity);
  return { column, row: row.map((each) => each - top), paths };
}
