"""Seeded random cells that build up closures, classes and objects, and then use them.

Every cell adds functions of no arguments to the global list `uses`. Each one changes some state and gives what it saw,
so a variable that is wrongly shared, or wrongly apart, soon shows. The few names often hide each other.
"""

import random
import re

NAMES = ["a", "b", "c", "d"]
OPENING = "let a = 1, b = 2, c = 3, d = 4; const uses = [], box = { n: 0 }"

# Each is a statement that adds to `uses`. E is an expression, S more statements, N a name, V a new variable
# and K a class.
KEEPERS = [
    "uses.push(() => E);",
    "uses.push(function () { return E });",
    "uses.push(async () => E);",
    "uses.push(async ({ x = E } = {}) => x);",
    "{ const f = () => E; uses.push(() => [f(), f.name]); }",
    "{ function f() { return E } function g() { return f() } uses.push(g); }",
    "{ let f; f ??= (n) => (n ? f(n - 1) : E); uses.push(() => [f(2), f.name]); }",
    "{ const o = { get x() { return E }, set x(v) { box.n = v + E }, m() { return this.x } };"
    " uses.push(() => (o.x = 1, o.m())); }",
    "{ const o = { n: 0, m() { return () => (this.n += E) } }; uses.push(o.m(), () => o.n); }",
    "uses.push(function (x) { return [this.n++, x, E] }.bind(box, E));",
    "{ function* g() { yield E; yield E } uses.push(() => [...g()]); }",
    "{ const p = Promise.resolve(E), q = Promise.reject(E); q.catch(() => {});"
    " uses.push(async () => [await p, await q.catch((e) => e)]); }",
    "{ const key = {}, w = new WeakMap([[key, E], [box, 0]]);"
    " uses.push(() => [w.get(key), w.set(box, w.get(box) + 1).get(box)]); }",
    "{ const u = new URL('http://h/?n=' + E), q = u.searchParams; uses.push(() => (q.append('m', E), u.href)); }",
    "{ const { format } = new Intl.NumberFormat('de-DE'), y = Buffer.from([E]); uses.push(() => format(++y[0] / 8)); }",
    "{ const p = new Proxy(box, { get: (o, k) => o[k] + E }); uses.push(() => p.n); }",
    "{ const rows = Array.from({ length: 40 }, (_, id) => ({ id, box, tag: 't' + (id % 3), f: () => id + E }));"
    " uses.push(() => [rows[7].f(), rows[9].box === box, rows[8].id++, rows[5].tag]); }",
    "uses.push(() => { S return E });",
    "{ class K { #n = E; static #all = E; id = E; up = () => (this.#n += E); static { box.n++ }"
    " constructor(N = 5) { S this.first = E } #twice() { return 2 * this.#n }"
    " m() { S return [this.#twice(), K.#all++] } peek(N) { S return () => this.#n + E }"
    " *[Symbol.iterator]() { yield this.#n + E } }"
    " class L extends K { #own = E; constructor() { box.n++; super(E) } m() { return [super.m(), this.#own++] } }"
    " const k = new K(), l = new L(); uses.push(k.up, l.up, l.peek(7), () => [k.m(), l.m(), ...k, new L().first]); }",
]
SCOPES = [
    "{ let V = 10; S S }",
    "{ const V = 20; S S }",
    "for (let V = 0, turn = 0; turn < 2; turn++) { S }",
    "for (const V of [30, 31]) { S }",
    "[40, 41].forEach((V) => { S S });",
    "(function () { S if (box) { var V = 50 } S })();",
    "{ const make = ({ V }, ...rest) => { S S }; make({ V: 60 }); make({ V: 61 }); }",
    "try { throw 70 } catch (V) { S S }",
    "switch (1) { case 1: let V = 80; S default: S }",
]
EXPRESSIONS = [
    "N",
    "N + N",
    "N++",
    "(N = N + 2)",
    "box.n++",
    "({ N }).N",
    "((N) => N + 1)(N)",
    "'N'.length",
    "N * 2 + N",
]


class Programs:
    def __init__(self, seed):
        self.random = random.Random(seed)

    def _fill_template(self, fork_server, depth):
        variable = self.random.choice(NAMES)
        fillers = {
            "V": lambda: variable,
            "K": lambda: f"K{depth}",
            "N": lambda: self.random.choice(NAMES),
            "S": lambda: self.statement(depth - 1) if depth > 0 else "",
            # An assignment to a constant must continue failing, and must not end the cell.
            "E": lambda: f"(() => {{ try {{ return {self._create_expression()} }} catch {{ return -1 }} }})()",
        }
        return re.sub(r"\b[VNSEK]\b", lambda match: fillers[match[0]](), fork_server)

    def _create_expression(self):
        return self._fill_template(self.random.choice(EXPRESSIONS), 0)

    def statement(self, depth):
        is_scope = depth > 0 and self.random.random() < 0.6
        return self._fill_template(self.random.choice(SCOPES if is_scope else KEEPERS), depth)

    def use(self):
        """A cell that calls some of what has been kept, and gives the results."""
        picks = [self.random.randrange(10**6) for _ in range(40)]
        return (
            f"const seen = []; for (const n of {picks}) seen.push(await uses[n % uses.length]());"
            "JSON.stringify([seen, a, b, c, d, box, uses.length])"
        )
