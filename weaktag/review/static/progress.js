// What the server's state says: the plot of F1, the counts, the training and the finished tagger.

import { button, byId, counted, h, percent, redraw, say, svg } from "./dom.js";

const ACTIVITIES = {
  loading: "Preparing",
  features: "Computing the encoder's features",
  voter: "Training on the weak labels",
  correction: "Learning from your terms",
  tuning: "Learning from your sentences",
  final: "Training the final model",
};
const LISTED_TYPES = 5;
const COUNTED_ENTITIES = 10;

export function drawState(state, retry) {
  const { work, answers } = state;
  document.title = `${state.name} · weaktag review`;
  say(byId("name"), state.name);
  say(byId("files-error"), work.errors.files && `${work.errors.files} Saved answers are safe, and weaktag keeps trying.`);
  redraw(byId("score"), state.score, () => score(state.score));
  redraw(byId("counts"), answers, () =>
    Object.entries({ Sentences: answers.sentence, Terms: answers.term, Scoring: answers.scoring, Skipped: answers.skipped })
      .map(([name, count]) => h("div", {}, h("dt", {}, name), h("dd", {}, String(count)))));
  redraw(byId("coverage"), [state.coverage, state.has_model, state.score], () => [coverage(state), counts(state)]);
  redraw(byId("work"), [work, state.unlearnt, state.has_model], () => training(state, retry));
  redraw(byId("notices"), state.notices, () => state.notices.map((notice) => h("p", { class: "notice" }, notice)));
  redraw(byId("outcome"), [work.job === "finish" && work, work.errors.finish, state.finished], () => outcome(state));
  byId("train").disabled = work.job === "finish" || Boolean(state.finished?.current);
  say(byId("train"), state.finished ? "Train it again" : "Train the tagger");
}

function score({ points, message, trend, sentences, entities }) {
  if (!points.length) return h("p", { class: "empty" }, message);
  const { f1, interval: [low, high] } = points.at(-1);
  return [
    h("p", { class: "figure" }, h("b", {}, percent(f1)), h("span", { class: "quiet" }, `F1, likely ${percent(low)} to ${percent(high)}`)),
    plot(points),
    h("p", { class: trend === "flat" ? "notice" : null }, message),
    h("p", { class: "quiet" }, `On ${counted(sentences, "random sentence")} of your text, with ${entities} entities. The band is the 95% interval.`),
  ];
}

function plot(points) {
  const [width, height, left, right, top, bottom] = [280, 150, 28, 12, 8, 34];
  const most = Math.max(10, Math.ceil(points.at(-1).answers / 10) * 10);
  const lowest = Math.min(0.8, Math.floor(Math.min(...points.map((it) => it.interval[0])) * 5) / 5);
  const x = (answers) => left + ((width - left - right) * answers) / most;
  const y = (f1) => top + ((height - top - bottom) * (1 - f1)) / (1 - lowest);
  const line = (value) => points.map((it) => `${x(it.answers)},${y(value(it))}`);
  const label = (text, attributes) => svg("text", { "text-anchor": "middle", ...attributes }, String(text));
  return svg(
    "svg",
    { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": "F1 against the answers learnt from" },
    [lowest, (lowest + 1) / 2, 1].map((f1) => [
      svg("line", { class: "grid", x1: left, x2: width - right, y1: y(f1), y2: y(f1) }),
      label(percent(f1), { x: left - 6, y: y(f1) + 4, "text-anchor": "end" }),
    ]),
    [0, most / 2, most].map((answers) => label(answers, { x: x(answers), y: height - bottom + 15 })),
    label("answers learnt from", { x: x(most / 2), y: height - 3 }),
    svg("polygon", { class: "band", points: [...line((it) => it.interval[1]), ...line((it) => it.interval[0]).reverse()].join(" ") }),
    svg("polyline", { class: "curve", points: line((it) => it.f1).join(" ") }),
    points.map((it) => svg("circle", { cx: x(it.answers), cy: y(it.f1), r: 2.5 }, svg("title", {}, `${percent(it.f1, 1)} after ${it.answers}`))),
  );
}

function coverage(state) {
  if (state.coverage === null) {
    return state.has_model && h("p", { class: "quiet" }, "No type has enough different strings to estimate the labels' coverage.");
  }
  const lowest = Object.entries(state.coverage_by_type).sort((a, b) => a[1] - b[1]).slice(0, LISTED_TYPES);
  const row = ([type, share]) => h("div", { class: "share" }, h("bdi", {}, type), h("progress", { value: share, "aria-label": type }), `${percent(share)}%`);
  return [h("p", {}, `The weak labels cover about ${percent(state.coverage)}% of the entities like them.`), lowest.length > 1 && lowest.map(row)];
}

/** The estimate cannot see entities that are unlike the labelled ones. The scoring sentences can. */
function counts({ coverage, score: { labelled, entities } }) {
  if (entities < COUNTED_ENTITIES) return null;
  return [
    h("p", {}, `Of the ${entities} entities in the scoring sentences, the weak labels have ${labelled}.`),
    labelled / entities < coverage / 2 && h("p", { class: "quiet" }, "That is far below the estimate, which cannot see entities unlike the labelled ones, nor wrong labels."),
  ];
}

function bar({ job, activity, share }) {
  const name = job === "round" && share === 1 ? "Choosing the next questions" : (ACTIVITIES[activity] ?? "Training");
  return [h("p", {}, `${name}…`), h("progress", { value: activity === "loading" ? null : share, "aria-label": name })];
}

function training({ work, unlearnt, has_model: hasModel }, retry) {
  if (work.job) return [bar(work), h("p", { class: "quiet" }, hasModel ? "Go on answering meanwhile." : "Sentences to learn from are chosen once this is done.")];
  if (work.errors.round) return [h("p", { class: "problem" }, `Training failed. ${work.errors.round}`), button("Try again", null, retry)];
  if (!hasModel) return bar({ activity: "loading" });
  return h("p", { class: "quiet" }, unlearnt ? `The next round takes in ${counted(unlearnt, "more answer")}.` : "Up to date with your answers.");
}

function outcome({ work, finished, folder }) {
  if (work.job === "finish") return [bar(work), work.minutes && h("p", { class: "quiet" }, `In all, this takes roughly ${work.minutes} minutes or less.`)];
  const failure = work.errors.finish && h("p", { class: "problem" }, `The tagger was not trained. ${work.errors.finish}`);
  if (!finished) return failure;
  const { dev, test } = finished.f1;
  return [
    failure,
    h("p", { class: finished.current ? "success" : "notice" },
      finished.current ? "The tagger is ready." : "There is a tagger, but the answers, the input or the settings have changed since."),
    finished.warnings.map((warning) => h("p", { class: "notice" }, warning)),
    test !== undefined && h("p", {}, `F1 on the test set is ${percent(test, 1)}.`),
    dev !== undefined && h("p", {}, `F1 on the scoring sentences is ${percent(dev, 1)}. They are from the training text, so new text may score lower.`),
    h("pre", {}, `weaktag tag ${folder} new.txt\nweaktag export ${folder} -o exported`),
    finished.notices.map((message) => h("p", { class: "quiet" }, message)),
  ];
}
