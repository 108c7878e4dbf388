// Remembers what reflection cannot show: the parts of proxies and bound functions, and objects that were given another
// kind's prototype. Compaction refuses a state that reaches one of the last.

const safe = require("core/safe");

const PROTOTYPE_CHANGED = { isProxy: false };
const REVOCABLE = { isProxy: true };

// Object -> one of the above, or the target and handler of a proxy.
const hiddenState = safe.weakMap();
const bindings = safe.weakMap();
const { getPrototypeOf } = Object;
const { apply, construct } = Reflect;

// Unobserved, for our own files.
exports.setPrototypeOf = Object.setPrototypeOf;
exports.construct = construct;
exports.isProxy = (value) => hiddenState.get(value)?.isProxy === true;
exports.isOpaque = hiddenState.has.bind(hiddenState);
exports.getProxyParts = (value) => hiddenState.get(value)?.parts;
// The function, and the arguments that `bind` was given.
exports.getBoundParts = (value) => bindings.get(value);

function recordPrototypeChange(object, prototype) {
  if (Object(object) !== object || hiddenState.has(object)) return;
  const old = getPrototypeOf(object);
  // An object that had one of these is of no special kind, so it has nothing to hide.
  const wasOrdinary = old === null || old === Object.prototype || old === Function.prototype;
  if (old !== prototype && !wasOrdinary) hiddenState.set(object, PROTOTYPE_CHANGED);
}

const interceptBefore = (original, observe) =>
  new Proxy(original, {
    apply(target, self, args) {
      observe(self, args);
      return apply(target, self, args);
    },
  });

const interceptAfter = (original, observe) =>
  new Proxy(original, {
    apply(target, self, args) {
      const created = apply(target, self, args);
      observe(created, self, args);
      return created;
    },
  });

exports.install = () => {
  Proxy.revocable = interceptAfter(Proxy.revocable, ({ proxy }) => hiddenState.set(proxy, REVOCABLE));
  globalThis.Proxy = new Proxy(Proxy, {
    construct(target, args) {
      const proxy = construct(target, args);
      hiddenState.set(proxy, { isProxy: true, parts: [args[0], args[1]] });
      return proxy;
    },
  });
  Function.prototype.bind = interceptAfter(Function.prototype.bind, (bound, target, args) =>
    bindings.set(bound, { target, args }),
  );

  for (const owner of [Object, Reflect]) {
    owner.setPrototypeOf = interceptBefore(owner.setPrototypeOf, (_, args) => recordPrototypeChange(args[0], args[1]));
  }
  const { set } = Object.getOwnPropertyDescriptor(Object.prototype, "__proto__");
  Object.defineProperty(Object.prototype, "__proto__", {
    set: interceptBefore(set, (self, args) => recordPrototypeChange(self, args[0])),
  });
  Reflect.construct = interceptAfter(construct, (created, _, args) => {
    if (args.length > 2 && args[0] !== args[2] && !hiddenState.has(created))
      hiddenState.set(created, PROTOTYPE_CHANGED);
  });
};
