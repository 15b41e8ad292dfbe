"""A proxy on loopback that gives Anvil the habits of other EVM clients and of hosted endpoints."""

import base64
import itertools
import json
import statistics
import sys
import threading
from collections import Counter, deque
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import rlp
import urllib3

from bgfl.chain.transactions import hash_of

GWEI = 10**9
PASSWORD, TOKEN = "p@ss:wörd", "a-token"
HABITS = {
    "slow": "a transaction reaches the pool late, and the wait for it times out, as in geth",
    "lost answers": "a transaction is taken, and the connection drops",
    "null receipts": "a receipt is null at first",
    "stuck": "now and then a transaction is never mined, unless it is replaced at a tenth more",
    "oracle": "the suggested price is the median of what was lately paid",
    "internal errors": "-32603, after the work was done",
    "rate limit": "429 and a web page",
    "forbidden": "403, as Besu words it",
    "cut answers": "half of the JSON",
    "narrow logs": "a range of more than five blocks is refused",
    "cut logs": "it stops after four logs, with no error",
    "still clock": "the pending block is the latest, as on an idle Besu",
    "wrapped reverts": "a revert's data comes after a word, as from older Nethermind",
    "password": "it wants a password or a token",
}
_PERIODS = {"internal errors": 13, "rate limit": 17, "forbidden": 19, "cut answers": 23}
_CREDENTIALS = (f"Basic {base64.b64encode(f'user:{PASSWORD}'.encode()).decode()}", f"Bearer {TOKEN}")


class Proxy:
    """`habits` may be changed while it runs. `shown` counts the times that each had an effect."""

    def __init__(self, upstream, habits):
        self.habits, self.shown, self.periods = set(habits), Counter(), dict(_PERIODS, stuck=25)
        self.paid = deque([8 * GWEI], maxlen=9)
        self._pool = urllib3.connection_from_url(upstream, maxsize=64, retries=False, timeout=60)
        self._requests, self._asked, self._offers = itertools.count(1), Counter(), {}
        self._lock = threading.Lock()

    def anvil(self, method, *params):
        return self._pool.request(
            "POST", "/", json={"jsonrpc": "2.0", "id": 0, "method": method, "params": params}
        ).json()

    def answer(self, headers, body):
        """The status and the body, or None to hang up."""
        count, request = next(self._requests), json.loads(body)

        def strikes(habit):
            return self._shows(habit, count % self.periods[habit] == 0)

        if self._shows("password") and headers["authorization"] not in _CREDENTIALS:
            return 401, b"Who are you?"
        if strikes("rate limit"):
            return 429, b"<h1>Slow down</h1>"
        if strikes("forbidden"):
            return 403, b'{"message":"Host not authorized."}'
        reply = [*map(self._reply, request)] if isinstance(request, list) else self._reply(request)
        if self._shows("lost answers", b"eth_sendRaw" in body and self._is_early("answer", str(request["params"]), 1)):
            return None
        if strikes("internal errors"):
            reply = {"jsonrpc": "2.0", "id": None} | _error(-32603, "Timeout expired")
        text = json.dumps(reply).encode()
        return 200, text[: len(text) // 2] if strikes("cut answers") else text

    def _reply(self, request):
        return self._outcome(request["method"], request["params"]) | {"jsonrpc": "2.0", "id": request["id"]}

    def _outcome(self, method, params):
        match method, params:
            case "eth_sendRawTransaction" | "eth_sendRawTransactionSync", [raw]:
                return self._send(method, raw)
            case "eth_getTransactionReceipt", [sent] if self._shows(
                "null receipts", self._is_early("receipt", sent, 2)
            ):
                return {"result": None}
            case "eth_gasPrice", _:
                return {"result": hex(statistics.median_high(self.paid) if self._shows("oracle") else 8 * GWEI)}
            case "eth_getLogs", [query]:
                if self._shows("narrow logs", int(query["toBlock"], 16) - int(query["fromBlock"], 16) >= 5):
                    return _error(-32005, "query exceeds the range limit")
                logs = self.anvil(method, query)["result"]
                return {"result": logs[:4] if self._shows("cut logs", len(logs) > 4) else logs}
            case "eth_estimateGas" | "eth_getBlockByNumber", _ if self._shows("still clock", "pending" in params):
                params = ["latest" if each == "pending" else each for each in params]
        outcome = self.anvil(method, *params)
        if self._shows("wrapped reverts", "data" in outcome.get("error", {})):
            return _error(-32015, "VM execution error", data=f"Reverted {outcome['error']['data']}")
        return outcome

    def _send(self, method, raw):
        waits, sent = method.endswith("Sync"), hash_of(bytes.fromhex(raw[2:]))
        timed_out = _error(4, "The transaction was added to the pool but wasn't processed in 20s")
        if self._shows("stuck", "stuck" in self.habits and self._sticks(raw)):
            return timed_out if waits else {"result": sent}
        if self._shows("slow", self._is_early("send", sent, 2)):
            threading.Timer(0.2, self._deliver, [raw]).start()
            return timed_out if waits else _error(-32000, "already known")
        outcome = self._deliver(raw)
        if waits and "result" in outcome:
            return {"result": None} if self._shows("null receipts") else self._mined(sent)
        return outcome

    def _sticks(self, raw):
        _, nonce, tip, _, *call, _, _, _, _ = rlp.decode(bytes.fromhex(raw[4:]))
        key, tip = (nonce, *call), int.from_bytes(tip)
        with self._lock:
            if key not in self._offers:
                self._offers[key] = tip * 1.1 if len(self._offers) % self.periods["stuck"] == 0 else 0
            return tip < self._offers[key]

    def _deliver(self, raw):
        outcome = {}
        with suppress(urllib3.exceptions.HTTPError):  # a late one may find Anvil gone
            outcome = self.anvil("eth_sendRawTransactionSync", raw)
        if "result" not in outcome:
            return outcome
        self.paid.append(int(outcome["result"]["effectiveGasPrice"], 16))
        return {"result": outcome["result"]["transactionHash"]}

    def _mined(self, sent):
        return self.anvil("eth_getTransactionReceipt", sent)

    def _is_early(self, kind, key, times):
        with self._lock:
            self._asked[kind, key] += 1
            return self._asked[kind, key] <= times

    def _shows(self, habit, applies=True):
        is_shown = habit in self.habits and applies
        self.shown[habit] += is_shown
        return is_shown


def _error(code, message, **more):
    return {"error": {"code": code, "message": message, **more}}


@contextmanager
def serving(answer):
    """Yields the port. `answer` takes a request's headers and body; the headers also have its `target`."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version, disable_nagle_algorithm, wbufsize = "HTTP/1.1", True, -1

        def do_POST(self):
            self.headers["target"] = self.path
            found = answer(self.headers, self.rfile.read(int(self.headers["content-length"])))
            if found is None:
                self.close_connection = True
                return
            status, body, *headers = found
            self.send_response(status)
            for name, value in (("content-length", len(body)), *headers):
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 128

        def handle_error(self, request, address):
            if not isinstance(sys.exception(), ConnectionError):  # a node that is stopped hangs up
                super().handle_error(request, address)

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()


@contextmanager
def habitual(upstream, habits=()):
    """Yields the proxy, whose `url` has the password."""
    proxy = Proxy(upstream, habits)
    with serving(proxy.answer) as port:
        proxy.url = f"http://user:p%40ss:w%C3%B6rd@127.0.0.1:{port}"
        yield proxy
