"""What the check refuses, what it then says, and that a refusal changes nothing."""

import pytest

from jsrepl.runtime import ReplSession
from support.back_office import create_back_office_tools, run_case

ORDERS = "const orders = await tools.listOrders()"
FIELD = "has no field `alreadyRefunded`. Write `already_refunded`."
NO_AWAIT = "not its value. Put `await` before the call."
NO_ALL = "Put it in `await Promise.all(…)`."
PROMISES = "const all = [1, 2].map((id) => tools.getOrder({ order_id: id }))"


@pytest.mark.parametrize(
    ("cell", "advice"),
    [
        ("await tools.list_orders()", "Did you mean tools.listOrders?"),
        ("if (Date.now()) await tools.notifyAll()", "tools.notifyAll is not available. Available: tools.listOrders"),
        ("try { await tools.sendMail({}) } catch {}", "Did you mean tools.sendEmail?"),
        ("await tools.refund({ order_id: 1, dryRun: true })", "Unknown key `dryRun`. Did you mean `dry_run`?"),
        ("const dryRun = true; try { await tools.refund({ ...{}, dryRun }) } catch {}", "`dry_run`"),
        (
            "await tools.sendEmail({ attachments: [{ fileName: 'a' }] })",
            "in `attachments[0]`. Did you mean `file_name`",
        ),
        ("await tools.charge({ method: { kind: 'card', bank_name: 'N' } })", "Unknown key `bank_name`"),
        ("const args = { orderId: 1 }; await tools.refund(args)", "`order_id`"),
        ("await tools.searchTickets({ filters: { state: 'open' } })", 'must be one of "new", "closed"; got "open"'),
        ("await tools.setPriority({ ticket_id: 1, priority: 4 })", "must be one of 1, 2, 3; got 4"),
        ("let total = 0; for (const n of [1]) totl += n", "`totl` is not defined. Did you mean `total`?"),
        ("let total = 0; if (Date.now()) totl++", "Did you mean `total`?"),
        ("const done = []; try { await tools.listOrders(); doen.push(1) } catch {}", "Did you mean `done`?"),
        ("try { const found = 1 } catch {} found", "It is declared in another block"),
        ("results = []", "Neither this cell nor an earlier one declares it."),
        ("await listOrders()", "Write `tools.listOrders`."),
        ("await tools.refund({ order_id: 1, dry_run: True })", "Did you mean `true`?"),
        ("function report() { return summary } report()", "`summary` is not defined"),
        ("tools.listOrders().length", NO_AWAIT),
        ("const { items } = tools.searchTickets()", NO_AWAIT),
        ("for (const o of tools.listOrders());", NO_AWAIT),
        ("const ok = tools.inStock({ sku: 'a' }); if (ok) 1", NO_AWAIT),
        ("['a'].filter(async (sku) => await tools.inStock({ sku }))", NO_AWAIT),
        ("`${tools.sendEmail({ to: 'a' })}`", NO_AWAIT),
        ("JSON.stringify(tools.listOrders())", NO_AWAIT),
        ("await tools.sendEmail({ to: tools.getCustomer({ customer_id: 'c1' }) })", NO_AWAIT),
        ("async function load() { return tools.listOrders() } load()[0]", "the promise of `load(…)`"),
        (f"{PROMISES}; (await all).map((o) => o.status)", NO_AWAIT),
        (f"{PROMISES}; all.join()", NO_ALL),
        (f"{ORDERS}; orders.filter((o) => !o.alreadyRefunded)", FIELD),
        (f"{ORDERS}; orders[0]['alreadyRefunded']", FIELD),
        (f"{ORDERS}; for (const {{ alreadyRefunded }} of orders.slice(1));", FIELD),
        (f"{ORDERS}; for (const o of orders) if (o.alreadyRefunded || o.total_cents > 1) continue", FIELD),
        (f"{ORDERS}; const due = (o: any) => !o.alreadyRefunded; orders.some(due)", FIELD),
        (f"{ORDERS}; orders[0].line_items.map((item) => item.quantiy)", "Write `quantity`."),
        (f"{ORDERS}; orders.at(-1).shipping_address?.postalCode", "Write `postal_code`."),
        (f"{ORDERS}; orders.map((o) => o.refunded)", "Write `already_refunded`."),
        ("Object.values(await tools.stockLevels()).map((s) => s.onHand)", "Write `on_hand`."),
        ("(await tools.getPayment({ order_id: 1 })).bankName", "Write `bank_name`."),
    ],
)
def test_a_mistake_is_refused_before_any_call(cell, advice):
    result, calls = run_case([f"await tools.refund({{ order_id: 1 }});\n{cell}"])
    assert (result.error.type, result.error.line, calls) == ("CheckError", 2, [])
    assert advice in result.error.message


def test_the_reply_lists_every_finding_and_says_that_nothing_ran():
    cell = f"""{ORDERS};
for (const o of orders.filter((o) => !o.alreadyRefunded)) {{
  await tools.refund({{ order_id: o.order_id, dryRun: true }});
}}"""
    assert run_case([cell])[0].reply == (
        '<error type="CheckError">Nothing ran: no call was made, and no variable changed. '
        "Fix these and send the whole cell again.\n"
        f"line 2: The result of `tools.listOrders(…)[]` {FIELD}\n"
        "line 3: tools.refund: Unknown key `dryRun`. Did you mean `dry_run`?\n"
        "    at cell:2:41\n"
        "for (const o of orders.filter((o) => !o.alreadyRefunded)) {\n"
        "                                        ^</error>"
    )


@pytest.mark.parametrize("engine", ["process", "inline", "wasm"])
def test_variables_of_earlier_cells_are_checked_by_what_they_hold(engine):
    slip = "for (const o of orders) if (!o.alreadyRefunded) await tools.refund({ order_id: o.order_id })"
    result, calls = run_case([ORDERS, slip], engine=engine)
    assert (result.error.type, calls) == ("CheckError", [])
    assert f"`orders[]` {FIELD}" in result.error.message


def test_a_cell_that_calls_through_an_earlier_function_is_checked():
    helpers = "const pay = (id) => tools.refund({ order_id: id }); const desk = { settle: (id) => pay(id) }"
    result, calls = run_case([helpers, "await desk.settle(1); summary"])
    assert (result.error.type, calls) == ("CheckError", [])


@pytest.mark.parametrize("cell", ["summary", "double(2) + summary"])
def test_a_cell_that_cannot_make_calls_just_runs(cell):
    assert run_case(["const double = (n) => 2 * n", cell])[0].error.type == "ReferenceError"


def test_a_refusal_leaves_no_trace_and_holds_after_a_restore():
    tools = create_back_office_tools([])
    with ReplSession(tools=tools) as session:
        session.eval(f"{ORDERS}; let reads = 0; const spy = [{{ get a_b() {{ return ++reads }} }}]; globalThis.id = 1")
        saved = session.to_json()
        slip = "const mark = spy[0].a_b.c; await tools.getOrder({ order_id: id }); orders[0].orderId"
        assert session.eval(slip).error.type == "CheckError"
        assert session.to_json() == saved
        assert session.eval("[reads, typeof mark]").value == [0, "undefined"]
    with ReplSession.from_json(saved, tools=tools) as restored:
        assert restored.eval(slip).error.message.splitlines()[1:] == [
            "line 1: `orders[]` has no field `orderId`. Write `order_id`."
        ]


def test_patched_built_ins_do_not_run_during_the_check():
    patch = """globalThis.runs = 0;
        for (const owner of [Array.prototype, Set.prototype, String.prototype, JSON])
          for (const key of ["map", "filter", "push", "every", "forEach", "slice", "add", "has", "match", "toJSON"])
            Object.defineProperty(owner, key, { value() { runs++; throw 1 }, configurable: true })"""
    with ReplSession(tools=create_back_office_tools([])) as session:
        session.eval(f"{ORDERS}; const f = () => tools.listOrders(); {patch}")
        before = session.eval("runs").text
        assert "Write `order_id`" in session.eval("await f(); orders[0].orderId").reply
        assert session.eval("runs").text == before


def test_many_findings_are_cut_short():
    cell = "await tools.listOrders();\n" + "\n".join(f"missing{n};" for n in range(5000))
    assert len(run_case([cell])[0].error.message.splitlines()) == 22


@pytest.mark.parametrize(
    "expression",
    [
        "[" * 600 + "]" * 600,
        " + ".join(["1"] * 2000),
        "(() => { const a0 = {};"
        + "".join(f"const a{n + 1} = {{ l: a{n}, r: a{n} }};" for n in range(60))
        + "return 1 })()",
    ],
    ids=["nested", "chained", "shared"],
)
def test_a_tangled_cell_still_runs(expression):
    result, calls = run_case([f"const value = {expression}; await tools.listOrders(); 1"])
    assert (result.text, len(calls)) == ("1", 1)
