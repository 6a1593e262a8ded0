// Undo and redo. Each edit, answer, cancelled change and change of a type is one step.

import { request } from "./api.js";

/** A step has the screen `before` and `after` it. It may have a `line` in the server's log, and functions that `revert`
 * and `apply` what it changed in the page. If the server refuses, the step stays where it was. */
export class Steps {
  done = [];
  undone = [];

  add(step) {
    step.apply?.();
    this.done.push(step);
    this.undone = [];
  }

  /** Gives the screen to show. */
  async undo() {
    const step = this.done.at(-1);
    if (step.line) await request("POST", `undo/${step.line}`);
    step.revert?.();
    this.undone.push(this.done.pop());
    return step.before;
  }

  async redo() {
    const step = this.undone.at(-1);
    if (step.line) await request("POST", `redo/${step.line}`);
    step.apply?.();
    this.done.push(this.undone.pop());
    return step.after;
  }
}
