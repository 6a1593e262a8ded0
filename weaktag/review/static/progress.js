// What the server's state says: how good the tagger is, what to do next, the training, and the finished tagger.

import { button, byId, counted, h, percent, redraw, say, svg } from "./dom.js";

const POOR_F1 = 0.5;
const NOUNS = { sentence: "sentence", scoring: "scoring sentence", term: "term" };

export function drawState(state, { retry, measure }) {
  const { work, answers, progress, finished } = state;
  document.title = `${state.name} · weaktag review`;
  say(byId("name"), state.name);
  say(byId("files-error"), work.errors.files && `${work.errors.files} Saved answers are safe, and weaktag keeps trying.`);
  redraw(byId("score"), [progress, answers, state.can_measure, state.measuring], () => score(state, measure));
  say(byId("advice"), advice(state));
  redraw(byId("work"), [work, state.unlearnt, state.rounds, state.can_train], () => training(state, retry));
  redraw(byId("notices"), state.notices, () => state.notices.map((notice) => h("p", { class: "quiet" }, notice)));
  redraw(byId("outcome"), [work.job === "round" || work, work.errors, progress, finished], () => outcome(state));
  byId("train").disabled = work.job === "finish" || !state.can_train;
  say(byId("train"), finished ? "Train it again" : "Train the tagger");
}

function score({ progress, answers, can_measure: canMeasure, measuring }, measure) {
  if (!progress?.points.length) {
    const given = Object.entries(NOUNS).filter(([kind]) => answers[kind]).map(([kind, noun]) => counted(answers[kind], noun));
    const told = given.length ? `You have answered ${new Intl.ListFormat("en").format(given)}.` : "You have given no answer yet.";
    const waiting = `F1 appears once the scoring sentences have ${progress?.least_entities} entities. They have ${progress?.entities}.`;
    return [
      h("p", {}, canMeasure && measuring ? waiting : told),
      canMeasure && button(measuring ? "Stop measuring" : "Measure the tagger", null, measure, { title: "Random sentences give its F1" }),
    ];
  }
  const { f1, interval: [low, high] } = progress.points.at(-1);
  return [
    h("p", { class: "figure" }, h("b", {}, percent(f1)), h("span", { class: "quiet" }, `F1, likely ${percent(low)} to ${percent(high)}`)),
    h("p", { class: "quiet" }, `On the ${counted(answers.scoring, "scoring sentence")} that you have checked.`),
    plot(progress.points),
  ];
}

function advice({ progress, finished }) {
  if (!progress) return "Answer the first sentences.";
  return progress.done && finished?.current ? "Use the tagger, with the commands under Finish." : progress.advice;
}

function plot(points) {
  const [width, height, left, right, top, bottom] = [280, 150, 28, 12, 8, 34];
  const most = Math.max(10, Math.ceil(points.at(-1).sentences / 10) * 10);
  const lowest = Math.min(0.8, Math.floor(Math.min(...points.map((it) => it.interval[0])) * 5) / 5);
  const x = (sentences) => left + ((width - left - right) * sentences) / most;
  const y = (f1) => top + ((height - top - bottom) * (1 - f1)) / (1 - lowest);
  const line = (value) => points.map((it) => `${x(it.sentences)},${y(value(it))}`);
  const label = (text, attributes) => svg("text", { "text-anchor": "middle", ...attributes }, String(text));
  return svg(
    "svg",
    { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": "F1 against the sentences learnt from" },
    [lowest, (lowest + 1) / 2, 1].map((f1) => [
      svg("line", { class: "grid", x1: left, x2: width - right, y1: y(f1), y2: y(f1) }),
      label(percent(f1), { x: left - 6, y: y(f1) + 4, "text-anchor": "end" }),
    ]),
    [0, most / 2, most].map((sentences) => label(sentences, { x: x(sentences), y: height - bottom + 15 })),
    label("sentences learnt from", { x: x(most / 2), y: height - 3 }),
    svg("polygon", { class: "band", points: [...line((it) => it.interval[1]), ...line((it) => it.interval[0]).reverse()].join(" ") }),
    svg("polyline", { class: "curve", points: line((it) => it.f1).join(" ") }),
    points.map((it) => svg("circle", { cx: x(it.sentences), cy: y(it.f1), r: 2.5 }, svg("title", {}, `${percent(it.f1, 1)} after ${it.sentences}`))),
  );
}

const bar = (name, { activity, share }) => [h("p", {}, name), h("progress", { value: activity === "preparing" ? null : share, "aria-label": name })];

function training({ work, unlearnt, rounds, can_train: canTrain }, retry) {
  if (work.job === "read") return bar("Reading the rest of the text. Go on meanwhile.", work);
  if (work.job === "round") return bar(`${work.activity === "features" ? "Studying the text" : "Learning"}. Go on meanwhile.`, work);
  if (work.job) return h("p", {}, "Working on the full tagger. Go on meanwhile.");
  if (work.errors.round) return [h("p", { class: "problem" }, `Training failed. ${work.errors.round}`), button("Try again", null, retry)];
  if (!canTrain) return h("p", {}, "The tagger starts learning once you have marked a few entities.");
  return h("p", {}, unlearnt || !rounds ? "The tagger learns after every few answers." : "The tagger is up to date with your answers.");
}

function outcome({ work, progress, finished, folder }) {
  const paragraph = (kind, text) => (text ? h("p", { class: kind }, text) : null);
  if (work.job === "finish") return bar(work.minutes ? `Training, for up to about ${work.minutes} minutes.` : "Training.", work);
  const failure = paragraph("problem", work.errors.finish && `The tagger was not trained. ${work.errors.finish}`);
  if (!finished) return [failure, paragraph("notice", progress?.shortage)];
  const { dev, test } = finished.f1;
  const poor = (test ?? dev) < POOR_F1 && "The tagger still makes many mistakes. Answer more sentences under Review, and train it again.";
  const unscored = "The tagger is trained, but there are too few scoring sentences to say how good it is. Look at Try it, or start the review with --test.";
  const doubt = finished.current ? progress?.shortage || poor : "There is a tagger, but the answers, the input or the settings have changed since. Train it again.";
  return [
    failure,
    doubt ? paragraph("notice", doubt) : (test ?? dev) === undefined ? h("p", {}, unscored) : paragraph("success", "The tagger is ready."),
    !doubt && finished.warnings.map((warning) => paragraph("notice", warning)),
    work.job === "score" ? bar("Scoring it on the test set.", work) : paragraph("problem", work.errors.score),
    test !== undefined && h("p", {}, `F1 on the test set is ${percent(test, 1)}.`),
    dev !== undefined && h("p", {}, `F1 on the scoring sentences is ${percent(dev, 1)}. They are from the training text, so new text may score lower.`),
    dev !== undefined && Number.isInteger(progress?.labelled) && h("p", {}, `Your labels alone have ${progress.labelled} of the ${progress.entities} entities in them.`),
    h("pre", {}, `weaktag tag ${folder} new.txt\nweaktag export ${folder} -o exported`),
  ];
}
