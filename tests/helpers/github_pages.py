"""A stand-in for GitHub Pages on loopback, with the behaviour that its users report."""

import json
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer


class Pages(HTTPServer):
    """It takes only a commit of `remote` as a build version, and ignores one that it has seen."""

    def __init__(self, remote, folder_of_artifact):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.remote, self.folder_of_artifact = remote, folder_of_artifact
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.variables = {
            "GITHUB_API_URL": self.url,
            "GITHUB_REPOSITORY": "org/lab",
            "GH_TOKEN": "job-token",
            "ACTIONS_ID_TOKEN_REQUEST_URL": f"{self.url}/oidc?api-version=2.0",
            "ACTIONS_ID_TOKEN_REQUEST_TOKEN": "request-token",
        }
        self.site = {"html_url": f"{self.url}/lab/", "public": True}
        self.statuses = ["succeed"]
        """What a deployment reports, in turn. The last one stays."""
        self.served = None
        self.versions = set()

    def commit(self, name):
        command = ["git", "-C", self.remote, "rev-parse", "-q", "--verify", f"{name}^{{commit}}"]
        return subprocess.run(command, capture_output=True, text=True).stdout.strip()

    def answer(self, path, token, body):
        """JSON, bytes, or None for a 404."""
        if path == "/lab/data.json":
            return None if token else self.served
        if path == "/oidc":
            return {"value": "oidc-token"} if token == "Bearer request-token" else None
        if token != "Bearer job-token":
            return None
        match path.removeprefix("/repos/org/lab/").split("/"):
            case ["pages"]:
                return self.site
            case ["git", "ref", *name] if sha := self.commit("/".join(name)):
                return {"object": {"sha": sha}}
            case ["pages", "deployments"] if body["oidc_token"] == "oidc-token":
                return self._deploy(body["pages_build_version"], body["artifact_id"])
            case ["pages", "deployments", version] if version in self.versions:
                status = self.statuses.pop(0) if self.statuses[1:] else self.statuses[0]
                return status and {"status": status}
        return None

    def _deploy(self, version, artifact):
        if self.commit(version) != version:
            return None
        if version not in self.versions:
            self.served = (self.folder_of_artifact(artifact) / "data.json").read_bytes()
        self.versions.add(version)
        return {"id": version}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        path, token = self.path.partition("?")[0], self.headers["Authorization"]
        answer = self.server.answer(path, token, sent and json.loads(sent))
        self.send_response(404 if answer is None else 200)
        self.end_headers()
        answer = {"message": "Not Found"} if answer is None else answer
        self.wfile.write(answer if isinstance(answer, bytes) else json.dumps(answer).encode())

    do_POST = do_GET

    def log_message(self, *arguments):
        pass


@contextmanager
def serving_pages(remote, folder_of_artifact):
    with Pages(remote, folder_of_artifact) as pages:
        threading.Thread(target=pages.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield pages
        finally:
            pages.shutdown()
