// The user's text reaches the page only through textContent, or through escapeForChart.
(() => {
  "use strict";
  const $ = (id) => document.getElementById(id);
  const data = JSON.parse($("browser-data").textContent);
  const topics = data.topics.map((topic, number) => ({ ...topic, number }));
  const MOST_MATCHES = 8;
  const FIRST_OUTCOMES = 5;
  const EXCERPT = 400;
  const CHART = { displayModeBar: false, responsive: true };
  const sorting = { by: "prevalence", descending: true };
  let order = topics;
  let chosen = null;

  function element(tag, text = "", className = "") {
    return Object.assign(document.createElement(tag), { textContent: text, className });
  }
  const escapeForChart = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
  const shorten = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);
  // A part of the prediction can stray just outside 0 to 1, where topics cancel.
  const percent = (share) => `${(100 * Math.min(Math.max(share, 0), 1)).toFixed(1)}%`;
  // The width of an interval sets the digits, so that a year is not rounded to its century.
  const figure = (value, width) => value.toFixed(Math.min(Math.max(1 - Math.floor(Math.log10(width || 0.1)), 0), 8)).replace("-", "−");
  const spread = (found) => Math.max(...found.mean) - Math.min(...found.mean);
  const usualWidth = (found) => found.upper.map((upper, number) => upper - found.lower[number]).filter(Boolean).sort((a, b) => a - b).find((_, place, all) => place >= all.length / 2 - 0.5);
  const outcome = () => data.outcomes[$("outcome").selectedIndex];

  function leadingWords(topic, weight, count) {
    const relevance = ([, inTopic, overall]) => Math.log(inTopic) - (1 - weight) * Math.log(overall);
    return [...topic.bars].sort((a, b) => relevance(b) - relevance(a)).slice(0, count);
  }

  function caption(topic) {
    return topic.name || leadingWords(topic, 0.6, 6).map(([word]) => data.words[word]).join(", ");
  }

  function outcomeCell(tag, found, number) {
    const mean = found.mean[number];
    if (!data.observed) return element(tag, (mean > 0 ? "+" : "") + figure(mean, spread(found) / 4), "number");
    const [lower, upper] = [found.lower[number], found.upper[number]];
    if (lower === null) return element(tag, `${figure(mean, spread(found))} (no interval)`, "number");
    const side = lower > found.overall ? "higher" : upper < found.overall ? "lower" : "";
    const [middle, low, high] = [mean, lower, upper].map((value) => figure(value, usualWidth(found)));
    const mark = { higher: "▴ ", lower: "▾ " }[side] ?? "";
    return element(tag, `${mark}${middle} (${low} to ${high})`, `number ${side}`);
  }

  function drawList() {
    const key = (topic) => (sorting.by === "outcome" ? outcome().mean[topic.number] : topic[sorting.by]);
    order = [...topics].sort((a, b) => (sorting.descending ? key(b) - key(a) : key(a) - key(b)));
    for (const button of $("headings").children) {
      const isUsed = button.dataset.sort === sorting.by;
      button.textContent = button.textContent.replace(/ [↓↑]$/, "") + (isUsed ? (sorting.descending ? " ↓" : " ↑") : "");
      button.setAttribute("aria-pressed", isUsed);
    }
    $("topics").replaceChildren(...order.map((topic) => {
      const row = element("div");
      row.id = `topic-${topic.number}`;
      row.setAttribute("role", "option");
      row.onclick = () => reveal(topic);
      const words = element("span", caption(topic), "words");
      if (topic.flags) words.prepend(element("span", "flagged", "tag"));
      if (topic.planted) words.prepend(element("span", `planted ${shorten(topic.planted, 28)}`, "tag"));
      row.append(element("b", topic.number), element("span", percent(topic.prevalence), "number"));
      if (outcome()) row.append(outcomeCell("span", outcome(), topic.number));
      row.append(words);
      return row;
    }));
    drawSummary();
    choose(chosen ?? order[0]);
  }

  function drawSummary() {
    const planted = topics.filter((topic) => topic.planted);
    const parts = [`${topics.length} topics, each with its share of an average document`];
    const found = outcome();
    if (found && data.observed) {
      parts.push(`, and the observed outcome “${found.label}” where the topic is (${data.units}), with a 95% interval. Overall that is ${figure(found.overall, spread(found) / 4)}, and ▴ or ▾ marks an interval above or below it`);
      const reasons = new Set(found.reason.filter(Boolean));
      if (reasons.size) parts.push(`. Where there is no interval, ${[...reasons].join("; or ")}`);
    } else if (found) {
      parts.push(`, and the change in the predicted outcome “${found.label}” where the topic is (${data.units})`);
    }
    if (planted.length) {
      parts.push(`. ${planted.length === 1 ? "One was" : `${planted.length} were`} planted as the words of a label: such a topic is no theme`);
      const carried = planted.reduce((sum, topic) => sum + topic.carried, 0);
      if (planted[0].carried !== null) parts.push(`. Planted topics carry ${percent(carried)} of the prediction`);
    }
    if (data.themes_alone) parts.push(`. ${data.themes_alone}`);
    $("summary").textContent = `${parts.join("")}.`;
    $("map-note").textContent = `Like topics lie together, and area is share.${planted.length ? " Diamonds are planted." : ""}${found ? " Orange is a higher outcome, and blue a lower." : ""}`;
  }

  function drawMap() {
    const shifts = topics.map((topic) => (outcome() ? outcome().mean[topic.number] - outcome().overall : 0));
    const widest = Math.max(...shifts.map(Math.abs), 1e-9);
    const largest = Math.max(...topics.map((topic) => topic.prevalence));
    const hidden = { visible: false, fixedrange: true };
    return Plotly.react("map", [{
      type: "scatter",
      mode: topics.length > 60 ? "markers" : "markers+text",
      x: topics.map((topic) => topic.place[0]),
      y: topics.map((topic) => topic.place[1]),
      text: topics.map((topic) => topic.number),
      hovertext: topics.map((topic) => escapeForChart(`${topic.number}: ${shorten(caption(topic), 60)}`)),
      hoverinfo: "text",
      marker: {
        size: topics.map((topic) => Math.max(9, 44 * Math.sqrt(topic.prevalence / largest) * Math.min(1, 6 / Math.sqrt(topics.length)))),
        symbol: topics.map((topic) => (topic.planted ? "diamond" : "circle")),
        color: shifts, cmin: -widest, cmax: widest, opacity: 0.8,
        colorscale: [[0, "#5b9bd5"], [0.5, "#eeeeee"], [1, "#ed8b3a"]],
        line: { color: topics.map((topic) => (topic === chosen ? "#000" : "#999")), width: topics.map((topic) => (topic === chosen ? 3 : 1)) },
      },
    }], { height: 300, margin: { l: 4, r: 4, t: 4, b: 4 }, xaxis: hidden, yaxis: hidden, hovermode: "closest" }, CHART);
  }

  function drawBars() {
    const weight = Number($("relevance").value);
    $("relevance-value").textContent = weight.toFixed(1);
    const bars = leadingWords(chosen, weight, data.bars);
    const words = bars.map(([word]) => data.words[word]);
    const room = Math.max(14, Math.floor($("bars").clientWidth / 13));
    const trace = (name, column, color, width) => ({
      type: "bar", orientation: "h", name, width, marker: { color },
      x: bars.map((bar) => bar[column]), y: bars.map((_, place) => place),
      hovertext: words.map(escapeForChart), hoverinfo: "text+x",
    });
    $("bars").setAttribute("aria-label", `Leading words: ${words.join(", ")}`);
    Plotly.react("bars", [trace("in this topic", 1, "#5b9bd5", 0.8), trace("in all documents", 2, "#444", 0.25)], {
      height: 70 + 19 * bars.length, barmode: "overlay", margin: { l: 4, r: 12, t: 4, b: 30 },
      legend: { orientation: "h", y: 1, yanchor: "bottom" },
      xaxis: { tickformat: "~%", fixedrange: true },
      yaxis: {
        range: [bars.length - 0.5, -0.5], automargin: true, fixedrange: true, ticklabelstandoff: 4,
        tickvals: bars.map((_, place) => place), ticktext: words.map((word) => escapeForChart(shorten(word, room))),
      },
    }, CHART);
  }

  function drawOutcomes(count = FIRST_OUTCOMES) {
    if (!data.outcomes.length) return;
    const table = element("table");
    const headings = data.observed ? ["Outcome", "Where this topic is (95% interval)", "Overall"] : ["Outcome", "Change where this topic is"];
    table.createTHead().insertRow().append(...headings.map((text, column) => element("th", text, column ? "number" : "")));
    const rise = (found) => found.mean[chosen.number] - found.overall;
    const body = table.createTBody();
    for (const found of [...data.outcomes].sort((a, b) => rise(b) - rise(a)).slice(0, count)) {
      const row = body.insertRow();
      row.append(element("td", found.label), outcomeCell("td", found, chosen.number));
      if (data.observed) row.append(element("td", figure(found.overall, spread(found) / 4), "number"));
    }
    $("topic-outcomes").replaceChildren(table);
    if (data.outcomes.length <= FIRST_OUTCOMES) return;
    const isShort = count === FIRST_OUTCOMES;
    const more = element("button", isShort ? `Show all ${data.outcomes.length} outcomes` : "Show only the most raised");
    more.onclick = () => {
      drawOutcomes(isShort ? Infinity : FIRST_OUTCOMES);
      $("topic-outcomes").querySelector("button").focus();
    };
    $("topic-outcomes").append(more);
  }

  function excerpt({ id, share, text }) {
    const [paragraph, shown] = [element("p"), element("span", shorten(text, EXCERPT))];
    paragraph.append(element("b", `${id} (${percent(share)}) `), shown);
    if (text.length <= EXCERPT) return paragraph;
    const more = element("button", "Read on");
    more.onclick = () => {
      const isShort = more.textContent === "Read on";
      [shown.textContent, more.textContent] = isShort ? [text, "Show less"] : [shorten(text, EXCERPT), "Read on"];
    };
    paragraph.append(" ", more);
    return paragraph;
  }

  // On a narrow screen the topic is shown below the list, so a tap must bring it into view.
  function reveal(topic) {
    choose(topic);
    if ($("back").offsetParent) $("detail").scrollIntoView();
  }

  function choose(topic) {
    chosen = topic;
    const list = $("topics");
    const row = $(`topic-${topic.number}`);
    for (const other of list.children) other.setAttribute("aria-selected", other === row);
    list.setAttribute("aria-activedescendant", row.id);
    list.scrollTop = Math.min(row.offsetTop, Math.max(list.scrollTop, row.offsetTop + row.offsetHeight - list.clientHeight));
    $("topic-title").textContent = `Topic ${topic.number}${topic.name ? `: ${topic.name}` : ""}`;
    $("topic-facts").textContent = [
      topic.planted ? `Planted ${topic.planted}, so not a theme` : "A theme",
      `${percent(topic.prevalence)} of an average document`,
      topic.carried === null ? "" : `carries ${percent(topic.carried)} of the prediction`,
      topic.flags,
    ].filter(Boolean).join(" · ");
    $("documents").replaceChildren(...topic.documents.map(excerpt));
    drawBars();
    drawOutcomes();
    drawMap();
  }

  // The words of a query, by the rules that made the model's own.
  const spelled = (text) => {
    const plain = text.normalize("NFKC").replace(/\p{Default_Ignorable_Code_Point}/gu, "").replace(/[’ʼ]/g, "'");
    return data.rules.lowercase ? plain.toLowerCase() : plain;
  };
  const searchWords = data.words.map((word, number) => spelled(`${word}${data.codes[number] ?? ""}`));
  const containing = (wanted, adjust = (word) => word) => searchWords.flatMap((word, number) => (adjust(word).includes(wanted) ? [number] : []))
    .sort((a, b) => searchWords[a].length - searchWords[b].length);

  function search() {
    const query = spelled($("search").value.trim());
    const parts = [...new Intl.Segmenter("und", { granularity: "word" }).segment(query)].filter((part) => part.isWordLike).map((part) => part.segment);
    const stopped = parts.filter((part) => data.rules.stop_words.includes(part.toLowerCase()));
    const kept = parts.filter((part) => !stopped.includes(part));
    const tries = [
      () => containing(query),
      () => containing(query.toLowerCase(), (word) => word.toLowerCase()),
      () => (kept.length ? containing(kept.join(" ")) : []),
      () => kept.map((part) => searchWords.indexOf(part)).filter((number) => number >= 0),
    ];
    const found = query ? tries.reduce((result, attempt) => (result.length ? result : attempt()), []) : [];
    const rows = found.slice(0, MOST_MATCHES).map((word) => {
      const row = element("div");
      row.append(element("b", data.words[word]), " comes from");
      const homes = data.homes[word];  // a topic, then the percentage of the word that it gives
      for (let place = 0; place < homes.length && (!place || homes[place + 1]); place += 2) {
        const button = element("button", `topic ${homes[place]}: ${homes[place + 1]}%`);
        button.onclick = () => reveal(topics[homes[place]]);
        row.append(button);
      }
      return row;
    });
    if (found.length > MOST_MATCHES) rows.push(element("div", `and ${found.length - MOST_MATCHES} more words`, "note"));
    if (stopped.length) rows.unshift(element("div", `Left out as a stop word: ${stopped.join(", ")}.`, "note"));
    if (query && !found.length && !stopped.length) rows.push(element("div", "No word has that in it.", "note"));
    $("matches").replaceChildren(...rows);
  }

  $("topics").onkeydown = (event) => {
    const place = order.indexOf(chosen);
    const next = { ArrowDown: place + 1, ArrowUp: place - 1, Home: 0, End: order.length - 1 }[event.key];
    if (next === undefined) return;
    event.preventDefault();
    choose(order[next] ?? chosen);
  };
  $("search").oninput = search;
  $("search").addEventListener("keydown", (event) => {
    if (event.key === "Enter") $("matches").querySelector("button")?.click();
  });
  $("relevance").oninput = drawBars;
  $("back").onclick = () => {
    $("list").scrollIntoView();
    $("topics").focus({ preventScroll: true });
  };
  for (const button of $("headings").children) {
    button.onclick = () => {
      const by = button.dataset.sort;
      Object.assign(sorting, { by, descending: sorting.by === by ? !sorting.descending : by !== "number" });
      chosen = null;
      drawList();
    };
  }
  $("outcome").onchange = () => {
    Object.assign(sorting, { by: "outcome", descending: true });
    chosen = null;
    drawList();
  };
  $("outcome").append(...data.outcomes.map((found) => element("option", shorten(found.label, 60))));
  $("outcome-control").hidden = data.outcomes.length < 2;
  if (!data.outcomes.length) $("headings").lastElementChild.remove();
  drawList();
  $("map").on("plotly_click", (event) => reveal(topics[event.points[0].pointIndex]));
  // After Back, a browser may put earlier values into the controls without any event.
  addEventListener("pageshow", () => setTimeout(() => {
    drawList();
    search();
  }));
})();
