"""How `readRows` makes objects of a table in a file. writing.py does the reverse, for `writeRows`.

Reading takes two steps, so that an agent's middleware can redact the text between them:

1. `formats.extract_table_text` unpacks and decodes the bytes. A workbook's sheet becomes text too.
2. `formats.parse_table` parses that text, finds the header, and packs the chosen rows for the guest.
"""
