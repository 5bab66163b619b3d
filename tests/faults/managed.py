"""The limits that Databricks documents, for a proxy in front of a real MLflow server."""

import json
from collections import defaultdict
from urllib.parse import parse_qs, urlsplit


class Limits:
    def __init__(self, per_run=1600):
        self.per_run, self.keys, self.refused, self.metrics = per_run, defaultdict(set), [], 0

    def __call__(self, method, path, body):
        refusal = self._refusal(method, urlsplit(path), body)
        self.refused += [refusal] * bool(refusal)
        return refusal

    def _refusal(self, method, url, body):
        if "mlflow-artifacts" in url.path:
            return "artifacts cannot be deleted" if method == "DELETE" else None
        fields = json.loads(body or "{}") | {key: v[0] for key, v in parse_qs(url.query).items()}
        if url.path.endswith("experiments/delete"):
            return "a deleted experiment's name would be free again"
        name = fields.get("experiment_name") or (
            "experiments/create" in url.path and fields["name"]
        )
        if name and not name.startswith("/"):
            return "an experiment's name must be an absolute path"
        self.metrics += len(fields.get("metrics", ()))
        for kind, call, size in (("params", "log-parameter", 500), ("tags", "set-tag", 5000)):
            pairs = [fields] if url.path.endswith(call) else fields.get(kind, [])
            held = self.keys[fields.get("run_id"), kind]
            held.update(pair["key"] for pair in pairs)
            if len(pairs) > 100 or any(len(pair["value"].encode()) > size for pair in pairs):
                return f"too many {kind} in one call, or one too long"
            if len(held) > self.per_run:
                return f"too many {kind} on one run"
        return None
