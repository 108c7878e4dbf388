"""The passes that insert calls of the guest's helpers, in cells and in modules alike."""

from jsrepl.transpile.cell.feature_tests import mark_feature_tests
from jsrepl.transpile.cell.promises import mark_promises
from jsrepl.transpile.cell.spreads import mark_variadic_calls
from jsrepl.transpile.cell.templates import mark_tagged_templates
from jsrepl.transpile.parse.unit import Unit


def instrument_code(unit: Unit) -> None:
    mark_feature_tests(unit)
    mark_promises(unit)
    mark_variadic_calls(unit)
    if b"`" in unit.source:
        mark_tagged_templates(unit)
