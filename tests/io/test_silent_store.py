"""A bucket that takes a request and then says nothing."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from robo_datasets.io.storage import stores
from robo_datasets.io.storage.paths import as_path


def test_a_silent_connection_is_given_up_and_the_request_made_again(monkeypatch):
    asked, is_over = [], threading.Event()

    class SilentAtFirst(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            if len(asked) == 1:
                is_over.wait(50)
                asked.append("the client was still waiting")
                return
            self.send_response(200)
            self.send_header("Content-Length", "4")
            self.end_headers()
            self.wfile.write(b"data")

    with ThreadingHTTPServer(("127.0.0.1", 0), SilentAtFirst) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setattr(stores, "_SECONDS_OF_SILENCE", 0.5)
        monkeypatch.setattr(stores, "_client", stores._client.__wrapped__)
        try:
            assert as_path("gs://lab/file").read_bytes(0, 4) == b"data"
            assert asked[1:] and set(asked) == {asked[0]}
        finally:
            is_over.set()
            server.shutdown()
