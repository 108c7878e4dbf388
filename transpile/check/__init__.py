"""Static analysis of a cell: the names that it needs, the calls that it makes, and the fields that it reads.

This is the half of the check that reads the syntax tree. It knows nothing of tools or of the session, and judges
nothing: `runtime/check/` holds what it notes against those.

The walk goes through the cell once, in the order in which it would run, and enters a function where it is first
called. Each expression gives what is known of its value (abstract_values.py), which is mostly nothing. In

    const orders = await tools.listOrders();
    orders.filter((o) => !o.alreadyRefunded);

the call gives a promise of the path `("tools.listOrders",)`, `await` gives that path, `filter` passes the path of an
element to its callback, and the read is recorded as `("tools.listOrders", "[]", "alreadyRefunded")`.

The walk may learn too late that it should not have followed a name, as when a loop ends by assigning to it. It notes
such names as `unsettled`. Only a second analysis, which is told to leave them alone, is certain.
"""
