"""A model that can do each job in a stored home."""

import json

from tests.support.model_server import call, say

PRICES = {"alpha.md": "Alpha costs 12 euros a month.", "beta.md": "Beta is free of charge."}
NOTE = "The boiler is due for service."
OUTAGE = {"subject": "Down", "body": "Nobody can pay."}
QUESTION = {"subject": "Invoice", "body": "Where is my invoice?"}


def answer(request):
    if '"paragraphId"' in request.text:
        return _facts(request)
    if '"conclusions"' in request.text:
        return _report()
    if '"note"' in request.text:
        return _data(note="Payments are down.")
    if '"urgency"' in request.text:
        return _triage(request)
    if request.tool_results:
        return say(f"The tool said: {request.tool_results[-1]}")
    if "write_file" in request.tool_names:
        return call(("write_file", {"path": "index.md", "content": "# Index\n"}))
    if "read_file" in request.tool_names:
        return call(("read_file", {"path": "note.txt"}))
    return say("All is well.")


def _facts(request):
    quote = next(price for price in PRICES.values() if price in request.prompt)
    return _data(facts=[{"paragraphId": "p1", "quote": quote, "statement": quote}])


def _report():
    alpha, beta = (
        {"kind": "fact", "text": price, "evidenceIds": [f"e{number}"]}
        for number, price in enumerate(PRICES.values(), start=1)
    )
    cost = {"name": "cost", "findings": [alpha]}
    return _data(title="Plans compared", conclusions=[beta], dimensions=[cost])


def _triage(request):
    if OUTAGE["body"] in request.prompt:
        return _data(quote=OUTAGE["body"], area="billing", urgency="urgent")
    return _data(quote=QUESTION["body"], area="billing", urgency="routine")


def _data(**fields):
    return say(json.dumps(fields))
