// The state of one evaluation of a decorated class, in the order of steps that tsc's output follows.
// This file is joined into one line, so comments take whole lines. It names no global, as a cell may redeclare any.
// biome-ignore lint/correctness/noUnusedVariables: lowered classes call it.
function $repl$decorators(className) {
  const objects = {}.constructor;
  const symbols = objects.getOwnPropertySymbols([].constructor.prototype)[0].constructor;
  const placeholder = symbols();
  const members = [];
  const initializers = { instance: [], static: [], class: [] };
  let classDecorators;
  let original;
  let decorated;
  let metadata;

  const check = (value, what) => {
    if (typeof value !== "function") {
      throw new TypeError(`${what} must be a function. Decorators here are standard ones: (value, context) => ...`);
    }
    return value;
  };
  const run = (functions, receiver) => {
    for (const initializer of functions) initializer.call(receiver);
  };
  const toKey = (value) => (typeof value === "symbol" ? value : `${value}`);

  const callEach = (decorators, context, added, current, accept) => {
    for (let i = decorators.length - 1; i >= 0; i--) {
      let isDone = false;
      const addInitializer = (initializer) => {
        if (isDone) throw new TypeError("An initializer cannot be added after its decorator has returned");
        added.push(check(initializer, "An initializer"));
      };
      const result = check(decorators[i], "A decorator")(current(), { ...context, metadata, addInitializer });
      isDone = true;
      if (result !== void 0) accept(result);
    }
  };

  const accessOf = ({ kind, key, privateAccess }) => {
    const { has, get, set } = privateAccess ?? {
      has: (object) => key in object,
      get: (object) => object[key],
      set: (object, value) => {
        object[key] = value;
      },
    };
    if (kind === "setter") return { has, set };
    return kind === "method" || kind === "getter" ? { has, get } : { has, get, set };
  };

  const decorateMember = (member) => {
    const { kind, key, isStatic, privateAccess } = member;
    const home = isStatic ? original : original.prototype;
    const descriptor = kind === "field" ? {} : objects.getOwnPropertyDescriptor(home, key);
    const part = { method: "value", getter: "get", setter: "set" }[kind];
    const context = { kind, name: member.name, static: isStatic, private: !!privateAccess, access: accessOf(member) };
    const added = part ? initializers[isStatic ? "static" : "instance"] : member.added;
    const current = () => (kind === "accessor" ? { get: descriptor.get, set: descriptor.set } : descriptor[part]);
    if (privateAccess && part) {
      const prefix = part === "value" ? "" : `${part} `;
      objects.defineProperty(descriptor[part], "name", { value: prefix + member.name });
    }
    callEach(member.decorators, context, added, current, (result) => {
      if (part) {
        descriptor[part] = check(result, "A decorator's result");
      } else if (kind === "field") {
        member.transforms.unshift(check(result, "A field decorator's result"));
      } else {
        if (typeof result !== "object" || result === null) {
          throw new TypeError("An accessor decorator's result must be an object: { get, set, init }");
        }
        if (result.get !== void 0) descriptor.get = check(result.get, "`get`");
        if (result.set !== void 0) descriptor.set = check(result.set, "`set`");
        if (result.init !== void 0) member.transforms.unshift(check(result.init, "`init`"));
      }
    });
    member.descriptor = descriptor;
    if (kind === "field") return;
    if (privateAccess) delete home[key];
    else objects.defineProperty(home, key, descriptor);
  };

  return {
    decorate(decorators) {
      classDecorators = decorators;
    },
    add(kind, isStatic, decorators, written, privateAccess) {
      const name = toKey(written);
      const key = privateAccess ? symbols() : name;
      members.push({ kind, isStatic: !!isStatic, decorators, name, key, privateAccess, transforms: [], added: [] });
      return placeholder;
    },
    setKey(index, value) {
      members[index].name = members[index].key = toKey(value);
      return members[index].key;
    },
    key: (index) => members[index].key,
    member: (index) => members[index].descriptor,
    original: () => original,
    apply(target) {
      original = decorated = target;
      delete target[placeholder];
      if (typeof objects.getOwnPropertyDescriptor(target, "name").value === "string") {
        objects.defineProperty(target, "name", { value: className });
      }
      if (symbols.metadata) metadata = objects.create(objects.getPrototypeOf(target)[symbols.metadata] ?? null);
      const turn = (member) => (member.kind === "field" ? 2 : 0) + (member.isStatic ? 0 : 1);
      for (const member of [...members].sort((a, b) => turn(a) - turn(b))) decorateMember(member);
      const replace = (result) => {
        decorated = check(result, "A class decorator's result");
      };
      callEach(classDecorators, { kind: "class", name: className }, initializers.class, () => decorated, replace);
      if (metadata) {
        const descriptor = { value: metadata, enumerable: true, configurable: true, writable: true };
        objects.defineProperty(decorated, symbols.metadata, descriptor);
      }
      run(initializers.static, decorated);
      return decorated;
    },
    start: (instance) => run(initializers.instance, instance),
    init: (index, receiver, value) => members[index].transforms.reduce((v, step) => step.call(receiver, v), value),
    ready: (index, receiver) => run(members[index].added, receiver),
    finish: () => run(initializers.class, decorated),
  };
}
