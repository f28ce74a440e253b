"""A stand-in for the Hugging Face Hub on loopback: the routes that the real client uses for one dataset."""

import base64
import hashlib
import json
import os
import re
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import PurePosixPath
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

REPO = "/api/datasets/lab/arm"
LICENSES = ("mit", "cc-by-4.0", "cc0-1.0")
_STAY_ON_LOOPBACK = """
import os, sys

def stay_on_loopback(event, arguments):
    if event == "socket.getaddrinfo" and arguments[0] != "127.0.0.1":
        print("left loopback for", arguments[0], file=sys.stderr, flush=True)
        os._exit(99)

sys.addaudithook(stay_on_loopback)
"""


def fine_grained(name, *permissions):
    scope = {"entity": {"type": "dataset" if "/" in name else "org", "name": name}, "permissions": permissions}
    return {"role": "fineGrained", "fineGrained": {"global": [], "scoped": [scope]}}


TOKENS = {
    "good": {"role": "write"},
    "reader": {"role": "read"},
    "fine-owner": fine_grained("lab", "repo.content.read", "repo.write"),
    "fine-repo": fine_grained("lab/arm", "repo.content.read", "repo.write"),
    "fine-reader": fine_grained("lab", "repo.content.read"),
    "fine-elsewhere": fine_grained("lab/leg", "repo.content.read", "repo.write"),
}


class Fault(NamedTuple):
    status: int | None  # None closes the connection without an answer
    is_applied: bool = False  # the request took effect all the same
    headers: tuple = ()


class Hub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.private = None  # None until the repository exists
        self.commits, self.tags, self.blobs, self.uploads = [{}], {}, {}, []
        self.served = []  # the path and the size of each answer
        self.refuses_commits, self.is_writable = False, True
        self.faults = {}  # by a word in the path: what becomes of the next such requests, None for nothing
        self.largest_commit = float("inf")  # one of more files times out
        threading.Thread(target=self.serve_forever, kwargs={"poll_interval": 0.02}, daemon=True).start()

    def run(self, program, *arguments, token, home):
        """In a new process, since the client settles its addresses on import. It ends rather than ask another host."""
        settings = {"HF_ENDPOINT": self.url, "HF_TOKEN": token, "HF_HOME": str(home), "HF_HUB_OFFLINE": "0"}
        settings |= {"HF_HUB_DISABLE_XET": "1", "HUGGINGFACE_CO_STAGING": "0", "no_proxy": "*"}
        command = [sys.executable, "-c", _STAY_ON_LOOPBACK + program, *map(str, arguments)]
        return subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)

    def next_fault(self, path):
        return next((faults.pop(0) for word, faults in self.faults.items() if faults and word in path.split("/")), None)

    def answer(self, method, path, query, body, token):
        """Status, error code, and JSON or a file."""
        match method, path.removeprefix(REPO).split("/")[1:]:
            case "GET", ["api", "whoami-v2"]:
                orgs = [{"name": "lab", "roleInOrg": "write"}, {"name": "club", "roleInOrg": "read"}]
                return 200, None, {"name": "me", "orgs": orgs, "auth": {"accessToken": TOKENS[token]}}
            case "POST", ["api", "validate-yaml"]:
                named = re.search(r'^license: "?([^"\n]+)', json.loads(body)["content"], re.MULTILINE)
                if named and named[1] not in LICENSES:
                    return 400, None, {"errors": [{"message": f'"license" must be one of {LICENSES}'}]}
                return 200, None, {}
            case "POST", ["api", "repos", "create"]:
                exists, asked = self.private is not None, json.loads(body)
                self.private = self.private if exists else asked.get("private", asked.get("visibility") == "private")
                return 409 if exists else 200, None, {"url": f"{self.url}/datasets/lab/arm"}
            case _ if self.private is None:
                return 404, "RepoNotFound", {}
            case "GET", [] | ["revision", _]:
                return 200, None, {"id": "lab/arm", "private": self.private, "sha": self.head}
            case "GET", ["refs"]:
                refs = [{"name": name, "ref": f"refs/tags/{name}", "targetCommit": self.head} for name in self.tags]
                main = {"name": "main", "ref": "refs/heads/main", "targetCommit": self.head}
                return 200, None, {"branches": [main], "tags": refs, "converts": []}
            case "GET", ["auth-check", "write"]:
                return (200, None, {}) if self.is_writable else (403, None, {"error": "Forbidden"})
            case "PUT", ["settings"]:
                asked = json.loads(body)
                self.private = asked.get("private", asked.get("visibility") == "private")
                return 200, None, {}
            case "GET" | "HEAD", ["datasets", "lab", "arm", "resolve", revision, *name]:
                return 200, None, self.tree(revision)[unquote("/".join(name))]
            case "GET", ["tree", revision, *folder]:
                listing = self.listing(revision, unquote("/".join(folder)), "recursive=true" in query.lower())
                return (200, None, listing) if listing or not folder else (404, "EntryNotFound", {})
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
            case "POST", ["tag", "main"]:
                if (tag := json.loads(body)["tag"]) in self.tags:
                    return 409, None, {"error": "Tag reference exists already"}
                self.tags[tag] = self.commits[-1]
                return 200, None, {}
        return 400, None, {"error": f"unexpected {method} {path}"}

    @property
    def head(self):
        return f"{len(self.commits):040d}"

    def tree(self, revision):
        return self.tags.get(revision, self.commits[-1])

    def listing(self, revision, folder, is_recursive):
        found = {}
        for name, content in self.tree(revision).items():
            found |= {str(above): {"type": "directory", "oid": "0"} for above in PurePosixPath(name).parents[:-1]}
            found[name] = {"type": "file", "size": len(content), "oid": hashlib.sha1(content).hexdigest()}
        start = f"{folder}/" if folder else ""
        below = (name for name in sorted(found) if name.startswith(start))
        return [found[name] | {"path": name} for name in below if is_recursive or "/" not in name[len(start) :]]

    def upload_mode(self, path):
        stored, is_large = self.commits[-1].get(path), path.endswith((".mp4", ".parquet"))
        oid = hashlib.sha256(stored).hexdigest() if stored and is_large else None
        return {"path": path, "uploadMode": "lfs" if is_large else "regular", "shouldIgnore": False, "oid": oid}

    def action(self, item):
        upload = {"upload": {"href": f"{self.url}/blob/{item['oid']}"}}
        return item if item["oid"] in self.blobs else item | {"actions": upload}

    def commit(self, body):
        if len(body.splitlines()) - 1 > self.largest_commit:
            return 504, None, {"error": "Gateway Timeout"}
        tree = dict(self.commits[-1])
        for line in map(json.loads, body.splitlines()):
            match line["key"], line["value"]:
                case "file", value:
                    tree[value["path"]] = base64.b64decode(value["content"])
                case "lfsFile", value:
                    tree[value["path"]] = self.blobs[value["oid"]]
                case "deletedFile", value:
                    if tree.pop(value["path"], None) is None:
                        return 404, "EntryNotFound", {"error": "A file with this name doesn't exist"}
        self.commits.append(tree)
        return 200, None, {"commitUrl": f"{self.url}/datasets/lab/arm/commit/{self.head}", "commitOid": self.head}


class Handler(BaseHTTPRequestHandler):
    def respond(self):
        body, path = self.rfile.read(int(self.headers.get("Content-Length", 0))), urlsplit(self.path).path
        token, fault = self.headers.get("Authorization", "").removeprefix("Bearer "), self.server.next_fault(path)
        if token not in TOKENS and not path.startswith(("/blob/", "/api/validate-yaml")):
            status, code, value = 401, None, {"error": "Invalid credentials"}
        elif not fault or fault.is_applied:
            status, code, value = self.server.answer(self.command, path, urlsplit(self.path).query, body, token)
        if fault:
            if not fault.status:
                return
            status, code, value = fault.status, None, {"error": "not now"}
        data = value if isinstance(value, bytes) else json.dumps(value).encode()
        if status == 200 and (wanted := re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))):
            status, data = 206, data[int(wanted[1]) : int(wanted[2] or len(data)) + 1]
        self.server.served.append((path, len(data)))
        self.send_response(status)
        for name, text in {
            "Content-Type": "application/json",
            "Content-Length": len(data),
            "X-Error-Code": code,
            "X-Repo-Commit": self.server.head,
            "ETag": f'"{hashlib.sha1(data).hexdigest()}"',
            **dict(fault.headers if fault else ()),
        }.items():
            if text is not None:
                self.send_header(name, str(text))
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else data)

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = respond

    def log_message(self, *_):
        pass
