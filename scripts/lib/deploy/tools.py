"""Runs Helm and Compose, and parses what they print."""

import json
import re
import shutil
import tempfile
from pathlib import Path
from typing import Any

from harness import CheckError
from harness.process import run

Json = dict[str, Any]
CHART = "helm/rioni"


def expect(holds: object, message: str) -> None:
    if not holds:
        raise CheckError(message)


def helm(*arguments: str, values: Json) -> str:
    return run("helm", *arguments, "--values", "-", stdin=json.dumps(values))


def parse_yaml(text: str) -> list[Json]:
    """Python has no YAML parser, so this uses Helm's through a one-line chart."""
    with tempfile.TemporaryDirectory() as directory:
        chart = Path(directory)
        (chart / "Chart.yaml").write_text("apiVersion: v2\nname: parse\nversion: 1.0.0")
        (chart / "templates").mkdir()
        (chart / "templates/all.yaml").write_text(
            "{{ range .Values.all }}\n---\n{{ fromYaml . | toJson }}\n{{ end }}"
        )
        documents = re.split(r"^---$", text, flags=re.MULTILINE)
        printed = helm("template", directory, values={"all": documents})
    return [json.loads(line) for line in printed.splitlines() if line.startswith('{"')]


def render(values: Json) -> list[Json]:
    helm("lint", "--strict", CHART, values=values)
    return parse_yaml(helm("template", "rioni", CHART, values=values))


def compose_services() -> Json:
    command = (
        ["docker-compose"] if shutil.which("docker-compose") else ["docker", "compose"]
    )
    services: Json = json.loads(run(*command, "config", "--format", "json"))["services"]
    return services
