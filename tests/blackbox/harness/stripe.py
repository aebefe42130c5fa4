"""A stand-in for Stripe's meters, after its API reference and its guide to recording usage."""

import collections
import json
import threading
import time
from urllib.parse import parse_qsl, urlsplit

from harness.service import Service

KEY, METER = "sk_test_stand_in", "api_units"
DAY = 86400


def error(status, message):
    return status, {"error": {"type": "api_error" if status >= 500 else "invalid_request_error",
                              "message": message}}


# A fault stands in for one call. It gets a function that would do the call's work, and gives the
# status and the body, or None to cut the connection.

def refuse(message, status=400):
    return lambda work: error(status, message)


def lose_reply(work):
    work()


def lose_request(work):
    pass


def fail_afterwards(work):
    work()
    return error(500, "Something went wrong on our end.")


class Stripe:
    """`faults` are used up by the next meter events. `outage` is a fault for all calls."""

    def __init__(self):
        self.events = []
        self.identifiers = set()  # of the last 24 hours
        self.faults = []
        self.outage = None
        self.gives_sums = True
        self.tries = 0
        self.lock = threading.Lock()
        self.port = None
        self.start()
        self.settings = {"stripe": {"key": KEY, "meter": METER, "url": self.server.uri}}

    def start(self):
        works = {"/v1/billing/meter_events": self.create_event, "/v1/billing/meters": self.meters,
                 "/v1/billing/meters/mtr_2/event_summaries": self.summaries}
        self.server = Service(port=self.port, handlers={
            path: lambda request, work=work: self.serve(request, work)
            for path, work in works.items()})
        self.port = self.server.port

    def stop(self):
        self.server.stop()

    def serve(self, request, work):
        form = dict(parse_qsl(request.read_body().decode() or urlsplit(request.path).query))

        def locked_work():
            if request.headers["Authorization"] != f"Bearer {KEY}":
                return error(401, "Invalid API Key provided.")
            with self.lock:
                return work(form)

        fault = self.outage
        if request.command == "POST":
            assert request.headers.get_content_type() == "application/x-www-form-urlencoded"
            with self.lock:
                self.tries += 1
                fault = self.faults.pop(0) if self.faults else fault
        if answer := fault(locked_work) if fault else locked_work():
            request.reply(json.dumps(answer[1]).encode(), answer[0])
        else:
            request.close_connection = True

    def create_event(self, form):
        event = {"identifier": form["identifier"], "timestamp": int(form["timestamp"]),
                 "customer": form["payload[stripe_customer_id]"],
                 "value": int(form["payload[value]"])}
        if form["event_name"] != METER:
            return error(400, f"No active meter has the event name {form['event_name']}.")
        if not event["customer"].startswith("cus_"):
            return error(400, f"No such customer: '{event['customer']}'")
        if len(event["identifier"]) > 100 or not -35 * DAY < event["timestamp"] - time.time() < 300:
            return error(400, "The identifier is too long, or the timestamp out of range.")
        if event["identifier"] in self.identifiers:
            return error(400, f"An event already exists with identifier {event['identifier']}.")
        self.identifiers.add(event["identifier"])
        self.events.append(event)
        return 200, {"object": "billing.meter_event", "identifier": event["identifier"]}

    def meters(self, form):
        """In two pages."""
        if not self.gives_sums:
            return error(403, "The provided key does not have the required permissions.")
        is_first = form.get("starting_after") != "mtr_1"
        meter = {"id": "mtr_1", "event_name": "other"} if is_first else {
            "id": "mtr_2", "event_name": METER}
        return 200, {"object": "list", "data": [meter], "has_more": is_first}

    def summaries(self, form):
        start, end = int(form["start_time"]), int(form["end_time"])
        if start % 60 or end % 60:
            return error(400, "The times must be aligned with minute boundaries.")
        total = sum(event["value"] for event in self.events
                    if event["customer"] == form["customer"] and start <= event["timestamp"] < end)
        return 200, {"object": "list", "data": [{"aggregated_value": float(total)}],
                     "has_more": False}

    def billed(self):
        """Units by customer."""
        totals = collections.Counter()
        for event in list(self.events):
            totals[event["customer"]] += event["value"]
        return dict(totals)
