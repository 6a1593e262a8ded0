// From a click or a drag on a sentence to the words that it means.

const DRAG_PIXELS = 5;
const LETTER_PIXELS = 14;

/** Calls `dragged(start, end, oddity)` as a drag covers words, and `clicked(element)` after a press without one.
 * `oddity` is "outside" if the drag reaches the sentences around `text`, and "part" if it covers only part of a word. */
export function followPointer(area, text, { dragged, clicked }) {
  let pressed = null;
  area.addEventListener("pointerdown", (event) => {
    if (event.button !== 0) return;
    pressed = { event, place: placeOf(event, text), moved: false };
    area.setPointerCapture(event.pointerId);
  });
  area.addEventListener("pointermove", (event) => {
    if (!pressed) return;
    const [across, down] = ["pageX", "pageY"].map((axis) => Math.abs(event[axis] - pressed.event[axis]));
    const scrolling = event.pointerType === "touch" && down > across;
    pressed.moved ||= !scrolling && Math.hypot(across, down) > DRAG_PIXELS;
    if (!pressed.moved) return;
    const [first, last] = [pressed.place, placeOf(event, text)].sort((a, b) => a.at - b.at);
    const part = first.before > LETTER_PIXELS || last.after > LETTER_PIXELS;
    dragged(Math.floor(first.at), Math.ceil(last.at), first.outside || last.outside ? "outside" : part ? "part" : null);
  });
  area.addEventListener("pointerup", (event) => {
    if (pressed && !pressed.moved) clicked(pressed.event.target, event);
    pressed = null;
  });
  area.addEventListener("pointercancel", () => (pressed = null));
}

/** `at` is a whole number between words, and has a fraction within one. There, `before` and `after` are in pixels. */
function placeOf({ clientX: x, clientY: y }, text) {
  const words = [...text.querySelectorAll("[data-word]")];
  const context = document.elementFromPoint(x, y)?.closest(".context");
  if (context) return { at: context.nextElementSibling === text ? 0 : words.length, outside: true };
  const away = ({ box }) => 1000 * Math.max(0, box.top - y, y - box.bottom) + Math.max(0, box.left - x, x - box.right);
  const boxes = words.flatMap((word, number) => [...word.getClientRects()].map((box) => ({ number, box })));
  const { number, box } = boxes.reduce((nearest, each) => (away(each) < away(nearest) ? each : nearest));
  const before = getComputedStyle(text).direction === "rtl" ? box.right - x : x - box.left;
  const after = box.width - before;
  // The outermost pixels of a word count as the gap beside it.
  if (Math.min(before, after) < Math.min(2, box.width / 4)) return { at: before < after ? number : number + 1 };
  return { at: number + before / box.width, before, after };
}
