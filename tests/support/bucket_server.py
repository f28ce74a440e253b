"""The published GCS emulator on loopback, behind a proxy that pages, refuses and fails as the real service can."""

import http.client
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, quote, unquote, urlsplit

from gcp_storage_emulator.server import create_server

from tests.support.helpers import is_state, without_record

_PAGE = 7


class Bucket(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Proxy)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.fault = lambda method, path: None  # a status, or "drop"
        self.served, self.credentials, self.lock = [], [], threading.Lock()
        self.emulator = create_server("127.0.0.1", 0, in_memory=True, default_bucket="lab")
        self.emulator.start()
        threading.Thread(target=self.serve_forever, kwargs={"poll_interval": 0.02}, daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
        self.emulator.stop()

    def ask(self, method, path, body=b"", headers=()):
        with self.lock:
            connection = http.client.HTTPConnection("127.0.0.1", self.emulator._api._httpd.server_port)
            connection.request(method, path, body, dict(headers))
            response = connection.getresponse()
            return response.status, response.getheaders(), response.read()

    def upload(self, folder, prefix):
        for path in (path for path in folder.rglob("*") if path.is_file()):
            name = quote(f"{prefix}/{path.relative_to(folder)}", safe="")
            target = f"/upload/storage/v1/b/lab/o?uploadType=media&name={name}"
            assert self.ask("POST", target, path.read_bytes(), {"Content-Type": "application/octet-stream"})[0] == 200

    def files(self, prefix, *, state=False):
        listing = json.loads(self.ask("GET", f"/storage/v1/b/lab/o?prefix={quote(prefix)}/")[2])
        names = [item["name"] for item in listing.get("items", ()) if is_state(item["name"]) == state]
        download = "/download/storage/v1/b/lab/o/{}?alt=media"
        found = {name: self.ask("GET", download.format(quote(name, safe="")))[2] for name in names}
        return without_record({name.removeprefix(f"{prefix}/"): content for name, content in found.items()})


class Proxy(BaseHTTPRequestHandler):
    def respond(self):
        body, url = self.rfile.read(int(self.headers.get("Content-Length", 0))), urlsplit(self.path)
        self.server.credentials += self.headers.get_all("Authorization", ())
        fault = self.server.fault(self.command, unquote(self.path) + body[:400].decode("latin-1"))
        if fault == "drop":
            return
        if fault:
            status, headers, data = fault, [], json.dumps({"error": {"code": fault, "message": "not now"}}).encode()
        elif self.command == "GET" and url.path.rstrip("/").endswith("/o"):
            status, headers, data = self.page(url)
        else:
            status, headers, data = self.server.ask(self.command, self.path, body, self.headers.items())
        self.server.served.append((unquote(url.path), len(data)))
        self.send_response(status)
        for name, value in headers:
            if name.lower() != "content-length":
                self.send_header(name, value)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def page(self, url):
        query = {name: value for name, (value,) in parse_qs(url.query).items()}
        after, kept = (
            query.get("pageToken", ""),
            [f"{name}={quote(query[name])}" for name in ("prefix", "delimiter") if name in query],
        )
        status, headers, data = self.server.ask("GET", f"{url.path}?{'&'.join(kept)}")
        if status != 200:
            return status, headers, data
        listing = json.loads(data)
        items = sorted(
            (item for item in listing.get("items", ()) if item["name"] > after), key=lambda item: item["name"]
        )
        more = {"nextPageToken": items[_PAGE - 1]["name"]} if len(items) > _PAGE else {}
        return status, headers, json.dumps(listing | {"items": items[:_PAGE]} | more).encode()

    do_GET = do_POST = do_PUT = do_DELETE = respond

    def log_message(self, *_):
        pass
