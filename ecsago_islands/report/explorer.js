// The tree and the map. Nodes are places in the arrays of `nodes`, and parents come first.
// A user's text reaches the page only as textContent, or through `escaped` for Plotly.
"use strict";
(() => {
  const data = JSON.parse(document.getElementById("data").textContent);
  const { nodes, map } = data;
  const PAGE = 50, MOST_LABELS = 150, LABEL_LENGTH = 26, PAUSE_MS = 120;
  const byId = (id) => document.getElementById(id);
  const escaped = (text) => text.replace(/[&<>]/g, (c) => `&#${c.charCodeAt(0)};`);

  function element(tag, className, ...content) {
    const made = Object.assign(document.createElement(tag), { className });
    made.append(...content);
    return made;
  }

  // A merged cluster becomes one more node, above its branches.
  const real = nodes.id.length;
  const children = nodes.id.map(() => []);
  const branches = new Map();
  nodes.parent.forEach((parent, node) => {
    if (parent >= 0) children[parent].push(node);
    const label = nodes.label[node];
    if (label >= 0 && (parent < 0 || nodes.label[parent] < 0))
      branches.set(label, [...(branches.get(label) ?? []), node]);
  });
  const tops = new Map();
  for (const [label, own] of [...branches].sort((a, b) => a[0] - b[0])) {
    tops.set(label, own.length === 1 ? own[0] : children.length);
    if (own.length === 1) continue;
    children.push(own);
    nodes.label.push(label);
    nodes.size.push(own.reduce((sum, node) => sum + nodes.size[node], 0));
    nodes.terms.push(own.map((node) => nodes.terms[node].split(" · ")[0]).join(" · "));
    nodes.exemplars.push(own.slice(0, 3).map((node) => nodes.exemplars[node][0]));
  }
  children.forEach((own) => own.sort((a, b) => nodes.size[b] - nodes.size[a]));

  const opened = new Set(), ticked = new Set(), typedNames = new Map();
  let fromRoot = false, listed = PAGE, pinned = null, matches = null;

  const isTop = (node) => tops.get(nodes.label[node]) === node;
  const nameOf = (node) =>
    isTop(node) ? typedNames.get(nodes.label[node]) ?? data.names[nodes.label[node]] ?? "" : "";
  const titleOf = (node) =>
    isTop(node) ? `${nodes.label[node]}` : `node ${nodes.id[node]}`;
  const colourOf = (node) =>
    data.palette[isTop(node) ? data.colours[nodes.label[node]] : node % data.palette.length];
  const exemplarsOf = (node) =>
    nodes.exemplars[node].filter((at) => at >= 0).map((at) => data.exemplars[at]);
  const starts = () => (fromRoot ? [0] : [...tops.values()]);

  // Calls visit(node, its first closed node at or above it, or null) for all under `from`.
  function walk(from, visit) {
    const stack = from.map((node) => [node, null]);
    while (stack.length) {
      const [node, above] = stack.pop();
      const closed = above ?? (opened.has(node) ? null : node);
      visit(node, closed);
      for (const child of children[node]) stack.push([child, closed]);
    }
  }

  function command() {
    const quoted = (word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);
    const forks = new Map(), unopened = new Map(), merges = new Map(), words = [];
    const add = (table, key, value) => table.get(key)?.push(value) ?? table.set(key, [value]);
    walk(starts(), (node, closed) => {
      const label = nodes.label[node];
      if (label < 0) return;
      if (closed === null) add(forks, label, node);
      else if (closed === node && children[node].length) add(unopened, label, node);
      else if (nodes.label[closed] < 0 && branches.get(label).includes(node)) add(merges, closed, label);
    });
    for (const [label, own] of [...forks].sort((a, b) => a[0] - b[0])) {
      // Forks are in the order of their children, and a count opens the first so many.
      const order = (node) => Math.min(...children[node]);
      const last = Math.max(...own.map(order));
      const inOrder = !data.merged[label] && (unopened.get(label) ?? []).every((n) => order(n) > last);
      const ids = own.flatMap((node) => (node < real ? nodes.id[node] : data.merged[label]));
      words.push("--split", inOrder ? `${label}:${own.length + 1}` : `${label}@${ids.sort((a, b) => a - b)}`);
    }
    for (const labels of [...merges.values(), [...ticked].filter((label) => !forks.has(label))])
      if (new Set(labels).size > 1) words.push("--merge", `${[...new Set(labels)].sort((a, b) => a - b)}`);
    for (const [label, name] of typedNames)
      if (name !== (data.names[label] ?? "")) words.push("--name", `${label}=${name}`);
    return words.length ? `${data.command} ${words.map(quoted).join(" ")}` : "";
  }

  function showCommand() {
    byId("command").textContent = command() || "Open, tick or name clusters, and the edit command for that appears here.";
  }

  function description(node) {
    const share = (100 * nodes.size[node]) / data.rows;
    const stability = node < real ? `, stability ${(nodes.stability[node] / 100).toFixed(2)}` : ", merged";
    const figures = `${nodes.size[node].toLocaleString("en")} rows, ${+share.toPrecision(2)}%${stability}`;
    const swatch = element("i", "");
    swatch.style.background = colourOf(node);
    const head = element("div", "head", swatch, element("b", "", titleOf(node)), element("small", "", figures));
    const found = exemplarsOf(node);
    const examples = found.some(([, text]) => text)
      ? found.map(([id, text]) => Object.assign(element("div", "example", element("small", "", id), " ", element("q", "", text)), { title: text }))
      : [element("small", "example", found.map(([id]) => id).join(", "))];
    return element("div", "about", head, element("div", "words", nodes.terms[node]), ...examples);
  }

  function controls(label) {
    const name = Object.assign(element("input", "name"), { placeholder: "name", ariaLabel: `name of cluster ${label}` });
    name.value = nameOf(tops.get(label));
    name.oninput = () => (typedNames.set(label, name.value), showCommand(), drawSoon());
    const tick = Object.assign(element("input", ""), { type: "checkbox", checked: ticked.has(label) });
    tick.onchange = () => (tick.checked ? ticked.add(label) : ticked.delete(label), showCommand());
    return [name, element("label", "", tick, " merge")];
  }

  function branch(node) {
    const toggle = element("button", "toggle"), about = description(node), below = element("ul", "");
    if (isTop(node)) about.firstChild.append(...controls(nodes.label[node]));
    const show = () => {
      toggle.textContent = !children[node].length ? "·" : opened.has(node) ? "▾" : "▸";
      toggle.ariaExpanded = opened.has(node);
      below.replaceChildren(...(opened.has(node) ? children[node].map(branch) : []));
    };
    toggle.disabled = !children[node].length;
    toggle.title = !toggle.disabled ? "open or close" : nodes.deeper[node] ? "finer parts need edit --split" : "a leaf";
    toggle.onclick = () => (opened.delete(node) || opened.add(node), show(), showCommand(), drawSoon());
    show();
    const item = element("li", "", element("div", "node", toggle, about), below);
    item.dataset.node = node;
    return item;
  }

  function reveal(node) {
    const label = nodes.label[node];
    fromRoot = byId("from-root").checked ||= label < 0;
    for (let at = node; at < real && at > 0 && (fromRoot || !isTop(at)); ) {
      at = fromRoot || nodes.label[nodes.parent[at]] >= 0 ? nodes.parent[at] : tops.get(label);
      opened.add(at);
    }
    [pinned, matches, byId("search").value] = [tops.get(label) ?? null, null, ""];
    showTree();
    const item = byId("tree").querySelector(`[data-node="${node}"]`);
    item?.classList.add("found");
    if (item) byId("tree").scrollTop += item.getBoundingClientRect().top - byId("tree").getBoundingClientRect().top - 40;
  }

  function match(node) {
    const button = Object.assign(element("button", "toggle", "↗"), { title: "show in the tree", onclick: () => reveal(node) });
    const about = description(node), label = nodes.label[node];
    about.firstChild.append(element("small", "", isTop(node) ? nameOf(node) : label < 0 ? "above the clusters" : `in cluster ${label}`));
    return element("li", "", element("div", "node", button, about));
  }

  function showTree() {
    const first = pinned === null || fromRoot ? [] : [pinned];
    const all = matches ?? [...first, ...starts().filter((node) => !first.includes(node))];
    const more = element("button", "more", `Show more (${listed} of ${all.length.toLocaleString("en")})`);
    more.onclick = () => ((listed *= 4), showTree());
    const items = element("ul", "", ...all.slice(0, listed).map(matches ? match : branch));
    byId("tree").replaceChildren(all.length ? items : "Nothing matches.", ...(all.length > listed ? [more] : []));
    showCommand();
    drawSoon();
  }

  let texts = null;
  function search() {
    const wanted = byId("search").value.toLowerCase().split(/\s+/).filter(Boolean);
    texts ??= children.map((_, node) => `${nodes.terms[node]} ${exemplarsOf(node).flat().join(" ")}`.toLowerCase());
    // By number or name, then by words, then by exemplars; and clusters before other nodes.
    const rank = (node) => {
      const has = (text) => wanted.every((word) => text.includes(word));
      if (titleOf(node) === wanted.join(" ") || has(nameOf(node).toLowerCase())) return 1;
      return has(texts[node]) ? 2 + 2 * !has(nodes.terms[node].toLowerCase()) + !isTop(node) : 0;
    };
    const found = wanted.length ? children.map((_, node) => [rank(node), node]).filter(([r]) => r) : null;
    matches = found?.sort((a, b) => a[0] - b[0] || nodes.size[b[1]] - nodes.size[a[1]]).map(([, node]) => node) ?? null;
    listed = PAGE;
    showTree();
    byId("tree").scrollTop = 0;
  }

  const plot = byId("map");
  const webgl = map.x.length > 5000 && document.createElement("canvas").getContext("webgl");
  const config = { responsive: true, displaylogo: false, scrollZoom: true, modeBarButtons: [["zoom2d", "pan2d", "resetScale2d"]] };
  let groups = new Map(), timer = 0;

  function caption(node) {
    const words = nameOf(node) || nodes.terms[node].split(" · ").slice(0, 2).join(" ");
    const whole = isTop(node) ? `${nodes.label[node]} ${words}`.trim() : words || titleOf(node);
    return whole.length > LABEL_LENGTH ? `${whole.slice(0, LABEL_LENGTH - 1)}…` : whole;
  }

  // Of the largest groups in view, as many as have room. Each stands at its most central dot.
  // They are elements of the page, since WebGL's dots would cover Plotly's own texts.
  function showLabels() {
    const { xaxis, yaxis, margin } = plot.layout, [[left, right], [low, high]] = [xaxis.range, yaxis.range];
    const [width, height] = [plot.clientWidth - margin.l - margin.r, plot.clientHeight - margin.t - margin.b];
    const pixel = (dot) => [((map.x[dot] - left) / (right - left)) * width, ((high - map.y[dot]) / (high - low)) * height];
    const placed = [];
    for (const [node, dots] of groups) {
      const points = dots.map(pixel).filter(([x, y]) => x >= 0 && x <= width && y >= 0 && y <= height);
      if (!points.length) continue;
      const [mx, my] = [0, 1].map((side) => points.map((p) => p[side]).sort((a, b) => a - b)[points.length >> 1]);
      const off = ([x, y]) => Math.hypot(x - mx, y - my);
      const [x, y] = points.reduce((a, b) => (off(b) < off(a) ? b : a));
      const text = caption(node), reach = 4 * text.length + 6;
      const label = { text, reach, y, x: Math.min(Math.max(x, reach), width - reach) };
      const clear = (other) => Math.abs(other.y - y) > 22 || Math.abs(other.x - label.x) > other.reach + reach;
      if (placed.every(clear) && placed.push(label) === MOST_LABELS) break;
    }
    byId("labels").replaceChildren(...placed.map(({ text, x, y }) => {
      const label = element("span", "", text);
      Object.assign(label.style, { left: `${margin.l + x}px`, top: `${margin.t + y}px` });
      return label;
    }));
  }

  function draw() {
    const shown = [], lit = new Set();
    walk(starts(), (node, closed) => (shown[node] = closed ?? node));
    const matching = matches?.filter((node) => nodes.label[node] >= 0) ?? [];
    for (const stack = [...matching]; stack.length; ) {
      const node = stack.pop();
      if (!lit.has(node)) lit.add(node), stack.push(...children[node]);
    }
    const byColour = new Map([[data.grey, []]]), found = new Map();
    map.node.forEach((own, dot) => {
      const node = own < 0 || (matches && !lit.has(own)) ? -1 : shown[own];
      const colour = node < 0 ? data.grey : colourOf(node);
      byColour.get(colour)?.push(dot) ?? byColour.set(colour, [dot]);
      if (node >= 0) found.get(node)?.push(dot) ?? found.set(node, [dot]);
    });
    groups = new Map([...found].sort((a, b) => nodes.size[b[0]] - nodes.size[a[0]]));
    const hint = (node) => (node === undefined ? "noise" : escaped(`${titleOf(node)} ${nameOf(node)} ${nodes.terms[node]}`));
    const traces = [...byColour].map(([color, dots]) => ({
      type: webgl ? "scattergl" : "scatter", mode: "markers", hoverinfo: "text", marker: { color, size: 5, opacity: 0.65 },
      x: dots.map((dot) => map.x[dot]), y: dots.map((dot) => map.y[dot]),
      customdata: dots.map((dot) => shown[map.node[dot]]), text: dots.map((dot) => hint(shown[map.node[dot]])),
    }));
    return Plotly.react(plot, traces, plot.layout ?? layout, config).then(showLabels);
  }

  function drawSoon() {
    clearTimeout(timer);
    timer = setTimeout(draw, PAUSE_MS);
  }

  // A stray row far out would squeeze the rest into a corner.
  function axis(values, name) {
    const rising = [...values].sort((a, b) => a - b), cut = Math.floor(rising.length / 1000);
    const [low, high] = [rising[cut], rising[rising.length - 1 - cut]];
    const margin = 0.07 * (high - low) || Math.abs(low) / 10 || 1;
    return { visible: Boolean(name), title: { text: escaped(name) }, range: [low - margin, high + margin], zeroline: false };
  }
  const layout = {
    xaxis: axis(map.x, map.axes[0]), yaxis: axis(map.y, map.axes[1]), dragmode: "pan", hovermode: "closest",
    showlegend: false, margin: { l: map.axes[1] ? 76 : 4, r: 4, t: 4, b: map.axes[0] ? 50 : 4 },
  };

  if (data.command) {
    byId("search").oninput = search;
    byId("from-root").onchange = () => ((fromRoot = byId("from-root").checked), showTree());
    showTree();
    clearTimeout(timer);
  }
  draw().then(() => {
    plot.on("plotly_relayouting", () => byId("labels").replaceChildren());
    plot.on("plotly_relayout", showLabels);
    plot.on("plotly_click", ({ points: [{ customdata }] }) => data.command && customdata >= 0 && reveal(customdata));
  });

  const charts = new IntersectionObserver((entries) => {
    for (const { target } of entries.filter((entry) => entry.isIntersecting)) {
      charts.unobserve(target);
      const spec = JSON.parse(target.firstChild.textContent);
      const style = { margin: { l: 64, r: 10, t: 10, b: 44 }, legend: { orientation: "h", y: 1.14 } };
      Plotly.newPlot(target, spec.data, { ...style, ...spec.layout }, { responsive: true, displayModeBar: false });
    }
  });
  document.querySelectorAll(".chart").forEach((chart) => charts.observe(chart));
})();
