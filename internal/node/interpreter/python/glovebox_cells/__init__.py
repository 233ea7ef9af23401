"""Runs the cells of a notebook. Start reading at server.py.

What server.py imports is paid for at each start. So those modules use the C halves
of json, ast and signal, which need neither re nor enum, and import the rest late.
"""
