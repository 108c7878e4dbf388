// Event and EventTarget as Node has them: one target, with no tree to bubble through.

const { publish, createTypeError } = require("web/web-class");

// Event -> the state that only a dispatch may change.
const dispatches = new WeakMap();

class Event {
  #type;
  #cancelable;
  #defaultPrevented = false;

  constructor(type, options = undefined) {
    if (type === undefined) throw createTypeError("The type of an Event", "a string", type);
    this.#type = `${type}`;
    this.#cancelable = Boolean(options?.cancelable);
    dispatches.set(this, { target: null, currentTarget: null, stopped: false });
  }

  get type() {
    return this.#type;
  }

  get cancelable() {
    return this.#cancelable;
  }

  get defaultPrevented() {
    return this.#defaultPrevented;
  }

  get target() {
    return dispatches.get(this).target;
  }

  get currentTarget() {
    return dispatches.get(this).currentTarget;
  }

  preventDefault() {
    this.#defaultPrevented = this.#cancelable;
  }

  // There is no other target for the event to reach.
  stopPropagation() {}

  stopImmediatePropagation() {
    dispatches.get(this).stopped = true;
  }
}

class EventTarget {
  // Type -> listener -> whether it is for one event only.
  #listeners = new Map();

  static {
    exports.hasListeners = (target) => [...target.#listeners.values()].some((listeners) => listeners.size > 0);
  }

  addEventListener(type, listener, options = undefined) {
    if (listener === null || listener === undefined || options?.signal?.aborted) return;
    if (Object(listener) !== listener) throw createTypeError("A listener", "a function", listener);
    const listeners = this.#listeners.get(`${type}`) ?? new Map();
    this.#listeners.set(`${type}`, listeners);
    if (!listeners.has(listener)) listeners.set(listener, Boolean(options?.once));
    options?.signal?.addEventListener("abort", () => listeners.delete(listener));
  }

  removeEventListener(type, listener) {
    this.#listeners.get(`${type}`)?.delete(listener);
  }

  dispatchEvent(event) {
    const dispatch = dispatches.get(event);
    if (!dispatch) throw createTypeError("What is dispatched", "an Event", event);
    Object.assign(dispatch, { target: this, currentTarget: this, stopped: false });
    const listeners = this.#listeners.get(event.type) ?? [];
    for (const [listener, once] of [...listeners]) {
      if (dispatch.stopped || !listeners.has(listener)) continue;
      if (once) listeners.delete(listener);
      try {
        if (typeof listener === "function") listener.call(this, event);
        else listener.handleEvent(event);
      } catch (error) {
        // As in Node, a listener's error is uncaught: it reaches neither the dispatcher nor the other listeners.
        require("host/timers").queueMicrotask(() => {
          throw error;
        });
      }
    }
    dispatch.currentTarget = null;
    return !event.defaultPrevented;
  }
}

exports.Event = publish(Event, ["type", "defaultPrevented", "cancelable"]);
exports.EventTarget = publish(EventTarget);
