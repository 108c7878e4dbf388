// AbortController and AbortSignal. A signal aborts once, and those that follow it have aborted before any listener runs.

const { registerSerializable, registerPart } = require("state/library-state");
const { Event, EventTarget, hasListeners } = require("web/event-target");
const { createCodedError, publish, createTypeError } = require("web/web-class");

const INTERNAL = Symbol("internal");
let abort;
let isUnused;
let signalOf;

class AbortSignal extends EventTarget {
  #aborted = false;
  #reason;
  #followers = [];
  #onabort = null;
  #callOnabort = (event) => this.#onabort?.(event);

  constructor(key) {
    if (key !== INTERNAL)
      throw createCodedError(TypeError, "ERR_ILLEGAL_CONSTRUCTOR", "Write new AbortController().signal.");
    super();
  }

  static {
    isUnused = (signal) => !(signal.#aborted || signal.#followers.length || signal.#onabort || hasListeners(signal));
    abort = (first, reason = new DOMException("This operation was aborted", "AbortError")) => {
      const reached = [first];
      const changed = [];
      for (const signal of reached) {
        if (signal.#aborted) continue;
        signal.#aborted = true;
        signal.#reason = reason;
        changed.push(signal);
        for (const follower of signal.#followers.splice(0)) reached.push(follower);
      }
      for (const signal of changed) signal.dispatchEvent(new Event("abort"));
      return first;
    };
  }

  static abort(reason) {
    return abort(new AbortSignal(INTERNAL), reason);
  }

  static timeout(ms) {
    if (typeof ms !== "number" || !(ms >= 0)) throw createTypeError("The delay", "a number of milliseconds", ms);
    const signal = new AbortSignal(INTERNAL);
    const expire = () => abort(signal, new DOMException("The operation was aborted due to timeout", "TimeoutError"));
    require("host/timers").setBackgroundTimeout(expire, ms);
    return signal;
  }

  static any(signals) {
    const sources = [...signals];
    if (!sources.every((source) => source instanceof AbortSignal)) {
      throw createTypeError("The argument of AbortSignal.any", "an array of signals", signals);
    }
    const aborted = sources.find((source) => source.#aborted);
    if (aborted) return AbortSignal.abort(aborted.#reason);
    const signal = new AbortSignal(INTERNAL);
    for (const source of sources) source.#followers.push(signal);
    return signal;
  }

  get aborted() {
    return this.#aborted;
  }

  get reason() {
    return this.#reason;
  }

  get onabort() {
    return this.#onabort;
  }

  set onabort(handler) {
    this.#onabort = typeof handler === "function" ? handler : null;
    this.addEventListener("abort", this.#callOnabort);
  }

  throwIfAborted() {
    if (this.#aborted) throw this.#reason;
  }
}

class AbortController {
  #signal = registerPart(new AbortSignal(INTERNAL), this, "signal");

  static {
    signalOf = (controller) => controller.#signal;
  }

  get signal() {
    return this.#signal;
  }

  abort(reason) {
    abort(this.#signal, reason);
  }
}

exports.AbortSignal = publish(AbortSignal, ["aborted"]);
exports.AbortController = publish(AbortController, ["signal"]);
// A kept controller's signal has this prototype, even if no cell has named the class.
require("state/intrinsics").adopt("AbortSignal", AbortSignal);
registerSerializable("AbortController", AbortController, {
  save: (controller) => (isUnused(signalOf(controller)) ? [] : undefined),
  load: () => new AbortController(),
});
