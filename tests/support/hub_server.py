"""A stand-in for the Hugging Face Hub on loopback: the routes that the real client uses for one dataset."""

import base64
import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

REPO = "/api/datasets/lab/arm"


class Hub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.private = None  # None until the repository exists
        self.commits, self.tags, self.blobs, self.uploads = [{}], {}, {}, []
        self.refuses_commits = False
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def answer(self, method, path, body):
        """Status, error code, and JSON or a file."""
        match method, path.removeprefix(REPO).split("/")[1:]:
            case "GET", ["api", "whoami-v2"]:
                return 200, None, {"name": "me", "orgs": [{"name": "lab", "roleInOrg": "write"}]}
            case "POST", ["api", "validate-yaml"]:
                return 200, None, {}
            case "POST", ["api", "repos", "create"]:
                exists, asked = self.private is not None, json.loads(body)
                self.private = self.private if exists else asked.get("private", asked.get("visibility") == "private")
                return 409 if exists else 200, None, {"url": f"{self.url}/datasets/lab/arm"}
            case _ if self.private is None:
                return 404, "RepoNotFound", {}
            case "GET", [] | ["revision", _]:
                return 200, None, {"id": "lab/arm", "private": self.private, "sha": self.head}
            case "PUT", ["settings"]:
                asked = json.loads(body)
                self.private = asked.get("private", asked.get("visibility") == "private")
                return 200, None, {}
            case "GET" | "HEAD", ["datasets", "lab", "arm", "resolve", _, name]:
                return 200, None, self.commits[-1][name]
            case "GET", ["tree", "main"]:
                return 200, None, [{"type": "file", "path": name, "size": 1, "oid": "0"} for name in self.commits[-1]]
            case "POST", ["preupload", "main"]:
                return 200, None, {"files": [self.upload_mode(file["path"]) for file in json.loads(body)["files"]]}
            case "POST", [*_, "objects", "batch"]:
                return 200, None, {"transfer": "basic", "objects": list(map(self.action, json.loads(body)["objects"]))}
            case "PUT", ["blob", oid]:
                self.blobs[oid] = body
                self.uploads.append(oid)
                return 200, None, {}
            case "POST", ["commit", "main"]:
                return (400, None, {"error": "no commits today"}) if self.refuses_commits else self.commit(body)
            case "DELETE", ["tag", tag]:
                return (404, "RevisionNotFound", {}) if self.tags.pop(tag, None) is None else (200, None, {})
            case "POST", ["tag", "main"] if (tag := json.loads(body)["tag"]) not in self.tags:
                self.tags[tag] = self.commits[-1]
                return 200, None, {}
        return 400, None, {"error": f"unexpected {method} {path}"}

    @property
    def head(self):
        return f"{len(self.commits):040d}"

    def upload_mode(self, path):
        stored, is_large = self.commits[-1].get(path), path.endswith((".mp4", ".parquet"))
        oid = hashlib.sha256(stored).hexdigest() if stored and is_large else None
        return {"path": path, "uploadMode": "lfs" if is_large else "regular", "shouldIgnore": False, "oid": oid}

    def action(self, item):
        upload = {"upload": {"href": f"{self.url}/blob/{item['oid']}"}}
        return item if item["oid"] in self.blobs else item | {"actions": upload}

    def commit(self, body):
        tree = dict(self.commits[-1])
        for line in map(json.loads, body.splitlines()):
            match line["key"], line["value"]:
                case "file", value:
                    tree[value["path"]] = base64.b64decode(value["content"])
                case "lfsFile", value:
                    tree[value["path"]] = self.blobs[value["oid"]]
                case "deletedFile", value:
                    del tree[value["path"]]
        self.commits.append(tree)
        return 200, None, {"commitUrl": f"{self.url}/datasets/lab/arm/commit/{self.head}", "commitOid": self.head}


class Handler(BaseHTTPRequestHandler):
    def respond(self):
        body, path = self.rfile.read(int(self.headers.get("Content-Length", 0))), urlsplit(self.path).path
        if self.headers.get("Authorization") == "Bearer good" or path.startswith("/blob/"):
            status, code, value = self.server.answer(self.command, path, body)
        else:
            status, code, value = 401, None, {"error": "Invalid credentials"}
        data = value if isinstance(value, bytes) else json.dumps(value).encode()
        self.send_response(status)
        for name, text in {
            "Content-Type": "application/json",
            "Content-Length": len(data),
            "X-Error-Code": code,
            "X-Repo-Commit": self.server.head,
            "ETag": f'"{hashlib.sha1(data).hexdigest()}"',
        }.items():
            if text is not None:
                self.send_header(name, str(text))
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else data)

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = respond

    def log_message(self, *_):
        pass
