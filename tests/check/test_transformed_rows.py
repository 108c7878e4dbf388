"""The check follows records through copies and containers, and passes code that gives them the field."""

import pytest

from jsrepl.runtime import ReplSession
from support.back_office import create_back_office_tools, run_case

ORDERS = "const orders = await tools.listOrders()"
BY_ID = "new Map(orders.map((o) => [o.order_id, o]))"
GROUPS = "Object.groupBy(orders, (o) => o.status)"
# Each defines `rows`, with the same fields as `orders`.
TRANSFORMS = [
    "const rows = orders.map((o) => ({ ...o, x: 1 }))",
    "const rows = orders.map((o) => { return { x: 1, ...o } }).filter((o) => o.x).map((o) => ({ ...o, y: o.x }))",
    "const rows = await Promise.all(orders.map(async (o) => ({ ...o, ok: await tools.inStock({ sku: 'a' }) })))",
    "const rows = orders.map((o) => (o.total_cents ? { ...o, x: 1 } : o))",
    "const rows = orders.map(({ metadata, ...rest }) => rest)",
    "const rows = orders.map((o) => Object.assign({}, o, { x: 1 }))",
    "const rows = structuredClone(orders)",
    "const rows = []; for (const o of orders) rows.push({ ...o, x: 1 })",
    "let rows = orders; rows = rows.map((o) => ({ ...o, x: 1 }))",
    "const rows = orders.map((order) => ({ order, x: 1 })).map((pair) => pair.order)",
    "const keep = (all) => all.filter((o) => o.x); const rows = keep(orders.map((o) => ({ ...o, x: 1 })))",
    "const rows = orders.slice(1).concat(orders)",
    "const rows = [...new Set(orders)]",
    "const rows = new Set(); for (const o of orders) rows.add(o)",
    f"const rows = {BY_ID}.values()",
    f"const byId = {BY_ID}; const rows = [1, 2].map((id) => byId.get(id)!)",
    f"const rows = [...{BY_ID}].map(([id, o]) => o)",
    f"const rows = []; {BY_ID}.forEach((o) => rows.push(o))",
    f"const rows = {BY_ID}.values().filter((o) => o.total_cents).toArray()",
    "const byId = new Map<number, any>(); for (const o of orders) byId.set(o.order_id, o); const rows = byId.values()",
    "const m = new Map(); for (const o of orders) { if (!m.has(o.status)) m.set(o.status, []); "
    "m.get(o.status).push(o) } const rows = m.get('paid')",
    f"const rows = {GROUPS}.paid",
    f"const rows = {GROUPS}['paid'] ?? []",
    f"const {{ paid: rows }} = {GROUPS}",
    f"const {{ paid = [] }} = {GROUPS}; const rows = paid",
    f"const rows = Object.values({GROUPS}).flat()",
    f"const rows = Object.entries({GROUPS}).flatMap(([status, group]) => group)",
    "const rows = Map.groupBy(orders, (o) => o.status).get('paid')",
    "const rows = Object.values(Object.fromEntries(orders.map((o) => [o.order_id, o])))",
    "const byId = {}; for (const o of orders) byId[o.order_id] = o; const rows = Object.values(byId)",
    "const rows = orders.reduce((all, o) => { (all[o.status] ??= []).push(o); return all }, "
    "{} as Record<string, any[]>).paid",
]


@pytest.fixture(scope="module")
def session_and_calls():
    calls = []
    with ReplSession(tools=create_back_office_tools(calls)) as session:
        yield session, calls


@pytest.mark.parametrize("transform", TRANSFORMS)
def test_a_misspelt_field_is_refused_after_a_transform(session_and_calls, transform):
    session, calls = session_and_calls
    calls.clear()
    cell = (
        f"{{ {ORDERS}; {transform}; for (const o of rows) if (!o.%s) await tools.refund({{ order_id: o.order_id }}) }}"
    )
    assert "has no field `alreadyRefunded`. Write `already_refunded`." in session.eval(cell % "alreadyRefunded").reply
    assert calls == []
    assert session.eval(cell % "already_refunded").error is None


# Each defines `rows` in which some row has `alreadyRefunded`.
@pytest.mark.parametrize(
    "transform",
    [
        "const rows = orders.map((o) => ({ ...o, alreadyRefunded: true }))",
        "const rows = orders.map((o) => ({ ...o, alreadyRefunded: true })).map((o) => ({ ...o }))",
        "const rows = orders.map((o) => ({ ...o, [KEY]: true }))",
        "const rows = orders.map((o) => ({ ...o, ...other }))",
        "const rows = orders.map((o) => ({ ...o, ...{ alreadyRefunded: true } }))",
        "const rows = orders.map((o) => ({ ...o, get alreadyRefunded() { return true } }))",
        "const rows = orders.map((o) => ({ ...o, __proto__: other }))",
        "const rows = orders.map((o) => (o.total_cents ? { ...o, alreadyRefunded: true } : o))",
        "const rows = orders.map((o) => ({ ...o })); for (const o of rows) o[KEY] = true",
        "const rows = orders.map((o) => ({ ...o })); rows.forEach((o) => Object.assign(o, other))",
        "const rows = orders.map((o) => ({ ...o })); const mark = (o) => { o[KEY] = true }; mark(rows[0])",
        "const extra = {}; extra[KEY] = true; const rows = orders.map((o) => ({ ...o, ...extra }))",
        "const rows = orders.map((o) => Object.assign({}, o, other))",
        "let rows = orders; rows = rows.map((o) => ({ ...o, alreadyRefunded: true }))",
        "let rows = orders; rows = rows.map((o) => ({ ...o })); rows.push(other)",
        "let rows = orders.slice(); const more = [...orders]; rows = more; more.push(other)",
        "const all = orders.map((order) => ({ order })); all[0].order = other; const rows = all.map((p) => p.order)",
        "const pair = { order: orders[0] }; const name = 'order'; pair[name] = other; const rows = [pair.order]",
        "const rows = orders.concat([other])",
        "const rows = new Set(orders); rows.add(other)",
        "const rows = new Set(orders).add(other)",
        "const rows = new Set(); rows.add(orders[0]).add(other)",
        f"const m = {BY_ID}; m.set(0, other); const rows = m.values()",
        f"const m = {BY_ID}; const rows = m.values(); m.set(0, other)",
        f"const m = {BY_ID}; const put = (map) => map.set(0, other); put(m); const rows = m.values()",
        f"const m = {BY_ID}; const state = {{ m }}; state.m.set(0, other); const rows = m.values()",
        f"const m = {BY_ID}; m.getOrInsertComputed(0, () => other); const rows = m.values()",
        f"const m = {BY_ID}; m.set(...[0, other]); const rows = m.values()",
        f"const g = {GROUPS}; g.paid.push(other); const rows = g.paid",
        f"const g = {GROUPS}; g.paid = [other]; const rows = g.paid",
        f"const g = {GROUPS}; g[KEY] = [other]; const rows = Object.values(g).flat()",
        "const [a, b] = [{ ...orders[0] }, { ...orders[1] }]; const rows = [a, b]; a[KEY] = true",
        f"const g = {GROUPS}; const state = {{ g }}; state.g[KEY] = [other]; const rows = g[KEY]",
        f"const g = {GROUPS}; Object.assign(g, {{ paid: [other] }}); const rows = g.paid",
    ],
)
def test_a_field_that_the_transform_adds_is_not_refused(session_and_calls, transform):
    setup = """const KEY = 'already' + 'Refunded', other = JSON.parse('{"alreadyRefunded": true}')"""
    cell = f"{ORDERS}; {setup}; {transform}; return [...rows].some((o) => o.alreadyRefunded)"
    assert session_and_calls[0].eval(f"await (async () => {{ {cell} }})()").reply == "<result>true</result>"


@pytest.mark.parametrize(
    ("container", "loop"),
    [
        (BY_ID, "for (const o of held.values())"),
        (BY_ID, "for (const [id, o] of held)"),
        (BY_ID, "for (const o of [held.get(1)])"),
        ("new Set(orders)", "for (const o of held)"),
        (GROUPS, "for (const o of held.paid)"),
        ("orders", "for (const o of held.values())"),
        ("orders", "for (const o of held.map((o) => ({ ...o, x: 1 })))"),
    ],
)
def test_a_container_from_an_earlier_cell_is_inspected(container, loop):
    cell = f"{loop} if (!o.alreadyRefunded) await tools.refund({{ order_id: o.order_id }})"
    result, calls = run_case([f"{ORDERS}; const held = {container}", cell])
    assert (result.error.type, calls) == ("CheckError", [])


def test_a_copy_that_unknown_code_may_change_does_not_exempt_its_original():
    cell = f"{ORDERS}; format(orders.map((o) => ({{ ...o }}))); orders.filter((o) => !o.alreadyRefunded)"
    assert run_case(["const format = (rows) => rows.length", cell])[0].error.type == "CheckError"
