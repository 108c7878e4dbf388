"""Makes each `catch` report its value to the guest, so that it cannot hide a full heap (js/failures/memory.js).

catch (e) { a() }           catch (e) {$repl.caught(e); a() }
catch { a() }               catch($repl$c) {$repl.caught($repl$c); a() }
catch ({ code }) { a() }    catch($repl$c){$repl.caught($repl$c);try{throw $repl$c}catch ({ code }) { a() }}
"""

import re

from jsrepl.transpile.cell.hidden import wrap_hidden
from jsrepl.transpile.parse.nodes import get_code_end, get_field
from jsrepl.transpile.parse.unit import Unit

_CATCH = re.compile(rb"catch")
_NAME = b"$repl$c"


def mark_catches(unit: Unit) -> None:
    if b"catch" not in unit.source:
        return
    for keyword in list(unit.find_tokens(_CATCH, unit.root)):
        clause = keyword.parent
        if keyword.type != "catch" or not clause:
            continue
        parameter, body = clause.child_by_field_name("parameter"), get_field(clause, "body")
        if parameter and parameter.type != "identifier":
            opening = b"(%b){$repl.caught(%b);try{throw %b}catch" % (_NAME, _NAME, _NAME)
            wrap_hidden(unit, keyword.end_byte, get_code_end(body), opening, b"}")
            continue
        if not parameter:
            wrap_hidden(unit, *keyword.byte_range, b"", b"(%b)" % _NAME)
        call = b"$repl.caught(%b);" % (unit.get_text(parameter) if parameter else _NAME)
        wrap_hidden(unit, body.start_byte, body.start_byte + 1, b"", call)
