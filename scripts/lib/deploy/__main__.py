"""The checks of scripts/check-deploy, which provides their tools and services."""

import hashlib
import json
import os
import re
import sys
import tempfile
import tomllib
from pathlib import Path
from urllib.parse import urlsplit

from harness import CheckError
from harness.process import run
from harness.storage import fresh_database

from .container import Container
from .fixtures import (
    CLIENT_ID,
    CLIENT_SECRET,
    TOKEN,
    certificate,
    mount_secret,
    provider,
)
from .tools import CHART, Json, compose_services, expect, helm, render

OPEN: Json = {"image": {"repository": "rioni"}, "auth": {"mode": "none"}}
KAFKA: Json = {
    "storage": "kafka",
    "kafka": {"brokers": ["kafka:9092"]},
    "database": {"url": {"secret": "db"}},
}
# Values that the chart must refuse, and a part of what it must say.
REFUSED: list[tuple[Json, str]] = [
    ({"auth": {}}, "set auth.mode"),
    ({**KAFKA, "auth": {}}, "set auth.mode"),
    ({"auth": {"mode": "basic"}}, "must be one of"),
    ({"auth": {"mode": "jwt", "issuer": "https://id"}}, "needs auth.audiences"),
    (
        {"auth": {"mode": "introspection", "issuer": "https://id"}},
        "clientSecret.secret",
    ),
    ({"auth": {"mode": "tokeninfo"}}, "needs auth.tokeninfoUrl"),
    ({"auth": {"mode": "none", "issuer": "https://id"}}, "auth.issuer has no effect"),
    ({"image": {}}, "Set image.repository"),
    ({"replica": 1}, "not allowed"),
    ({"replicas": 2}, "has one pod"),
    ({"autoscaling": {"enabled": True}}, "has one pod"),
    ({"storage": "kafka"}, "needs kafka.brokers"),
    ({**KAFKA, "storage": "embedded"}, "unless storage is kafka"),
    ({**KAFKA, "kafka": {"brokers": ["k:1"], "replicationFactor": 1}}, "is above"),
    ({"auth": {"mode": "tokens"}}, "needs auth.tokens.secret"),
    ({"httpRoute": {"enabled": True}}, "needs httpRoute.parentRefs"),
    ({"ingress": {"enabled": True}}, "needs ingress.host"),
    ({"extraEnv": [{"name": "RIONI_DATABASE_URL", "value": "x"}]}, "is a secret"),
]
# How long a stopping node waits for its clients.
DRAIN_S = 20
EMBEDDING = re.compile(r'(include_\w+!\(|migrate!\(|#\[folder = )"([^"]+)"')


def build_inputs() -> set[str]:
    """The top-level names of the workspace's packages, and of the files that they embed."""
    manifest = tomllib.loads(Path("Cargo.toml").read_text())
    members = manifest["workspace"]["members"]
    packages = [Path(), *(it for member in members for it in Path().glob(member))]
    paths = [Path("Cargo.toml"), Path("Cargo.lock")]
    paths += [Path(example["path"]) for example in manifest["example"]]
    for package in packages:
        for source in package.glob("src/**/*.rs"):
            paths.append(source)
            for macro, path in EMBEDDING.findall(source.read_text()):
                base = source.parent if macro.startswith("include") else package
                paths.append(base / path)
    return {path.resolve().relative_to(Path.cwd()).parts[0] for path in paths}


def check_build_context() -> None:
    admitted = Path(".dockerignore").read_text().splitlines()
    for name in sorted(build_inputs()):
        expect(f"!/{name}" in admitted, f".dockerignore keeps {name} from the build")


def check_refusals() -> None:
    for values, message in REFUSED:
        try:
            helm("template", "rioni", CHART, values=OPEN | values)
        except CheckError as refusal:
            expect(
                message in str(refusal),
                f"{values} is refused without {message!r}: {refusal}",
            )
        else:
            raise CheckError(f"the chart accepts {values}")


def check_wiring(objects: list[Json], workload: Json, ports: dict[str, int]) -> None:
    """Every reference from one object to another must resolve."""
    labels = workload["spec"]["template"]["metadata"]["labels"].items()
    services = {it["metadata"]["name"]: it for it in objects if it["kind"] == "Service"}
    for item in objects:
        kind, spec = item["kind"], item["spec"]
        if kind == "Service":
            found = spec["selector"].items() <= labels
            found &= all(port["targetPort"] in ports for port in spec.get("ports", []))
        elif kind == "Ingress":
            backend = spec["rules"][0]["http"]["paths"][0]["backend"]["service"]
            port = services[backend["name"]]["spec"]["ports"][0]
            found = (port["port"], port["targetPort"]) == (
                backend["port"]["number"],
                "api",
            )
        elif kind == "HTTPRoute":
            (backend,) = spec["rules"][0]["backendRefs"]
            port = services[backend["name"]]["spec"]["ports"][0]
            found = (port["port"], port["targetPort"]) == (backend["port"], "api")
        elif kind == "ServiceMonitor":
            found = [spec["endpoints"][0]["port"]] == [
                port["name"]
                for it in services.values()
                if spec["selector"]["matchLabels"].items()
                <= it["metadata"]["labels"].items()
                for port in it["spec"]["ports"]
            ]
        elif kind == "HorizontalPodAutoscaler":
            target = spec["scaleTargetRef"]
            found = (target["kind"], target["name"]) == (
                workload["kind"],
                workload["metadata"]["name"],
            )
        else:
            found = spec["selector"]["matchLabels"].items() <= labels
        expect(found, f"the {kind} refers to something that is not there")


def check_release(
    binary: str,
    values: Json,
    kinds: set[str],
    secrets: dict[str, dict[str, str]],
    directory: Path,
) -> None:
    """`directory` gets a subdirectory for each volume."""
    objects = render(OPEN | values)
    rendered = {it["kind"] for it in objects}
    expect(rendered == kinds | {"Service"}, f"the chart renders {rendered}")
    (workload,) = (it for it in objects if "template" in it["spec"])
    pod = workload["spec"]["template"]["spec"]
    (container,) = pod["containers"]
    ports = {it["name"]: it["containerPort"] for it in container["ports"]}
    check_wiring(objects, workload, ports)
    expect(
        pod["enableServiceLinks"] is False, "service links would add RIONI_ variables"
    )

    node = Container(binary, container["args"], {})
    for variable in container["env"]:
        key = variable.get("valueFrom", {}).get("secretKeyRef")
        value = secrets[key["name"]][key["key"]] if key else variable["value"]
        node.variables[variable["name"]] = value
    volumes = {it["name"]: it for it in pod["volumes"]}
    for claim in workload["spec"].get("volumeClaimTemplates", []):
        volumes[claim["metadata"]["name"]] = {}
    for mount in container["volumeMounts"]:
        node.mounts[mount["mountPath"]] = here = directory / mount["name"]
        here.mkdir(parents=True)
        if secret := volumes[mount["name"]].get("secret"):
            mount_secret(here, secrets[secret["secretName"]])
    node.certificate = directory / "tls/tls.crt"

    grace_s = pod["terminationGracePeriodSeconds"]
    delay_s = int(node.variables["RIONI_SHUTDOWN_DELAY_MS"]) / 1000
    expect(grace_s > delay_s + DRAIN_S, "the grace period cuts the shutdown short")
    with node.running(directory, grace_s):
        for name in "startupProbe", "livenessProbe", "readinessProbe":
            probe = container[name]["httpGet"]
            node.call(
                ports[probe["port"]],
                f"GET {probe['path']}",
                200,
                scheme=probe["scheme"],
            )
        scheme, mode = probe["scheme"], (OPEN | values)["auth"]["mode"]
        node.call(
            ports["api"],
            "GET /event-types",
            200 if mode == "none" else 401,
            scheme=scheme,
        )
        # Signing a token takes more than the standard library; tests/it covers that.
        if mode != "jwt":
            with node.published(ports["api"], scheme, TOKEN) as name:
                if "metrics" in ports:
                    text = node.call(ports["metrics"], "GET /metrics", 200)
                    expect(
                        "# TYPE " in text and name in text, f"the metrics lack {name}"
                    )


def check_embedded(binary: str, directory: Path, issuer: str) -> None:
    jwt = {"mode": "jwt", "issuer": issuer, "audiences": ["rioni", "bus"]}
    tokeninfo = {"mode": "tokeninfo", "tokeninfoUrl": issuer}
    releases: dict[str, Json] = {
        "none": {},
        "jwt": {"auth": jwt, "otlpEndpoint": issuer},
        "tokens": {"auth": {"mode": "tokens", "tokens": {"secret": "own"}}},
        "tokeninfo": {
            "auth": tokeninfo,
            "metrics": {"enabled": False},
            "log": {"format": "text"},
        },
    }
    digest = hashlib.sha256(TOKEN.encode()).hexdigest()
    token = {
        "id": "1",
        "name": "ana",
        "created_at": "2026-01-02T03:04:05Z",
        "sha256": digest,
    }
    secrets = {"own": {"tokens.json": json.dumps({"items": [token]})}}
    for mode, values in releases.items():
        print(f"The chart, embedded, with auth.mode {mode}")
        check_release(binary, values, {"StatefulSet"}, secrets, directory / mode)


def check_kafka(binary: str, directory: Path, issuer: str, database_url: str) -> None:
    print("The chart, on Kafka and Postgres, with introspection, TLS and every object")
    public, private = certificate(directory)
    mounts = directory / "release"
    options = [
        "security.protocol=sasl_ssl",
        "sasl.mechanism=SCRAM-SHA-512",
        "sasl.username=rioni",
        f"sasl.password={os.environ['RIONI_TEST_KAFKA_SASL_PASSWORD']}",
        f"ssl.ca.location={mounts}/kafka/ca.crt",
    ]
    secrets = {
        "db": {
            "url": f"{database_url}?sslmode=verify-full&sslrootcert={mounts}/database/ca.crt",
            "ca.crt": Path(os.environ["RIONI_TEST_DATABASE_CA"]).read_text(),
        },
        "brokers": {
            "options": "\n".join(options),
            "ca.crt": Path(os.environ["RIONI_TEST_KAFKA_CA"]).read_text(),
        },
        "others": {"second": "password"},
        "id": {
            "client-secret": CLIENT_SECRET,
            "audit-salt": "salt",
            "secrets-key": "A" * 43 + "=",
            "ca.crt": public.read_text(),
        },
        "https": {"tls.crt": public.read_text(), "tls.key": private.read_text()},
    }
    values = KAFKA | {
        "auth": {
            "mode": "introspection",
            "audiences": ["rioni"],
            "introspection": {
                "url": issuer,
                "clientId": CLIENT_ID,
                "clientSecret": {"secret": "id"},
            },
            "ca": {"secret": "id"},
            "auditSalt": {"secret": "id"},
            "admins": ["user:ana"],
        },
        "secretsKey": {"secret": "id"},
        "kafka": {
            "brokers": [os.environ["RIONI_TEST_KAFKA_SASL_BROKERS"]],
            "options": {"secret": "brokers"},
            "storageSecrets": {"secret": "others"},
            # There is one broker here.
            "replicationFactor": 1,
            "minInsyncReplicas": 1,
        },
        "tls": {"secret": "https"},
        "shutdownDelaySeconds": 1,
        "ingress": {
            "enabled": True,
            "host": "rioni.example.org",
            "tls": {"secret": "https"},
        },
        "httpRoute": {
            "enabled": True,
            "parentRefs": [{"name": "public"}],
            "hostnames": ["rioni.example.org"],
        },
        "autoscaling": {"enabled": True},
        "metrics": {"serviceMonitor": {"enabled": True}},
    }
    kinds = "Deployment HTTPRoute Ingress PodDisruptionBudget HorizontalPodAutoscaler ServiceMonitor"
    check_release(binary, values, set(kinds.split()), secrets, mounts)


def check_compose(binary: str, directory: Path, database_url: str) -> None:
    print("The compose file")
    services = compose_services()
    for name, service in services.items():
        for port in service.get("ports", []):
            expect(
                port.get("host_ip") == "127.0.0.1",
                f"{name} is published beyond loopback",
            )
    rioni, kafka, postgres = (services[it] for it in ("rioni", "kafka", "postgres"))
    variables = rioni["environment"]
    advertised = kafka["environment"]["KAFKA_ADVERTISED_LISTENERS"]
    expect(
        advertised == f"PLAINTEXT://{variables['RIONI_KAFKA_BROKERS']}",
        "Kafka is elsewhere",
    )
    url = urlsplit(variables["RIONI_DATABASE_URL"])
    account = [
        postgres["environment"][f"POSTGRES_{it}"] for it in ("USER", "PASSWORD", "DB")
    ]
    expect(url.hostname == "postgres", "Postgres is elsewhere")
    expect(
        [url.username, url.password, url.path[1:]] == account,
        "Postgres has another account",
    )
    variables["RIONI_KAFKA_BROKERS"] = os.environ["RIONI_TEST_KAFKA_BROKERS"]
    variables["RIONI_DATABASE_URL"] = database_url

    node, port = (
        Container(binary, rioni["command"], variables),
        rioni["ports"][0]["target"],
    )
    with node.running(directory, DRAIN_S), node.published(port):
        _, *test = rioni["healthcheck"]["test"]
        run(*(re.sub(rf"\b{port}\b", str(node.ports[port]), it) for it in test))


def main(binary: str) -> None:
    check_build_context()
    print("What the chart refuses")
    check_refusals()
    with tempfile.TemporaryDirectory() as directory, provider() as issuer:
        check_embedded(binary, Path(directory), issuer)
        with fresh_database() as url:
            check_kafka(binary, Path(directory), issuer, url)
        with fresh_database() as url:
            check_compose(binary, Path(directory), url)
    print("Passed. No image was built, and no container or cluster was started.")


if __name__ == "__main__":
    try:
        main(sys.argv[1])
    except CheckError as failure:
        sys.exit(f"error: {failure}")
