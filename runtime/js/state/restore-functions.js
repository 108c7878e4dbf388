// Rebuilds functions and classes from their text, inside new scopes that hold the variables which they share.
//
// A snapshot records only which variables each closure has, and how deep each was declared. Closures that share a variable
// were made in one scope, so that is enough to nest them again. A class counts as a scope for the closures that use its
// private names. Each distinct scope and text is compiled once, as a "template", however often it is used:
//
//   () => { let n; return [set, function* () { const made = () => n + k; const [k] = yield made }] }
//
// The generator lets a constant get its value after the function exists, as a cycle needs.
const stacks = require("failures/stacks");
const functions = require("state/functions");
const { activateDormantCode, parseMark } = require("state/marks");
const opaque = require("state/opaque");

const { helpers } = functions;
const { defineProperty, getOwnPropertyDescriptor, getPrototypeOf } = Object;

const DECLARED_NAME = /(function(?:[\s*]|\/\*[^*]*\*\/)+)[\p{ID_Continue}$]+/u;
const BEFORE_TEXT = "const $repl$made=[";

// The parent of every class until it gets its real one. Its constructor gives whichever object is getting its fields.
let receiver;
function PlaceholderParent() {
  return receiver;
}

function getText(source, { form, isClass }, inner) {
  if (isClass) return `${activateDormantCode(source).slice(0, -1)};static{$repl$inner=[${inner}]}}`;
  // As an expression, a declaration would bind its own name.
  if (form === "d") return source.replace(DECLARED_NAME, "$1");
  return form === "m" ? `{${source}}` : source;
}

function buildCode({ names, source, accessor, mark, children }) {
  const inner = [...children.values()].map(buildCode);
  if (names) return `()=>{let ${names};return[[${inner}],$repl=>{[${names}]=$repl}]}`;
  const constants = mark.items.map(({ kind, name }) => (kind === "constant" || kind === "class" ? name : ""));
  return (
    `function*(){${mark.isStrict ? '"use strict";' : ""}let $repl$inner;${BEFORE_TEXT}\n` +
    `${getText(source, mark, inner)}\n][0];const[${constants}]=yield[$repl$inner,$repl$made,${accessor}]}`
  );
}

function compile(root, hasModules) {
  const script = `[${[...root.children.values()].map(buildCode)}]`;
  if (!hasModules) return stacks.evaluateEarlier(script);
  const startLines = script.split("\n").flatMap((line, index) => (line.endsWith(BEFORE_TEXT) ? [index + 2] : []));
  return stacks.evaluateEarlier(script, startLines);
}

// Returns a new instance of the template `key` inside the instance `parent`.
function createInstance(parent, key, makeTemplate) {
  const { children } = parent.template;
  if (!children.has(key)) children.set(key, { ...makeTemplate(), index: children.size, children: new Map() });
  return { parent, template: children.get(key) };
}

// Groups closures such that no two groups share a scope that is yet to be placed.
function buildGroups(closures) {
  const users = new Map();
  for (const closure of closures) {
    for (const { code } of closure.unplaced) (users.get(code) ?? users.set(code, []).get(code)).push(closure);
  }
  const left = new Set(closures);
  const groups = [];
  for (const first of left) {
    const group = [first];
    left.delete(first);
    for (const closure of group) {
      for (const { code } of closure.unplaced) {
        for (const user of users.get(code) ?? []) if (left.delete(user)) group.push(user);
        users.delete(code);
      }
    }
    groups.push(group);
  }
  return groups;
}

exports.createFunctionFactory = (table, decode) => {
  const marks = new Map();
  // By code.
  const closures = new Map();
  const scopes = [];

  function describe([, sourceCode, accessorCode, inModule, { captured }]) {
    const source = decode(sourceCode);
    if (!marks.has(sourceCode)) marks.set(sourceCode, parseMark(source));
    const mark = marks.get(sourceCode);
    const unplaced = mark.items.flatMap((item, index) => {
      const own = { ...item, code: captured[index] };
      return item.kind === "class" ? [own, ...closures.get(own.code).unplaced] : item.kind === "variable" ? [own] : [];
    });
    return { sourceCode, source, accessor: decode(accessorCode), mark, captured, unplaced, inModule };
  }

  function nest(group, position) {
    for (const closure of group.filter(({ unplaced }) => !unplaced.length)) {
      const { sourceCode, source, accessor, mark } = closure;
      closure.instance = { ...createInstance(position, sourceCode, () => ({ source, accessor, mark })), closure };
    }
    for (const members of buildGroups(group.filter(({ unplaced }) => unplaced.length))) {
      const all = members.flatMap(({ unplaced }) => unplaced);
      const depth = all.reduce((minimum, item) => Math.min(minimum, item.depth), Infinity);
      const outermost = new Map(all.filter((item) => item.depth === depth).map((item) => [item.name, item]));
      for (const member of members) member.unplaced = member.unplaced.filter((item) => item.depth > depth);
      const names = [...outermost.keys()].sort();
      const { kind, code } = outermost.get(names[0]);
      const inner =
        kind === "class" ? closures.get(code).instance : createInstance(position, names.join(), () => ({ names }));
      if (kind !== "class") scopes.push([inner, names.map((name) => table[outermost.get(name).code >> 1][1])]);
      nest(members, inner);
    }
  }

  // Evaluates an instance once. Returns [the factories of its children, its closure or the setter of its variables].
  function open(position) {
    if (position.opened) return position.opened;
    const maker = open(position.parent)[0][position.template.index];
    position.opened = position.closure ? create(position.closure, maker) : maker();
    return position.opened;
  }

  function create(closure, maker) {
    const { source, mark, captured, inModule } = closure;
    const self = mark.items.findIndex(({ kind }) => kind === "this");
    closure.unfinished = Reflect.apply(maker, self < 0 ? undefined : decode(captured[self]), []);
    let [inner, created, accessor] = closure.unfinished.next().value;
    if (mark.form === "m") {
      const { value, get, set } = getOwnPropertyDescriptor(created, Reflect.ownKeys(created)[0]);
      created = value ?? get ?? set;
    }
    if (accessor) helpers.f(created, accessor);
    if (mark.isClass || mark.form === "d") functions.setSource(created, source);
    if (inModule) {
      stacks.setLocation(mark.isClass ? functions.getAccessor(created) : created, [decode(inModule[0]), inModule[1]]);
    }
    return [inner, created];
  }

  table.forEach((entry, index) => {
    if (entry[0] === "closure" && typeof entry !== "string") closures.set(2 * index + 1, describe(entry));
  });
  const root = { template: { children: new Map() } };
  nest([...closures.values()], root);
  if (closures.size)
    root.opened = [
      compile(
        root.template,
        [...closures.values()].some(({ inModule }) => inModule),
      ),
    ];
  helpers.quiet.parent = PlaceholderParent;

  return {
    make: (code) => open(closures.get(code).instance)[1],

    // Adds to `object` the private fields of each class, still empty. Only a class with no parent makes the object itself.
    withPrivateFields(object, classes, prototype) {
      receiver = object;
      helpers.quiet.on = true;
      for (const type of classes) {
        PlaceholderParent.prototype = prototype;
        receiver = opaque.construct(type, [], getPrototypeOf(type) === PlaceholderParent ? type : PlaceholderParent);
      }
      PlaceholderParent.prototype = null;
      helpers.quiet.on = false;
      return receiver;
    },

    // Once everything exists, gives variables and constants their values.
    finish() {
      for (const [position, codes] of scopes) position.opened[1](codes.map(decode));
      for (const { unfinished, captured } of closures.values()) unfinished.next(captured.map(decode));
      receiver = helpers.quiet.parent = null;
      closures.clear();
      scopes.length = 0;
    },
  };
};

// A top-level function or class of runtime 1.
exports.restoreTopLevelFunction = (source, baseName) => {
  // A class is built on a placeholder, and gets its real parent with the rest of its contents.
  const shadowedDescriptor = baseName && getOwnPropertyDescriptor(globalThis, baseName);
  if (baseName) defineProperty(globalThis, baseName, { value: class {}, configurable: true });
  const created = stacks.evaluateEarlier(`"use strict";(${source})`);
  if (shadowedDescriptor) defineProperty(globalThis, baseName, shadowedDescriptor);
  else if (baseName) delete globalThis[baseName];
  helpers.top(created, baseName ?? undefined);
  return created;
};
