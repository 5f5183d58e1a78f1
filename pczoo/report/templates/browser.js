// The user's text reaches the page only through textContent, or through escapeForChart.
(() => {
  "use strict";
  const $ = (id) => document.getElementById(id);
  const data = JSON.parse($("browser-data").textContent);
  const topics = data.topics.map((topic, number) => ({ ...topic, number }));
  const searchable = (text) => text.normalize("NFKC").toLowerCase();
  const searchWords = data.words.map(searchable);
  const MOST_MATCHES = 8;
  const CHART = { displayModeBar: false, responsive: true };
  let order = topics;
  let chosen = null;

  function element(tag, text = "", className = "") {
    return Object.assign(document.createElement(tag), { textContent: text, className });
  }
  const escapeForChart = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
  const shorten = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);
  // A part of the prediction can stray just outside 0 to 1, where topics cancel.
  const percent = (share) => `${(100 * Math.min(Math.max(share, 0), 1)).toFixed(1)}%`;
  const figure = (value) => (value === null ? "" : String(Number(value.toPrecision(3))));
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
    if (!data.observed) return element(tag, (mean > 0 ? "+" : "") + figure(mean), "number");
    const [lower, upper] = [found.lower[number], found.upper[number]];
    const side = lower > found.overall ? "higher" : upper < found.overall ? "lower" : "";
    return element(tag, `${figure(mean)} (${figure(lower)} to ${figure(upper)})`, `number ${side}`);
  }

  function drawList() {
    const keys = {
      prevalence: (topic) => -topic.prevalence,
      outcome: (topic) => -outcome().mean[topic.number],
      number: (topic) => topic.number,
    };
    const key = keys[$("sort").value];
    order = [...topics].sort((a, b) => key(a) - key(b));
    $("topics").replaceChildren(...order.map((topic) => {
      const row = element("div");
      row.id = `topic-${topic.number}`;
      row.setAttribute("role", "option");
      row.onclick = () => choose(topic);
      const words = element("span", caption(topic));
      if (topic.flags) words.prepend(element("span", "flagged", "tag"));
      if (topic.planted) words.prepend(element("span", "planted", "tag"));
      row.append(element("b", topic.number), words, element("span", percent(topic.prevalence), "number"));
      if (outcome()) row.append(outcomeCell("span", outcome(), topic.number));
      return row;
    }));
    drawSummary();
    choose(chosen ?? order[0]);
  }

  function drawSummary() {
    const planted = topics.filter((topic) => topic.planted);
    const parts = [`${topics.length} topics, each with its prevalence`];
    if (outcome() && data.observed) {
      parts.push(` and the outcome (${data.units}) where it is, with a 95% interval. Overall that is ${figure(outcome().overall)}`);
    } else if (outcome()) {
      parts.push(` and the change in the predicted outcome (${data.units}) where it is`);
    }
    if (planted.length && planted[0].carried !== null) {
      const carried = planted.reduce((sum, topic) => sum + topic.carried, 0);
      parts.push(`. ${planted.length} were planted as the words of a label and are not themes: they carry ${percent(carried)} of the prediction`);
    }
    if (data.themes_alone) parts.push(`. ${data.themes_alone}`);
    $("summary").textContent = `${parts.join("")}.`;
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

  function drawOutcomes() {
    if (!data.outcomes.length) return;
    const table = element("table");
    const headings = data.observed ? ["Outcome", "Where this topic is (95% interval)", "Overall"] : ["Outcome", "Change where this topic is"];
    table.createTHead().insertRow().append(...headings.map((text, column) => element("th", text, column ? "number" : "")));
    const body = table.createTBody();
    for (const found of data.outcomes) {
      const row = body.insertRow();
      row.append(element("td", found.label), outcomeCell("td", found, chosen.number));
      if (data.observed) row.append(element("td", figure(found.overall), "number"));
    }
    $("topic-outcomes").className = "scroll";
    $("topic-outcomes").replaceChildren(table);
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
      topic.planted ? "Planted as the words of a label, so not a theme" : "A theme",
      `${percent(topic.prevalence)} of an average document`,
      topic.carried === null ? "" : `carries ${percent(topic.carried)} of the prediction`,
      topic.flags,
    ].filter(Boolean).join(" · ");
    $("documents").replaceChildren(...topic.documents.map(({ id, share, text }) => {
      const excerpt = element("p", text);
      excerpt.prepend(element("b", `${id} (${percent(share)}) `));
      return excerpt;
    }));
    drawBars();
    drawOutcomes();
    drawMap();
  }

  function search() {
    const wanted = searchable($("search").value.trim());
    const found = wanted ? searchWords.flatMap((word, number) => (word.includes(wanted) ? [number] : [])) : [];
    found.sort((a, b) => searchWords[a].length - searchWords[b].length);
    const rows = found.slice(0, MOST_MATCHES).map((word) => {
      const row = element("div");
      row.append(element("b", data.words[word]), " comes from");
      const homes = data.homes[word];  // a topic, then the percentage of the word that it gives
      for (let place = 0; place < homes.length && (!place || homes[place + 1]); place += 2) {
        const button = element("button", `topic ${homes[place]}: ${homes[place + 1]}%`);
        button.onclick = () => choose(topics[homes[place]]);
        row.append(button);
      }
      return row;
    });
    if (found.length > MOST_MATCHES) rows.push(element("div", `and ${found.length - MOST_MATCHES} more words`, "note"));
    if (wanted && !found.length) rows.push(element("div", "No word has that in it.", "note"));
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
  $("search").onkeydown = (event) => event.key === "Enter" && $("matches").querySelector("button")?.click();
  $("relevance").oninput = drawBars;
  $("sort").onchange = $("outcome").onchange = drawList;
  $("outcome").append(...data.outcomes.map((found) => element("option", found.label)));
  if (!data.outcomes.length) {
    $("outcome-control").hidden = true;
    $("sort").querySelector("[value=outcome]").remove();
  }
  drawList();
  $("map").on("plotly_click", (event) => choose(topics[event.points[0].pointIndex]));
})();
